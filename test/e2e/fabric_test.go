//go:build e2e && full

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"okenode/agent/fleet"
	"okenode/test/lab"
	"okenode/test/lab/image"
	"okenode/test/lab/process"
	"okenode/test/scenario"
)

// The plugin's own tests play ib_write_bw and the network. Here both are real, over soft-RoCE.
func TestTwoGuestsFindACutLinkWithIbWriteBw(t *testing.T) {
	first := newNodeAlone(t, image.Debian13)
	nodes, names := []*node{first, {T: t, lab: first.lab}}, []string{"gpu1", "gpu2"}
	defer func() {
		if second := nodes[1].guest; t.Failed() && second != nil { // the first is shown in any case
			out, _ := second.Run(t.Context(), "okenode status --verbose; rdma link; ip address; journalctl -n 70 -u okenode")
			t.Log(out)
		}
	}()
	var switches lab.Fabric
	var cables [][]*lab.Cable
	for i, n := range nodes {
		n.guest = must(n.lab.Restore(t.Context()))(t)
		cables = append(cables, must(switches.Connect(t.Context(), n.guest))(t))
		n.install()
		n.configure(strings.NewReplacer(
			"expectedDisks: 4", "expectedDisks: 2",
			"node:\n", "node:\n  name: "+names[i]+"\n",
			"rdma.auth: off", "rdma.auth: off, gpu.diag: off",
		).Replace(scenario.Config(n.lab)))
	}
	cordonOf := func(name string) string {
		return first.kubectl("get", "node", name, "-o", "jsonpath={.spec.unschedulable}")
	}
	awaitPhase := func(name, phase string) {
		first.eventually(name+" to be "+phase, func() bool {
			return first.kubectl("get", "node", name, "-o", `jsonpath={.metadata.annotations.okenode\.io/phase}`) == phase
		})
	}
	for i, n := range nodes {
		n.sh(scenario.AwaitNode)
		awaitPhase(names[i], "Ready")
		n.kubectl("wait", "--for=condition=Ready", "--timeout=5m", "node/"+names[i])
	}

	// The cables are far below the ports' rate, so a port that works still gets a warning.
	diag := func() map[string]*fleet.DiagNode {
		var progress strings.Builder
		cmd := process.Command(t.Context(), root+"/bin/kubectl-okenode", "diag", "--all", "--fabric", "-o", "json")
		cmd.Env, cmd.Stderr = []string{"KUBECONFIG=" + first.lab.Cluster.Kubeconfig, "HOME=" + t.TempDir()}, &progress
		out, err := cmd.Output()
		t.Logf("$ kubectl okenode diag --all --fabric: %v\n%s%s", err, &progress, out)
		var found fleet.DiagResult
		first.ok(json.Unmarshal(out, &found))
		if len(found.Nodes) != len(nodes) {
			t.Fatal("a node is left out")
		}
		byName := map[string]*fleet.DiagNode{}
		for _, n := range found.Nodes {
			byName[n.Name] = n
		}
		return byName
	}
	works := func(n *fleet.DiagNode) {
		t.Helper()
		if len(n.Ports) != 2 || n.Ports[0].Gbps <= 0 || n.Ports[1].Gbps <= 0 || n.Outcome == fleet.DiagFailed {
			t.Errorf("both ports should work: %+v", n)
		}
	}

	cables[1][1].SetCut(true)
	found := diag()
	works(found["gpu1"])
	if n := found["gpu2"]; n.Outcome != fleet.DiagFailed || !strings.HasPrefix(n.Why, "mlx5_1 carried no traffic with gpu1") {
		t.Fatalf("the cut link is not reported: %+v", n)
	}
	first.equal("the ports at fault", strings.Join(nodes[1].await("rdma.diag", "RailDead").Devices, " "), "mlx5_1")
	first.eventually("only gpu2 to be cordoned", func() bool { return cordonOf("gpu1") == "" && cordonOf("gpu2") == "true" })
	nodes[1].sh("systemctl restart okenode")
	nodes[1].await("rdma.diag", "RailDead")
	awaitPhase("gpu2", "Unhealthy")

	cables[1][1].SetCut(false)
	for _, n := range diag() {
		works(n)
	}
	first.eventually("both nodes to take pods", func() bool { return cordonOf("gpu1")+cordonOf("gpu2") == "" })
	for _, n := range nodes {
		n.equal("what is left of the test", n.sh("pgrep -a ib_write_bw || true; ss -Hltn sport = :18514"), "")
	}
}
