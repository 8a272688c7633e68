//go:build e2e && full

package e2e

import (
	"regexp"
	"strings"
	"testing"

	"okenode/agent/report"
	"okenode/test/lab"
	"okenode/test/scenario"
	"okenode/test/standin/nvml"
)

func TestAnA100IsResetBesideTheOperatorsPods(t *testing.T) {
	const (
		pluginLabel = "nvidia.com/gpu.deploy.device-plugin"
		manager     = "systemctl show --value -p InvocationID nvidia-fabricmanager"
	)
	a100 := "holder /run/nvidia-fabricmanager\n" + regexp.MustCompile(`(?m)^gpu .*`).ReplaceAllString(nvml.H100State(8), "$0 model=a100-80")
	n := installedForNVIDIA(t)
	n.sh("rm /etc/nvml-standin")
	n.configure(scenario.Config(n.lab) + "gpu:\n  mig:\n    config: all-2g.20gb\n")

	n.part("a driver that comes after the join does not hold up the join, only new pods", func(n *node) {
		n.awaitPhase(report.Held)
		n.equal("the cordon", n.field(cordon), "true join")
		n.await("mig", "DriverNotLoaded")
		n.awaitLabel("nvidia.com/mig.config.state", "pending")
		n.equal("the labels", n.label("nvidia.com/mig.config")+" "+n.label("nvidia.com/gpu.present")+" "+n.label("nvidia.com/gpu.family"), "all-2g.20gb true ")
		n.Log(n.sh("okenode status --verbose | grep gpu.module"))
	})
	n.part("the service that holds the GPUs is stopped, and started again", func(n *node) {
		before := n.sh(manager)
		n.write("/etc/nvml-standin", a100)
		n.awaitMIG("all-2g.20gb", 24)
		n.awaitLabel("nvidia.com/gpu.family", "ampere")
		n.contains(n.await("gpu.diag", "").Message, "8 GPUs passed") // which it can only have done before MIG
		if n.sh("systemctl is-active nvidia-fabricmanager; "+manager) == "active\n"+before {
			n.Error("Fabric Manager was never stopped")
		}
	})
	n.part("the Operator's plugin is paused by its label, and comes back", func(n *node) {
		n.kubectl("label", "node", lab.NodeName, pluginLabel+"=true", "nvidia.com/gpu.deploy.dcgm=false")
		n.installDevicePlugin("--set", "affinity=null", "--set-json", `nodeSelector={"`+pluginLabel+`": "true"}`)
		n.awaitAllocatable("24")
		n.askForMIG("all-disabled")
		n.awaitMIG("all-disabled", 0)
		n.awaitAllocatable("8")
		n.contains(n.sh(applied), "pause the GPU Operator's device-plugin\n", "resume the GPU Operator's device-plugin\n")
		n.equal("the label that was off", n.label("nvidia.com/gpu.deploy.dcgm"), "false")
	})
	n.part("a plugin that no label pauses does not stop the reset", func(n *node) {
		n.kubectl("delete", "daemonset", "-n", pluginNamespace, pluginName, "--cascade=foreground")
		n.installDevicePlugin("--set", "affinity=null")
		n.eventually("the plugin to hold the GPUs", func() bool {
			return strings.Contains(n.sh("ls -l /proc/$(pgrep -x nvidia-device-p)/fd || true"), "/dev/nvidiactl")
		})
		n.askForMIG("all-7g.80gb")
		n.awaitMIG("all-7g.80gb", 8)
	})
	n.part("a failure restores the earlier layout, and says why", func(n *node) {
		n.write("/etc/nvml-standin", strings.TrimSuffix(a100, "\n")+" create_fails=2\n")
		n.askForMIG("all-3g.40gb")
		n.awaitLabel("nvidia.com/mig.config.state", "failed")
		n.contains(n.event("MIGChangeFailed"), "0000:d8:00.0", "cannot create an instance of 3g.40gb", "the earlier layout is back")
		n.equal("the instances", n.sh("nvidia-smi -L | grep -c 7g.80gb"), "8")
		n.equal("the instances in the CDI spec", n.sh(specDevices), "8")
	})
	n.part("it stands down, and keeps off the GPUs, where mig-manager is on", func(n *node) {
		n.kubectl("label", "node", lab.NodeName, "--overwrite", "nvidia.com/gpu.deploy.mig-manager=true", "nvidia.com/mig.config=all-1g.10gb", "nvidia.com/mig.config.state=pending")
		n.contains(n.await("mig", "NotOurs").Message, "mig-manager")
		n.condition("GPUHealthy", "Unknown", "Paused")
		n.kubectl("label", "node", lab.NodeName, "--overwrite", "nvidia.com/mig.config.state=success")
		n.condition("GPUHealthy", "True", passing)
		n.equal("the instances", n.sh(migDevices), "8")
		n.equal("the cordon", n.field(cordon), "")
	})
}
