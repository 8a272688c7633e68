//go:build e2e && full

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"okenode/agent/report"
	"okenode/test/lab"
	"okenode/test/scenario"
)

// killer ends the daemon the first time that it starts each change, so that it dies inside or
// just after every one of them.
const killer = `journalctl -f -n 0 -u okenode STATE=running -o cat | while read -r change; do
  grep -qxF -- "$change" /run/killed-at 2>/dev/null && continue
  echo "$change" >>/run/killed-at
  pkill -9 -x okenode
done`

func TestKillingTheDaemonAtEveryChangeConverges(t *testing.T) {
	n := installed(t)
	n.write("/root/killer", killer)
	n.sh("mkdir -p /etc/systemd/system/okenode.service.d; printf '[Service]\\nRestartSec=0\\n' >/etc/systemd/system/okenode.service.d/quick.conf; systemctl daemon-reload")
	// The lab has no registry, so CRI-O's own root needs the preloaded image.
	n.sh("cp -a /var/lib/containers/storage /var/lib/oke-crio; systemd-run --unit killer bash /root/killer; sleep 2")
	n.configure(strings.Replace(scenario.Config(n.lab), "storage:\n", "storage:\n  level: raid10\n", 1) + `bootstrap:
  crioExtraArgs: --root /var/lib/oke-crio
hooks:
  beforeJoin: [{command: [sh, -c, 'echo "before $(ls /var/log/oke-standin.log 2>/dev/null)" >>/root/hooks']}]
  afterJoin: [{command: [sh, -c, 'x=after; echo $x >>/root/hooks']}]
`)
	for _, hook := range []string{"before", "after"} {
		n.eventually("the hook "+hook+" the join", func() bool { return strings.Contains(n.sh("cat /root/hooks || true"), hook) })
	}
	n.awaitPhase(report.Ready)
	n.sh("systemctl stop killer")
	n.runsPod("survivor")
	t.Logf("the daemon was restarted %s times", n.sh("systemctl show okenode -p NRestarts --value"))
	n.contains(n.sh("cat /run/killed-at"), "create RAID10", "format", "install oci-oke-node-all", "oke bootstrap")
	n.equal("the number of bootstraps", n.sh(bootstraps), "1")
	n.equal("the hooks", n.sh("uniq /root/hooks"), "before \nafter")
	n.equal("the packages' states", n.sh("dpkg-query -W -f '${Status}\\n' | sort -u"), "install ok installed")
	n.contains(n.sh("cat /proc/mdstat; findmnt -n /var/lib/oke-crio; ls /mnt/nvme/var-lib-oke-crio; pgrep -a crio"), "raid10", "[/var-lib-oke-crio]", "overlay-containers", "--root /var/lib/oke-crio")
}

func TestAFilesystemThatUdevMissedIsMounted(t *testing.T) {
	n := installed(t)
	n.configure(scenario.Config(n.lab) + "steps: {download: off, packages: off, runtime: off, join: off}\n")
	n.eventually("the array", func() bool { return strings.Contains(n.sh("okenode status --verbose || true"), "are on the array") })
	// udev last saw the array without its superblock, as after a crash during mkfs.
	n.sh(`systemctl stop okenode mnt-nvme.mount
		echo 'KERNEL=="md*", OPTIONS:="nowatch"' >/etc/udev/rules.d/99-deaf.rules; udevadm control --reload
		md=$(realpath /dev/md/okenode); link=/dev/disk/by-uuid/$(blkid -p -o value -s UUID $md)
		head -c 512 $md >/run/superblock; dd if=/dev/zero of=$md count=1 conv=fsync; udevadm trigger --settle $md
		dd if=/run/superblock of=$md conv=fsync; udevadm settle; test ! -e $link
		systemctl start okenode`)
	n.eventually("the mounts", func() bool { return n.sh("findmnt -n -o FSTYPE /var/log/pods || true") == "xfs" })
}

func TestTroubleBeforeTheJoinIsToldApart(t *testing.T) {
	n := installed(t)
	config := scenario.Config(n.lab)
	version := func(v string) string { return strings.Replace(config, "v"+lab.KubernetesVersion, v, 1) }
	diagnosis := func(config string) string {
		n.write("/root/config.yaml", config)
		return n.sh("okenode plan --config /root/config.yaml || echo exit $?")
	}

	n.part("plan names each broken link to the cluster", func(n *node) {
		n.contains(diagnosis(version("1.35.0")), "VersionSkew", "exit 1")
		other := n.sh("cat $(ls /usr/share/ca-certificates/mozilla/*.crt | head -n 1) | base64 -w0")
		n.contains(diagnosis(strings.Replace(config, scenario.CA(n.lab), other, 1)), "WrongCA")
		n.sh("iptables -A OUTPUT -p tcp --dport 6443 -j DROP")
		n.contains(diagnosis(config), "APIPortClosed", "on TCP 6443:")
		n.sh("iptables -F OUTPUT; ip route add unreachable 198.51.100.7")
		n.contains(diagnosis(strings.Replace(config, "https://"+lab.Endpoint, "198.51.100.7", 1)), "NoRoute")
		n.sh("date -s '+20 minutes'")
		n.contains(diagnosis(config), "ClockSkew")
		n.sh("date -s '-20 minutes'")
	})
	n.part("a version that is not there is not guessed at", func(n *node) {
		n.configure(version("1.34.9"))
		n.explains("download", "PackageNotFound", "1.34.1 1.34.3")
	})
	n.part("the driver is not moved", func(n *node) {
		driver := n.sh("dpkg-query -W nvidia-driver-570")
		n.configure(version("1.34.0"))
		n.explains("download", "WouldMoveOtherPackages", "nvidia-driver-570")
		n.equal("the driver", n.sh("dpkg-query -W nvidia-driver-570"), driver)
	})
	n.part("a dead repository is waited for, whatever is cached", func(n *node) {
		n.lab.RepositoryPort.Down()
		n.configure(config)
		n.explains("download", "RepositoryUnreachable")
		n.sh("systemctl stop okenode")
		n.lab.RepositoryPort.Up()
	})
	n.part("a proxy carries the download, past a dead mirror, a dead source and an interrupted dpkg", func(n *node) {
		n.write("/root/proxy.py", string(must(os.ReadFile("testdata/proxy.py"))(n.T)))
		n.write("/etc/apt/sources.list.d/vendor.list", "deb "+lab.RepositoryBaseURL+"/vendor stable main\n")
		n.sh("systemd-run --unit proxy --uid nobody -p StandardInput=file:/root/proxy.py python3 -u -")
		n.sh("iptables -A OUTPUT -p tcp --dport 8080 -m owner ! --uid-owner nobody -j REJECT")
		n.sh(`mkdir -p /root/p/DEBIAN; printf 'Package: half\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: x\n' >/root/p/DEBIAN/control
			dpkg-deb -b /root/p /root/half.deb; dpkg --unpack /root/half.deb; touch /var/lib/dpkg/updates/0000
			printf '\nPackage: oci-oke-node-client\nStatus: install reinstreq half-installed\nArchitecture: amd64\nVersion: 2.0.0-1\n' >>/var/lib/dpkg/status`)
		n.lab.IAM.WorthlessToken.Store(true)
		config = strings.Replace(config, "mirrors: [", `mirrors: ["`+lab.RepositoryBaseURL+`/gone", `, 1) + "proxy:\n  url: http://user:hunter2@127.0.0.1:3128\n"
		n.configure(config + "hooks:\n  beforeJoin: [{command: [sleep, 9999], timeout: 2s}]\n")
		n.eventually("the packages", func() bool { return strings.Contains(n.sh("okenode status --verbose || true"), "is installed") })
		n.contains(n.sh("dpkg-query -W -f '${Status}' half; journalctl -u okenode -p warning"), "install ok installed", "UnrelatedSourceFailed", "/vendor")
		n.contains(n.sh("journalctl -u proxy"), "oci-oke-node-client")
	})
	n.part("a hook is stopped at its time limit", func(n *node) {
		n.explains("join", "HookFailed", "hooks.beforeJoin[0] (sleep)", "time limit of 2s")
		n.equal("the number of bootstraps", n.sh(bootstraps), "0")
		n.configure(config)
	})
	n.part("a bootstrap that exits 0 is no proof", func(n *node) {
		n.explains("join", "KubeletNotRegistered")
		n.contains(n.sh("okenode status || true"), "Joining")
		n.lab.IAM.WorthlessToken.Store(false)
		n.awaitPhase(report.Ready)
		n.contains(n.sh("tr '\\0' '\\n' </proc/$(pgrep -x crio)/environ"), "HTTPS_PROXY=http://user:hunter2@", lab.Endpoint)
		if strings.Contains(n.sh("journalctl -o export; okenode status -o json; okenode plan --verbose; okenode validate"), "hunter2") {
			n.Error("the proxy's password is shown")
		}
	})
	n.part("CRI-O is not restarted under a pod, and is rolled back if it does not come up", func(n *node) {
		n.runsPod("busy")
		n.write("/etc/systemd/system/crio.service.d/picky.conf", "[Service]\nRestart=no\nExecStartPre=/bin/sh -c '! grep -q nofile /etc/crio/crio.conf.d/50-okenode.conf'\n")
		const state = "cat /etc/crio/crio.conf.d/50-okenode.conf; systemctl is-active crio"
		before, pid := n.sh("systemctl daemon-reload; "+state), n.sh("pgrep -x crio")
		n.write("/etc/crio/crio.conf.d/20-site.conf", "[crio.runtime]\ndefault_ulimits = ['nofile=1024:4096']\n") // our drop-in must repeat it
		n.sh("systemctl restart okenode")
		n.await("runtime", "WorkloadRunning")
		n.equal("CRI-O's process", n.sh("pgrep -x crio"), pid)
		n.kubectl("drain", lab.NodeName, "--force", "--delete-emptydir-data")
		n.explains("runtime", "RuntimeDidNotStart", "rolled back and CRI-O runs")
		n.equal("CRI-O", n.sh(state), before)
	})
}

func TestTheArrayAcrossBoots(t *testing.T) {
	n := newNode(t)
	deb := must(os.ReadFile(filepath.Join(root, scenario.Package)))(t)
	index := filepath.Join(t.TempDir(), "Packages")
	n.ok(os.WriteFile(index, fmt.Appendf(nil, "Package: okenode\nVersion: 0.1\nArchitecture: amd64\nFilename: %s\nSize: %d\nSHA256: %x\n",
		filepath.Base(scenario.Package), len(deb), sha256.Sum256(deb)), 0o600))
	repository := strings.TrimSuffix(must(n.lab.Publish(index))(t), "/Packages") + " ./"
	n.guest = must(n.lab.Boot(t.Context(), must(scenario.UserData(t.Context(), n.lab, root, "--gzip", "--repository-unsigned", "--repository", repository))(t)))(t)
	n.part("compressed user data installs okenode from a repository", func(n *node) {
		n.sh(scenario.AwaitNode + "; echo kept >/mnt/nvme/data; sync")
		if warnings := n.sh("journalctl -u okenode -p warning"); strings.Contains(warnings, "UnrelatedSourceFailed") {
			n.Errorf("a repository that works is said to fail:\n%s", warnings)
		}
	})
	n.part("a missing disk holds up kubelet but not the boot, and is named", func(n *node) {
		n.sh("systemctl stop kubelet crio mnt-nvme.mount; mdadm --stop --scan")
		n.awaitCordon("true fault")
		n.ok(n.guest.Unplug(n.Context(), "LAB1"))
		n.ok(n.guest.Reboot(n.Context()))
		n.explains("storage", "ArrayIncomplete", "missing: LAB1")
		n.eventually("the boot to end", func() bool { return n.sh("systemctl is-active multi-user.target || true") == "active" })
		if boot := n.sh("systemd-analyze critical-chain multi-user.target || true"); strings.Contains(boot, "nvme") {
			n.Errorf("the boot waited for the array:\n%s", boot)
		}
		n.eventually("systemd to give up on the array", func() bool { return n.sh("systemctl list-jobs --no-legend") == "" })
		n.equal("kubelet and CRI-O", n.sh("systemctl is-active kubelet crio | sort -u"), "inactive")
	})
	n.part("the node comes back with the disk, and stays cordoned for whoever rebooted it", func(n *node) {
		n.ok(n.guest.Plug(n.Context(), "LAB1"))
		n.condition("StorageHealthy", "True", passing)
		n.condition("RuntimeHealthy", "True", passing)
		n.equal("the cordon", n.field(cordon), "true kept")
		n.kubectl("uncordon", lab.NodeName)
		n.runsPod("late")
		n.equal("the data", n.sh("cat /mnt/nvme/data"), "kept")
	})
	n.part("kubelet waits for a late array without the daemon too", func(n *node) {
		n.kubectl("delete", "pod", "late")
		n.sh("systemctl disable --now okenode; systemctl stop kubelet crio mnt-nvme.mount; mdadm --stop --scan")
		n.ok(n.guest.Unplug(n.Context(), "LAB3"))
		n.ok(n.guest.Reboot(n.Context()))
		n.contains(n.sh("systemctl list-jobs"), "kubelet.service", "mnt-nvme.mount")
		n.ok(n.guest.Plug(n.Context(), "LAB3"))
		n.runsPod("later")
		n.sh("systemctl enable okenode")
	})
	n.part("disks that come back blank are built again, and the loss is told", func(n *node) {
		n.kubectl("delete", "pod", "later")
		n.sh("sync")
		n.ok(n.guest.LoseLocalDisks(n.Context()))
		n.runsPod("rebuilt")
		n.eventually("the loss to be told", func() bool { return strings.Contains(n.sh("okenode status --verbose || true"), "whose data was lost") })
		n.equal("the array's entries", n.sh("grep -c ^ARRAY /etc/mdadm/mdadm.conf"), "1")
	})
}
