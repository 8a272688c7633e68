package oneshot_test

import (
	"strings"
	"testing"

	"okenode/agent/config"
	"okenode/agent/oneshot"
	"okenode/agent/report"
	"okenode/probes/instance"
	"okenode/test/fakehost"
	"okenode/test/fakenode"
)

func TestACordonThatLiftsByItselfIsNoDrainForAStep(t *testing.T) {
	const stepWaits = `{"version": 1, "holds": [{"owner": "runtime", "kind": "deferred"}]}`
	for _, c := range []struct {
		mark, status string
		drained      bool
	}{
		{"fault", stepWaits, false}, {"mig", stepWaits, false}, {"join", `{"version": 1}`, false},
		{"join", stepWaits, true}, {"kept", "", true},
	} {
		n := fakenode.Drained(t)
		n.Uncordon()
		n.Kubectl("patch", "node", n.Name, "--field-manager", "okenode", "-p",
			`{"metadata":{"annotations":{"okenode.io/cordon":"`+c.mark+`"}},"spec":{"unschedulable":true}}`)
		n.WriteFile(report.StatusFile.Path, c.status)
		got := oneshot.Runner(n.Host.Host, n.Config, instance.Instance{}).Workload(t.Context())
		if (got == "") != c.drained || !c.drained && !strings.Contains(got, "kubectl annotate node "+n.Name+" okenode.io/cordon-") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestDockersContainersAreAWorkloadToo(t *testing.T) {
	h := fakehost.New(t, map[string]string{"/proc/41/comm": "dockerd\n", "/proc/42/comm": "containerd-shim\n"})
	if got := oneshot.Runner(h.Host, &config.Config{}, instance.Instance{}).Workload(t.Context()); !strings.Contains(got, "containerd-shim (pid 42)") {
		t.Errorf("the workload is %q", got)
	}
}
