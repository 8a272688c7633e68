//go:build e2e && full

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"okenode/agent/fleet"
	"okenode/agent/report"
	"okenode/test/chart"
	"okenode/test/lab"
	"okenode/test/lab/process"
	"okenode/test/scenario"
	"okenode/test/standin/metadata"
	"okenode/test/standin/nvml"
	"okenode/test/standin/oci"
	"okenode/test/standin/registry"
)

const (
	releasedChart = root + "/dist/okenode-controller_chart.tgz"
	releasedImage = root + "/dist/okenode-controller_image.tar"
	registryHost  = lab.Endpoint + ":8080"
)

// trainer holds every GPU, and its Deployment replaces it.
const trainer = `apiVersion: apps/v1
kind: Deployment
metadata: {name: trainer}
spec:
  selector: {matchLabels: {app: trainer}}
  template:
    metadata: {labels: {app: trainer}}
    spec:
      terminationGracePeriodSeconds: 0
      automountServiceAccountToken: false
      containers:
        - {name: main, image: "` + lab.PodImage + `", imagePullPolicy: Never, resources: {limits: {nvidia.com/gpu: 8}}}
`

// runningTrainer waits for a pod other than the one named.
func (n *node) runningTrainer(other string) (name string) {
	n.Helper()
	n.eventually("a running trainer", func() bool {
		name = n.kubectl("get", "pods", "-l", "app=trainer", "--field-selector=status.phase=Running", "-o", "jsonpath={.items[*].metadata.name}")
		return name != "" && name != other
	})
	return name
}

// followPower has the guest do what OCI is asked to. The channel has the outcome of each restart.
func (n *node) followPower(cloud *oci.Service) <-chan error {
	restarted := make(chan error, len(fleet.Ladder))
	cloud.OnAction(func(id, action string) {
		restart := n.guest.Reboot
		if action == "RESET" {
			restart = n.guest.PowerCut
		}
		go func() {
			err := restart(n.Context())
			cloud.SetState(id, "RUNNING")
			restarted <- err
		}()
	})
	return restarted
}

func (n *node) installController(settings ...string) chart.Release {
	n.Helper()
	settings = append(settings, "image.repository="+registryHost+"/okenode-controller")
	return must(chart.Install(n.Context(), n.lab.Cluster, releasedChart, settings...))(n.T)
}

// The controller that repairs runs beside the control plane, as the lab's only node is the one that it restarts.
func TestTheControllerRepairsANodeWithNobodysHelp(t *testing.T) {
	n, cloud := installedForNVIDIA(t), oci.Start(t)
	cloud.AddInstance(oci.Instance{ID: metadata.InstanceID, DisplayName: "gpu001"})
	restarted := n.followPower(cloud)
	n.configure(scenario.Config(n.lab))
	n.awaitPhase(report.Ready)
	n.installDevicePlugin()
	n.awaitAllocatable("8")
	n.ok(n.lab.Cluster.Apply(n.Context(), trainer))
	first := n.runningTrainer("")

	// The guest can log an Xid only as a drill.
	settings := append(chart.ForStandIn(cloud.URL), "repair.drills=true", "repair.settle=30s", "tolerations[0].operator=Exists")
	controller := n.installController(settings...).Start(t, root+"/bin/okenode-controller", cloud)
	logged := func(n *node, words string) {
		n.Helper()
		n.eventually("the controller to log "+words, func() bool { return strings.Contains(controller.Log(), words) })
	}
	awaitRestart := func(n *node, actions string) {
		n.Helper()
		n.eventually("OCI's actions "+actions, func() bool { return strings.Join(cloud.Actions(metadata.InstanceID), " ") == actions })
		n.ok(<-restarted)
	}

	n.part("the chart's pods stay off a GPU node, whatever they tolerate", func(n *node) {
		n.eventually("the scheduler's refusal", func() bool {
			return strings.Contains(n.kubectl("get", "pods", "-n", chart.Namespace, "-o", "jsonpath={..status.conditions[*].message}"), "node affinity")
		})
	})
	n.part("an Xid 79 under a pod ends with a proven node and a new pod", func(n *node) {
		logged(n, "this replica leads")
		boot := n.field(".status.nodeInfo.bootID")
		uid := n.kubectl("get", "pod", first, "-o", "jsonpath={.metadata.uid}")
		n.sh(logXid)
		logged(n, "HitByGPUFault") // the report that names the pod lasts only until the reboot
		hit := n.kubectl("get", "events", "--field-selector", "reason=HitByGPUFault,involvedObject.uid="+uid, "-o", "jsonpath={.items[*].message}")
		n.contains(hit, "default/"+first, "Xid 79")
		awaitRestart(n, "SOFTRESET")
		logged(n, "Repaired: ")

		second := n.runningTrainer(first)
		n.equal("the trainers", n.kubectl("get", "pods", "-l", "app=trainer", "-o", "jsonpath={.items[*].metadata.name}"), second)
		n.equal("the cordon", n.field(cordon), "")
		if n.field(".status.nodeInfo.bootID") == boot {
			n.Error("the machine has not rebooted")
		}
		n.contains(n.sh("journalctl -b -u okenode -o cat"), "8 GPUs passed")
		n.contains(controller.Get("/metrics"), `okenode_repair_rungs_total{result="passed",rung="reboot"} 1`)
	})
	n.part("a GPU that stays lost through a reboot and a power cycle ends parked and tagged", func(n *node) {
		n.write("/etc/nvml-standin", nvml.H100State(7))
		n.sh("rm -r /opt/lab/pci/0000:d8:00.0; sync; rm -r /run/lab/pci/0000:d8:00.0")
		awaitRestart(n, "SOFTRESET SOFTRESET")
		awaitRestart(n, "SOFTRESET SOFTRESET RESET")
		var repair fleet.Repair
		n.eventually("the node to be parked", func() bool {
			n.ok(json.Unmarshal([]byte(n.field(`.metadata.annotations.okenode\.io/repair`)), &repair))
			return repair.Parked()
		})
		n.equal("the fault", repair.Fault.Reason, "GPUMissing")
		n.equal("the cordon", n.field(".spec.unschedulable"), "true")
		n.eventually("the tag", func() bool { return cloud.Tagged(metadata.InstanceID) })
		ticket := process.Command(n.Context(), root+"/bin/kubectl-okenode", "ticket", lab.NodeName)
		ticket.Env = append(cloud.UserEnv(n.T), "KUBECONFIG="+n.lab.Cluster.Kubeconfig, "HOME="+n.TempDir())
		text := must(process.Output(ticket))(n.T)
		n.Log(text)
		n.contains(text, metadata.InstanceID, "0000:d8:00.0", "power-cycle")
	})
	if status := controller.End(syscall.SIGTERM); status != 0 || strings.Contains(controller.Log(), "forbidden") {
		t.Errorf("the controller exits with %d, or lacked a right", status)
	}
}

// serveImage lets the guest pull the released image. CRI-O must not have started yet.
func (n *node) serveImage() {
	layout := n.TempDir()
	n.ok(process.Run(n.Context(), "tar", "-xf", releasedImage, "-C", layout))
	n.lab.Serve("/v2/", registry.New(os.DirFS(layout)))
	n.sh("mkdir -p /etc/containers/registries.conf.d")
	n.write("/etc/containers/registries.conf.d/lab.conf", fmt.Sprintf("[[registry]]\nlocation = %q\ninsecure = true\n", registryHost))
}

// createOCISecret makes the Secret as the guide says, with the stand-in's user.
func (n *node) createOCISecret(cloud *oci.Service) {
	_, file, _ := strings.Cut(cloud.UserEnv(n.T)[0], "=")
	dir := filepath.Dir(file)
	config := strings.ReplaceAll(string(must(os.ReadFile(file))(n.T)), dir, "/etc/oci")
	n.kubectl("create", "secret", "generic", "oci", "-n", chart.Namespace, "--from-literal=config="+config, "--from-file="+dir+"/key.pem")
}

func TestTheControllersImageRunsAsTheChartsPod(t *testing.T) {
	// The lab has no kube-proxy, and its pods' network leads nowhere.
	const withoutAPodNetwork = `{"spec": {"replicas": 1, "template": {"spec": {"hostNetwork": true, "containers": [{"name": "controller",
		"env": [{"name": "KUBERNETES_SERVICE_HOST", "value": "` + lab.Endpoint + `"}, {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"}]}]}}}}`
	n, cloud := installed(t), oci.Start(t)
	cloud.AddInstance(oci.Instance{ID: metadata.InstanceID, DisplayName: "gpu001"})
	n.lab.Serve("/20160918/", cloud)
	n.serveImage()
	n.configure(scenario.Config(n.lab))
	n.awaitPhase(report.Ready)

	n.installController(append(chart.ForStandIn(lab.RepositoryBaseURL),
		"dryRun=true", "repair.drills=true", "replicas=0", "gpuNodeLabels=null", "tolerations[0].operator=Exists")...)
	n.createOCISecret(cloud)
	n.kubectl("patch", "deployment", chart.Name, "-n", chart.Namespace, "-p", withoutAPodNetwork)
	n.kubectl("rollout", "status", "deployment", chart.Name, "-n", chart.Namespace, "--timeout=10m")

	const log = "cat /var/log/pods/" + chart.Namespace + "_*/controller/*.log"
	defer func() { n.Log(n.sh(log)) }()
	logged := func(words string) {
		t.Helper()
		n.eventually("the pod to log "+words, func() bool { return strings.Contains(n.sh(log), words) })
	}
	logged("signed in to OCI")
	n.equal("its user", n.sh("ps -o uid= -p $(pgrep -x okenode-control)"), "65532")
	n.sh(logXid)
	logged("RepairDryRun")
	n.contains(n.sh("curl -fsS 127.0.0.1:9849/metrics"), "okenode_controller_leader 1", `mode="dry-run"`)
	n.awaitCordon("true fault")
	n.equal("OCI's actions", strings.Join(cloud.Actions(metadata.InstanceID), " "), "")
}
