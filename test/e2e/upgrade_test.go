//go:build e2e && full

package e2e

import (
	"strings"
	"testing"

	"okenode/agent/report"
	"okenode/test/lab"
	"okenode/test/scenario"
)

const (
	kubeletVersion = ".status.nodeInfo.kubeletVersion"
	// running changes if a service or a container restarts, or systemd reloads.
	running = "systemctl show -p MainPID crio kubelet; pgrep conmon; systemctl show -p UnitsLoadTimestampMonotonic"
)

func olderConfig(l *lab.Lab) string {
	return strings.Replace(scenario.Config(l), "v"+lab.KubernetesVersion, lab.OlderVersion, 1)
}

func TestOnlyUpgradeChangesTheVersionOfANode(t *testing.T) {
	n := installed(t)
	n.configure(olderConfig(n.lab))
	n.awaitPhase(report.Ready)
	n.runsPod("busy")
	before := n.sh(running)

	n.part("an edit of the config restarts nothing", func(n *node) {
		n.configure(scenario.Config(n.lab))
		n.contains(n.await("packages", "VersionDiffers").Remedy, "okenode upgrade")
		n.equal("the services", n.sh(running), before)
	})
	n.part("nor does an okenode with another unit", func(n *node) {
		n.sh("echo older >/var/lib/okenode/okenode.service; /var/lib/dpkg/info/okenode.postinst configure 0.1")
		n.equal("the services", n.sh(running), before)
	})
	n.part("a pod or bad skew is refused, and a dead repository stops nothing", func(n *node) {
		n.contains(n.okenode("upgrade"), "NotDrained", "default/busy", "exit 1")
		n.drain()
		n.contains(n.okenode("upgrade --kubernetes-version 1.35.0"), "VersionSkew", "exit 1")
		kubelet := n.sh("pgrep -x kubelet")
		n.lab.RepositoryPort.Down()
		n.contains(n.okenode("upgrade --no-wait"), "exit 0")
		n.await("download", "RepositoryUnreachable")
		n.equal("kubelet's process", n.sh("pgrep -x kubelet"), kubelet)
		n.lab.RepositoryPort.Up()
	})
	n.part("the Node shows the new version, with its flags, and stays cordoned", func(n *node) {
		n.contains(n.okenode("upgrade"), "exit 0")
		n.contains(n.field(kubeletVersion), "v"+lab.KubernetesVersion)
		n.contains(n.sh("pgrep -a kubelet"), "example.com/pool=gpu")
		n.equal("the cordon", n.field(".spec.unschedulable"), "true")
	})
	n.part("going back takes a flag", func(n *node) {
		n.contains(n.okenode("upgrade --kubernetes-version "+lab.OlderVersion), "--allow-downgrade", "exit 1")
		n.contains(n.okenode("upgrade --allow-downgrade --kubernetes-version "+lab.OlderVersion), "exit 0")
		n.contains(n.field(kubeletVersion), "v"+lab.OlderVersion)
	})
	n.part("it leaves and joins again, with the array's data", func(n *node) {
		n.sh("echo kept >/mnt/nvme/data")
		n.contains(n.okenode("leave"), "exit 0")
		n.equal("the array's mounts", n.sh("grep -c ^/dev/md /proc/mounts || true"), "0")
		n.kubectl("delete", "node", lab.NodeName)
		n.contains(n.okenode("join"), "exit 0")
		n.runsPod("back")
		n.equal("the data", n.sh("cat /mnt/nvme/data"), "kept")
	})
	n.part("with the package purged, the node reboots and runs a pod", func(n *node) {
		n.sh("dpkg --purge okenode")
		n.ok(n.guest.Reboot(n.Context()))
		n.runsPod("orphan")
		n.equal("the data", n.sh("cat /mnt/nvme/data"), "kept")
	})
}

func TestANodeThatOraclesScriptJoinedIsTakenOver(t *testing.T) {
	n := installed(t)
	n.scratch("ext4")
	n.script("oracle.sh", strings.Replace(lab.RepositoryURL, "1.34", "1.33", 1), lab.OlderVersion, lab.Endpoint, scenario.CA(n.lab))
	n.runsPod("resident")
	before, runs := n.sh(running), n.sh(bootstraps)

	n.part("nothing restarts", func(n *node) {
		n.configure(olderConfig(n.lab))
		n.awaitPhase(report.Ready)
		n.contains(n.okenode("status --verbose --wait"), "before okenode took it over", "adopted")
		n.equal("the services", n.sh(running), before)
		n.equal("the number of bootstraps", n.sh(bootstraps), runs)
		n.equal("the cordon", n.field(".spec.unschedulable"), "")
	})
	n.part("it can be upgraded, and reboots", func(n *node) {
		n.drain()
		n.contains(n.okenode("upgrade --kubernetes-version "+lab.KubernetesVersion), "exit 0")
		n.contains(n.field(kubeletVersion), "v"+lab.KubernetesVersion)
		n.ok(n.guest.Reboot(n.Context()))
		n.kubectl("uncordon", lab.NodeName)
		n.runsPod("next")
		n.intact()
	})
}
