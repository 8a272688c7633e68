package agent

import (
	"strings"
	"testing"

	"okenode/agent/report"
	"okenode/probes/instance"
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
		n := drainedNode(t)
		n.uncordon()
		n.kubectl("patch", "node", n.name, "--field-manager", "okenode", "-p",
			`{"metadata":{"annotations":{"okenode.io/cordon":"`+c.mark+`"}},"spec":{"unschedulable":true}}`)
		n.WriteFile(report.StatusFile.Path, c.status)
		got := Runner(n.Host.Host, n.cfg, instance.Instance{}).Workload(t.Context())
		if (got == "") != c.drained || !c.drained && !strings.Contains(got, "kubectl annotate node "+n.name+" okenode.io/cordon-") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
