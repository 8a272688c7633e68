//go:build e2e && full

package e2e

import (
	"strconv"
	"strings"
	"testing"

	"okenode/agent/report"
	"okenode/test/lab"
	"okenode/test/scenario"
)

const (
	migDevices  = "nvidia-smi -L | grep -c ' MIG ' || true"
	specDevices = `grep -c 'name: "\?MIG-' /var/run/cdi/nvidia.yaml || true`
)

func (n *node) label(key string) string {
	n.Helper()
	return n.field(".metadata.labels." + strings.ReplaceAll(key, ".", `\.`))
}

func (n *node) awaitLabel(key, value string) {
	n.Helper()
	n.eventually("the label "+key+"="+value, func() bool { return n.label(key) == value })
}

func (n *node) askForMIG(name string) {
	n.Helper()
	n.kubectl("label", "node", lab.NodeName, "nvidia.com/mig.config="+name, "--overwrite")
}

// awaitMIG waits until the step and the state label say that the layout is there, and new pods are let in.
func (n *node) awaitMIG(name string, instances int) {
	n.Helper()
	n.eventually(name, func() bool { return strings.HasPrefix(n.await("mig", "").Message, name+": ") })
	n.awaitLabel("nvidia.com/mig.config.state", "success")
	n.equal("the instances", n.sh(migDevices), strconv.Itoa(instances))
	n.equal("the instances in the CDI spec", n.sh(specDevices), strconv.Itoa(instances))
	n.eventually("the cordon's end", func() bool { return n.field(cordon) == "" })
}

func (n *node) awaitAllocatable(gpus string) {
	n.Helper()
	n.eventually(gpus+" allocatable GPUs", func() bool { return n.field(`.status.allocatable.nvidia\.com/gpu`) == gpus })
}

func TestGPUsAreReadyToScheduleAndFollowTheMIGLabel(t *testing.T) {
	n := installedForNVIDIA(t)
	n.configure(scenario.Config(n.lab))
	n.awaitPhase(report.Ready)

	n.part("the node registers with its labels and its taint", func(n *node) {
		flags := n.sh("cat /var/log/oke-standin.log")
		for key, value := range map[string]string{
			"feature.node.kubernetes.io/pci-10de.present": "true", "nvidia.com/gpu.present": "true", "nvidia.com/gpu.count": "8",
			"nvidia.com/gpu.memory": "81559", "nvidia.com/gpu.family": "hopper", "nvidia.com/cuda.driver-version.full": "570.148.08",
			"nvidia.com/mig.capable": "true", "nvidia.com/gpu.deploy.mig-manager": "false", "oci.oraclecloud.com/rdma.local_block_id": "localblock2",
		} {
			n.equal(key, n.label(key), value)
			n.contains(flags, key+"="+value)
		}
		n.equal("the GPU taints", n.field(`.spec.taints[?(@.key=="nvidia.com/gpu")].effect`), "NoSchedule")
		n.equal("the link", n.sh("readlink -f /dev/char/195:255"), "/dev/nvidiactl")
	})
	n.part("a CPU pod stays off, and a GPU pod gets exactly the GPUs that it asked for", func(n *node) {
		n.installDevicePlugin()
		n.awaitAllocatable("8")
		n.createPod("cpu", 0, "")
		n.create(pod{name: "trainer", image: cudaImage, gpus: 1})
		n.create(pod{name: "pair", image: cudaImage, gpus: 2, spec: []string{nvidiaClass}})
		n.hasExactlyItsGPUs("trainer", 1)
		n.hasExactlyItsGPUs("pair", 2)
		n.kubectl("delete", "pod", "pair")
		n.equal("the CPU pod's node", n.kubectl("get", "pod", "cpu", "-o", "jsonpath={.spec.nodeName}"), "")
		n.contains(n.kubectl("get", "pod", "cpu", "-o", "jsonpath={.status.conditions[*].message}"), "untolerated taint")
	})
	n.part("a CUDA image that asked for no GPU gets none, unless it has CAP_SYS_ADMIN", func(n *node) {
		n.create(greedyPod("plain"))
		n.create(greedyPod("classed", nvidiaClass))
		n.create(adminPod("admin"))
		n.equal("what the pod without a RuntimeClass has", n.devicesOf("plain"), "")
		n.equal("what the pod with the RuntimeClass has", n.devicesOf("classed"), "")
		n.hasEveryGPU("admin")
		n.kubectl("delete", "pod", "plain", "classed", "admin")
	})
	n.part("a MIG change waits for that pod by name, and lets no other in", func(n *node) {
		n.askForMIG("all-1g.10gb")
		n.contains(n.await("mig", "GPUsInUse").Message, "default/trainer")
		n.equal("the state", n.label("nvidia.com/mig.config.state"), "pending")
		n.awaitCordon("true mig")
		n.createPod("sliced", 1, "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: "+
			"[{matchExpressions: [{key: nvidia.com/mig.config, operator: In, values: [all-1g.10gb]}]}]}}}")
		n.contains(n.sh("okenode mig status"), "all-1g.10gb, by the label", "pending", "default/trainer", "MIG off")
		n.equal("the pod", n.kubectl("get", "pod", "trainer", "-o", "jsonpath={.status.phase}"), "Running")
	})
	n.part("then it gives 56 instances on eight healthy GPUs, and the pod with affinity lands on one", func(n *node) {
		n.kubectl("delete", "pod", "trainer")
		n.awaitMIG("all-1g.10gb", 56)
		n.awaitAllocatable("56")
		n.contains(n.devicesOf("sliced"), "/dev/nvidia-caps/")
		n.hasExactlyItsGPUs("sliced", 1)
		n.condition("GPUHealthy", "True", passing)
		n.contains(n.await("gpu.count", "").Message, "8 GPUs expected; the PCI bus and NVML agree")
		n.awaitLabel("nvidia.com/gpu.count", "56")
		n.contains(n.label("nvidia.com/gpu.product"), "-MIG-1g.10gb")
		n.equal("the errors", n.sh("journalctl -q -u okenode -p err"), "")
	})
	n.part("a near miss is refused on the Node, and changes nothing", func(n *node) {
		n.askForMIG("all-1g.10g")
		n.awaitLabel("nvidia.com/mig.config.state", "failed")
		n.contains(n.event("MIGConfigRefused"), "did you mean all-1g.10gb?")
		n.askForMIG("all-1g.10gb")
		n.awaitMIG("all-1g.10gb", 56)
		n.equal("the pod's restarts", n.kubectl("get", "pod", "sliced", "-o", "jsonpath={.status.phase} {..restartCount}"), "Running 0")
		n.kubectl("delete", "pod", "sliced")
	})
	n.part("after a reboot the layout is back before kubelet", func(n *node) {
		n.ok(n.guest.Reboot(n.Context()))
		n.sh(scenario.AwaitNode + "; systemctl start kubelet")
		n.contains(n.sh("journalctl -b -u okenode-gate -o cat"), "in place of MIG off on 8 GPUs", "cdi generate", "mig ok: all-1g.10gb")
		n.sh(`at() { systemctl show --value -p "$1TimestampMonotonic" $2; }; test $(at ExecMainExit okenode-gate) -lt $(at InactiveExit kubelet)`)
		n.awaitMIG("all-1g.10gb", 56)
		n.equal("the daemon's changes", n.sh(applied), "")
	})
	n.part("a kill in mid-change converges", func(n *node) {
		n.sh("echo slow 100 >>/etc/nvml-standin")
		n.askForMIG("all-3g.40gb")
		// The change is a job, and goes on without the daemon.
		atTheKill := n.sh("timeout 300 sh -c 'until nvidia-smi -L | grep -q 3g.40gb; do :; done'; systemctl kill --signal KILL okenode; nvidia-smi -L")
		n.contains(atTheKill, "3g.40gb", "1g.10gb")
		n.awaitMIG("all-3g.40gb", 16)
		n.awaitAllocatable("16")
		n.condition("GPUHealthy", "True", passing)
	})
	n.part("a taint that is gone is noticed, and the remedy restores it", func(n *node) {
		n.kubectl("delete", "pod", "cpu")
		n.kubectl("taint", "node", lab.NodeName, "nvidia.com/gpu-")
		command := strings.Split(n.await("cluster.taint", "TaintMissing").Remedy, "`")[1]
		n.kubectl(strings.Fields(command)[1:]...)
		n.await("cluster.taint", "")
	})
}
