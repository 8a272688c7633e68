package leave

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"okenode/agent/report"
	"okenode/probes/result"
)

func checksThatGive(checks ...result.Result) func(context.Context) []result.Result {
	return func(context.Context) []result.Result { return checks }
}

// slurmFaults names the checks that would keep the node drained.
func (n *node) slurmFaults(now ...result.Result) string {
	var names []string
	for _, fault := range (Leave{Checks: checksThatGive(now...)}).faults(n.T.Context(), n.Host.Host) {
		names = append(names, fault.Name)
	}
	return strings.Join(names, " ")
}

func TestOnlyChecksThatMatterToSlurmKeepANodeDrained(t *testing.T) {
	failed := result.Failed.Because(result.Reason{Code: "Any"}, "")
	got := drainedNode(t).slurmFaults(
		result.Result{Name: "gpu.driver", Finding: result.Unknown.Because(result.Reason{Code: "NVMLTimeout"}, "")},
		result.Result{Name: "gpu.ecc", Finding: result.NotChecked("gpu.driver")},
		result.Result{Name: "gpu.thermal", Finding: result.Warning.Because(result.Reason{Code: "Any"}, "")},
		result.Result{Name: "gpu.runtime", Finding: failed},
		result.Result{Name: "runtime.kubelet", Finding: failed},
		result.Result{Name: "oci.maintenance", Subject: "cluster", Finding: failed},
		result.Result{Name: "site.nfs", Subject: "runtime", Finding: failed},
		result.Result{Name: "rdma.link", Finding: failed.Needs(result.Service)},
	)
	if want := "rdma.link site.nfs gpu.driver"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFaultsThatOnlyTheDaemonSawCountForAnHourAfterTheLeave(t *testing.T) {
	n := drainedNode(t)
	slowed := result.Result{Name: "gpu.thermal", Finding: result.Failed.Because(result.Reason{Code: "Slowdown"}, "")}
	lost := result.Result{Name: "gpu.count", Finding: result.Failed.Because(result.Reason{Code: "GPULost"}, "").Needs(result.Reboot)}
	status, err := json.Marshal(report.New(nil, []result.Result{slowed, lost}))
	n.Must(err)
	n.WriteFile(report.StatusFile.Path, string(status))
	n.WriteFile("/proc/uptime", "1000 0")
	want := func(when, got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("%s, the faults are %q, want %q", when, got, want)
		}
	}

	want("in a dry run", n.slurmFaults(lost), "gpu.count gpu.thermal")
	n.wantOut(n.RunSteps(n.leave(Leave{Checks: checksThatGive(lost)})))
	n.Remove(report.StatusFile.Path)
	want("after the leave", n.slurmFaults(lost), "gpu.count gpu.thermal")
	n.WriteFile("/proc/uptime", "4500 0")
	want("with the lost GPU back", n.slurmFaults(), "gpu.thermal")
	n.WriteFile("/proc/uptime", "4700 0")
	want("an hour later", n.slurmFaults(), "")
}
