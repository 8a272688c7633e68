//go:build e2e && full

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"okenode/agent/report"
	"okenode/test/lab"
	"okenode/test/scenario"
)

// A journey readies a machine that has a user's files, and returns the command that sets it off.
type journey func(n *node) string

// fromSlurm adopts the files' array.
func fromSlurm(n *node) string {
	n.scratch("raid10")
	n.script("slurm.sh")
	n.write("/root/cluster.yaml", scenario.Config(n.lab))
	return "join --config /root/cluster.yaml --from-slurm --existing-disks adopt"
}

// threeDisks is a config that leaves the fourth disk to the files.
func threeDisks(n *node, config string) string {
	n.scratch("partitions", "LAB3")
	return strings.Replace(config, "expectedDisks: 4", "expectedDisks: 3\n  disks: [LAB0, LAB1, LAB2]", 1)
}

func fromBlank(n *node) string {
	n.write("/root/cluster.yaml", threeDisks(n, scenario.Config(n.lab)))
	return "join --config /root/cluster.yaml"
}

func byWiping(n *node) string {
	config := threeDisks(n, scenario.Config(n.lab))
	n.sh(`mdadm --create /dev/md0 --quiet --run --level=0 --raid-devices=3 $(realpath ` + lab.DiskPath("LAB[012]") + `); mkfs.xfs -qK -L old /dev/md0
		mdadm --detail --scan >>/etc/mdadm/mdadm.conf; echo 'LABEL=old /mnt/old xfs defaults 0 0' >>/etc/fstab; udevadm settle`)
	return "join --config /root/cluster.yaml --wipe " + n.consent(config)
}

func byUpgrading(n *node) string {
	n.configure(threeDisks(n, olderConfig(n.lab)))
	n.awaitPhase(report.Ready)
	n.eventually("the join's cordon to be lifted", func() bool { return n.field(".spec.unschedulable") == "" })
	n.drain()
	return "upgrade --kubernetes-version " + lab.KubernetesVersion
}

var journeys = map[string]journey{"slurm": fromSlurm, "blank": fromBlank, "wipe": byWiping, "upgrade": byUpgrading}

// cuts name a change by its words. The seed picks a moment between two times, in seconds, that it lasts beyond.
var cuts = []struct {
	journey, step, change string
	from, to              float64
}{
	{"slurm", "repos", "archive_uri", 0, 0.05},
	{"slurm", "download", "download", 0, 3},
	{"slurm", "slurm", "drain", 0, 0.2},
	{"slurm", "slurm", "stop slurmd", 0, 1},
	{"slurm", "slurm", "disable", 0, 0.5},
	{"slurm", "storage", "/etc/fstab", 0, 0.1},
	{"slurm", "storage", "out of users' reach", 0, 0.1},
	{"slurm", "storage", "put /var/lib/containers", 0, 1},
	{"blank", "tuning", "networkd.conf.d", 0, 0.05},
	{"blank", "storage", "create RAID0", 0, 2},
	{"blank", "storage", "format", 0, 1},
	{"blank", "storage", "mount the array at /", 0, 1},
	{"blank", "storage", "put /var/lib/kubelet", 0, 0.5},
	{"blank", "packages", "install", 1.5, 3.5},
	{"blank", "packages", "install", 3.5, 5.5},
	{"blank", "runtime", "start CRI-O", 0, 2.5},
	{"blank", "join", "ca.crt", 0, 0.05},
	{"blank", "join", "run oke bootstrap", 0, 2},
	{"blank", "join", "run oke bootstrap", 2, 7},
	{"wipe", "storage", "mdadm.conf", 0, 0.1},
	{"wipe", "storage", "wipe LAB0", 0, 1.5},
	{"upgrade", "packages", "install", 1.5, 3.5},
	{"upgrade", "join", "restart crio", 0, 1.5},
	{"blank", "storage", "wait for packages", 0, 1.5},
	{"blank", "storage", "crio.service.d", 0, 0.05},
}

func TestAPowerCutInsideAnyStepEndsInAReadyNode(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("SEED"), 10, 64) // 0 unless given
	random := rand.New(rand.NewPCG(seed, 0))
	for i, cut := range cuts {
		delay := cut.from + (cut.to-cut.from)*random.Float64()
		t.Run(fmt.Sprintf("%02d %s %s", i+1, cut.journey, cut.step), func(t *testing.T) {
			n := installed(t)
			command := journeys[cut.journey](n)
			during := n.freeze(command, fmt.Sprintf("%s %q %.2f", cut.step, cut.change, delay))
			cutAt := time.Now()
			n.ok(n.guest.PowerCut(n.Context()))

			n.sh(scenario.AwaitNode)
			n.kubectl("wait", "--for=condition=Ready", "--timeout=5m", "node/"+lab.NodeName)
			took := time.Since(cutAt)
			if cut.journey == "upgrade" {
				n.contains(n.field(kubeletVersion), "v"+lab.KubernetesVersion)
				n.kubectl("uncordon", lab.NodeName)
			}
			n.runsPod("survivor")
			n.intact()
			n.contains(n.field(".spec.taints[*].key"), "nvidia.com/gpu")
			n.equal("what dpkg has left undone", n.sh("dpkg --audit | grep -v -e md5sums -e nvidia-driver -e '^$' -e reinstalled || true"), "")
			n.Logf("| %d | %s | %s | %s | %.2f | %.0f |", i+1, cut.journey, cut.step, during, delay, took.Seconds())
		})
	}
}

// freeze runs okenode's command, and returns the change in which freeze.py has stopped the daemon.
func (n *node) freeze(command, where string) string {
	n.write("/root/freeze.py", string(must(os.ReadFile("testdata/freeze.py"))(n.T)))
	n.sh("sync") // the set-up is older than the cut
	output, input := io.Pipe()
	defer output.Close()
	go func() {
		input.CloseWithError(n.guest.Stream(n.Context(), "timeout 200 python3 /root/freeze.py "+where, input))
	}()
	lines := bufio.NewScanner(output)
	lines.Scan()
	n.equal("the watcher's first line", lines.Text(), "watching")
	go func() { _, _ = n.guest.Run(n.Context(), "okenode "+command+" --no-wait") }() // the cut may come before it returns
	lines.Scan()
	change, inside := strings.CutPrefix(lines.Text(), "running ")
	if !inside {
		n.Fatalf("the cut would not fall inside the step, which is %q (%v)", lines.Text(), lines.Err())
	}
	return change
}
