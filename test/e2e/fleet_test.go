//go:build e2e && full

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"okenode/agent/report"
	api "okenode/probes/oci"
	"okenode/test/lab"
	"okenode/test/lab/process"
	"okenode/test/scenario"
	"okenode/test/standin/metadata"
	"okenode/test/standin/oci"
)

// The plugin's own tests play the daemon's steps. Here they are real.
func TestANodeJoinsByTheClustersIDAndIsSteeredFromALaptop(t *testing.T) {
	n, cloud := installedForNVIDIA(t), oci.Start(t)
	for _, version := range []string{"/v1/", "/20160918/", "/20180222/"} {
		n.lab.Serve(version, cloud)
	}
	cloud.SetCluster(oci.Cluster{PrivateEndpoint: lab.Endpoint + ":6443", Version: "v" + lab.KubernetesVersion, CA: string(n.lab.Cluster.CA)})
	cloud.AddInstance(oci.Instance{ID: metadata.InstanceID, DisplayName: "gpu001"})
	cloud.SetEvents(oci.Event{State: "SCHEDULED", Action: "REBOOT_MIGRATION", Reason: "HARDWARE_REPLACEMENT", Start: time.Now().Add(240 * time.Hour)})
	env := append(cloud.UserEnv(t), "KUBECONFIG="+n.lab.Cluster.Kubeconfig, "HOME="+t.TempDir())
	steer := func(n *node, line string) string {
		cmd := process.Command(n.Context(), root+"/bin/kubectl-okenode", strings.Fields(line)...)
		cmd.Env = env
		out, err := cmd.CombinedOutput()
		if n.Logf("$ kubectl okenode %s\n%s", line, out); err != nil {
			n.Fatal(err)
		}
		return string(out)
	}

	n.part("a missing permission names the statement, and the node joins once it is there", func(n *node) {
		cloud.Revoke(oci.UseClusters)
		n.sh("mkdir -p /etc/systemd/system/okenode.service.d")
		n.write("/etc/systemd/system/okenode.service.d/lab.conf", fmt.Sprintf("[Service]\nEnvironment=%s=%s %s=%[2]s\n", api.EndpointVariable, lab.RepositoryBaseURL, api.AuthVariable))
		n.sh("systemctl daemon-reload")
		n.configure("cluster: {id: " + oci.ClusterID + "}\n" + scenario.Settings)
		n.contains(n.await("config.valid", "OCINotAuthorized").Remedy, "Allow dynamic-group", oci.ClusterID)
		cloud.Grant(oci.UseClusters)
		n.await("gpu.offered", "NoGPUsOffered")
		n.installDevicePlugin()
		n.contains(steer(n, "wait --count 1 --timeout 10m"), "1 of 1 ready")
		n.equal("the GPUs on offer", n.field(`.status.allocatable.nvidia\.com/gpu`), "8")
		n.await("oci.maintenance", "MaintenanceScheduled")
		n.eventually("the maintenance on the Node", func() bool { return strings.Contains(n.field(".metadata.annotations"), "MaintenanceScheduled") })
		n.contains(steer(n, "describe "+lab.NodeName), "HARDWARE_REPLACEMENT", "H100", "mlx5_1", metadata.InstanceID)
	})
	n.part("mig evicts the pod, and returns when the new devices are offered", func(n *node) {
		n.createPod("trainer", 1, "")
		n.devicesOf("trainer")
		n.contains(steer(n, "mig all-3g.40gb --all --yes --force --timeout 10m"), "evicting default/trainer", "done (1 of 1)")
		n.equal("the instances", n.sh(migDevices), "16")
		n.equal("the GPUs on offer", n.field(`.status.allocatable.nvidia\.com/gpu`), "16")
		n.awaitMIG("all-3g.40gb", 16)
	})
	n.part("reboot returns with the node in service, though OCI no longer tells it anything", func(n *node) {
		cloud.Revoke(oci.UseClusters, oci.InspectMaintenance)
		rebooted := make(chan error, 1)
		cloud.OnAction(func(id, _ string) {
			cloud.SetState(id, "RUNNING")
			go func() { rebooted <- n.guest.Reboot(n.Context()) }()
		})
		n.contains(steer(n, "reboot --all --yes --timeout 10m"), "done (1 of 1)")
		n.equal("the phase", n.field(`.metadata.annotations.okenode\.io/phase`), string(report.Ready))
		n.equal("the cordon", n.field(cordon), "")
		n.ok(<-rebooted)
		n.equal("the boot", n.field(".status.nodeInfo.bootID"), n.sh("cat /proc/sys/kernel/random/boot_id"))
		n.equal("OCI's actions", strings.Join(cloud.Actions(metadata.InstanceID), " "), "SOFTRESET")
	})
}
