//go:build e2e && full

package e2e

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"okenode/agent/report"
	"okenode/test/scenario"
)

const (
	crioDropIn    = "/etc/crio/crio.conf.d/50-okenode.conf"
	toolkitConfig = "/etc/nvidia-container-runtime/config.toml"
	crioDefault   = "curl -fsS --unix-socket /var/run/crio/crio.sock http://localhost/config | grep -w default_runtime | xargs"
	jobProcesses  = "pgrep -f '^sleep 99999$' || true"

	// runcHandler is the second handler of CRI-O's real packages, which the Operator prefers where nvidia is
	// the default. The guest has no runc, so crun stands in for it under that name and root.
	runcHandler = `[crio.runtime.runtimes.runc]
runtime_path = "/opt/lab/runc"
runtime_root = "/run/runc"
monitor_path = "/usr/libexec/crio/conmon"
`
)

// startJob runs a pod, and waits until the node has that many jobs in all.
func (n *node) startJob(p pod, jobs int) {
	n.Helper()
	n.create(p)
	n.kubectl("wait", "--for=condition=Ready", "--timeout=5m", "pod/"+p.name)
	n.eventually(strconv.Itoa(jobs)+" jobs or more", func() bool { return len(strings.Fields(n.sh(jobProcesses))) >= jobs })
}

// survivesTheInstaller has NVIDIA's installer replace the nvidia handler and restart CRI-O under the running pods.
// It then starts the pod later, by which time kubelet has seen what the new CRI-O makes of the others.
func (n *node) survivesTheInstaller(wantRoot string, running []string, later pod) {
	n.Helper()
	containers := func() string {
		const each = "jsonpath={range .items[*].status.containerStatuses[*]}{.containerID} {.restartCount} {.ready}, {end}"
		return n.kubectl(append([]string{"get", "pod", "-o", each}, running...)...)
	}
	containersBefore, processesBefore, crioBefore := containers(), n.sh(jobProcesses), n.sh("pgrep -x crio")
	n.runToolkitInstaller()
	n.contains(n.sh("cat /etc/crio/crio.conf.d/99-nvidia.conf"), `runtime_root = "`+wantRoot+`"`)
	if n.sh("pgrep -x crio") == crioBefore {
		n.Error("CRI-O was not restarted")
	}
	n.startJob(later, len(running)+1)
	time.Sleep(10 * time.Second)
	n.equal("the containers", containers(), containersBefore)
	processes := strings.Fields(n.sh(jobProcesses))
	n.contains(" "+strings.Join(processes, " ")+" ", strings.Fields(processesBefore)...)
	n.equal("the number of jobs", strconv.Itoa(len(processes)), strconv.Itoa(len(running)+1))
}

// jobsSurviveTheOperator starts the Operator's toolkit twice: under pods of our handler, and then of its own too.
func (n *node) jobsSurviveTheOperator(prefix, wantRoot string, beforeTheEnd func()) {
	plain, classed, greedy, admin := prefix+"-plain", prefix+"-classed", prefix+"-greedy", prefix+"-admin"
	n.startJob(pod{name: plain, spec: []string{onTheNode}}, 1)
	n.startJob(adminPod(classed), 2)
	n.contains(n.sh("pgrep -a conmon"), "-r /usr/bin/nvidia-container-runtime --runtime-arg --root="+wantRoot)
	n.hasEveryGPU(classed)

	n.survivesTheInstaller(wantRoot, []string{plain, classed}, greedyPod(greedy, nvidiaClass))
	n.survivesTheInstaller(wantRoot, []string{plain, classed, greedy}, adminPod(admin))
	n.contains(n.sh("pgrep -a conmon"), "-r /usr/local/nvidia/toolkit/nvidia-container-runtime ")
	n.equal("what a CUDA image gets from the Operator's runtime", n.devicesOf(greedy), "")
	n.hasEveryGPU(admin)
	n.contains(n.sh("okenode plan --verbose || true"), "the nvidia handler is the one in /etc/crio/crio.conf.d/99-nvidia.conf")
	if n.Failed() {
		n.Log(n.sh("pgrep -a conmon; tail -n +1 /etc/crio/crio.conf.d/*; journalctl -b -n 40 -u crio"))
	}
	beforeTheEnd()

	// A container that CRI-O has lost would run on.
	n.kubectl("delete", "pod", plain, classed, greedy, admin)
	n.eventually("the jobs' end", func() bool { return n.sh(jobProcesses) == "" })
}

func TestPodsSurviveTheOperatorsDropInAndARestartOfCRIO(t *testing.T) {
	n := installedForNVIDIA(t)
	n.sh("mkdir -p /etc/crio/crio.conf.d; ln -s crun /opt/lab/runc")
	n.write("/etc/crio/crio.conf.d/20-runc.conf", runcHandler)
	n.ok(n.lab.Cluster.Apply(n.Context(), n.sh("cat /usr/share/okenode/gpu/runtimeclass.yaml")))
	n.configure(scenario.Config(n.lab))
	n.awaitPhase(report.Ready)

	n.part("with the default settings, where a new setting then waits for the boot", func(n *node) {
		n.equal("the default runtime", n.sh(crioDefault), "default_runtime = crun")
		n.contains(n.sh("cat "+toolkitConfig), "when-unprivileged = false", "annotation-prefixes = []")
		n.jobsSurviveTheOperator("available", "/run/crun", func() {
			const state = "cat " + crioDropIn + "; pgrep -x crio"
			before := n.sh(state)
			n.configure(scenario.Config(n.lab) + "runtime:\n  nvidia: default\n")
			n.contains(n.await("runtime", "RuntimeChangePending").Remedy, "reboot")
			n.equal("CRI-O", n.sh(state), before)
		})
	})
	n.part("the gate makes nvidia the default before CRI-O starts, though the toolkit was upgraded", func(n *node) {
		n.sh("nvidia-ctk --quiet config --config-file=" + toolkitConfig + " --in-place") // as its package does
		n.ok(n.guest.Reboot(n.Context()))
		n.sh(scenario.AwaitNode + "; systemctl start kubelet")
		n.contains(n.sh("journalctl -b -u okenode-gate -o cat"), "edit "+crioDropIn)
		n.equal("the default runtime", n.sh(crioDefault), "default_runtime = nvidia")
		n.eventually("the step's end", func() bool { return strings.Contains(n.await("runtime", "").Message, "default runtime") })
		n.create(pod{name: "cuda", image: cudaImage, spec: []string{onTheNode}})
		n.hasEveryGPU("cuda")
		n.kubectl("delete", "pod", "cuda")
		n.eventually("the job's end", func() bool { return n.sh(jobProcesses) == "" })
	})
	n.part("with nvidia as the default", func(n *node) {
		n.jobsSurviveTheOperator("default", "/run/runc", func() {
			// Only the running CRI-O can tell that writing the default back is no change.
			plan := n.sh("mv " + crioDropIn + " /root/drop-in; okenode plan --verbose || true; mv /root/drop-in " + crioDropIn)
			n.contains(plan, "+default_runtime = 'nvidia'")
		})
	})
}
