package report_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"okenode/agent/holds"
	"okenode/agent/report"
	"okenode/bootstrap/step"
	"okenode/probes/result"
)

// results reads "name=state ...", where the state unseen is what has not been looked at.
func results(text string) (all []result.Result) {
	for _, word := range strings.Fields(text) {
		name, state, _ := strings.Cut(word, "=")
		f := result.Finding{State: result.State(state)}
		switch state {
		case "unseen":
			f = result.Unseen
		case "deferred":
			f = result.Waiting.Because(result.Reason{Code: "WorkloadRunning"}, "containers run")
		case "after":
			f = result.Pending.Because(step.ReasonAfterOtherSteps, "after runtime")
		}
		all = append(all, result.Result{Name: name, Finding: f})
	}
	return all
}

func TestPhaseOf(t *testing.T) {
	for _, c := range []struct {
		name, steps, checks string
		seen                bool
		want                report.Phase
	}{
		{"before the first look", "repos=unseen join=unseen", "gpu.count=unseen", false, report.Starting},
		{"a restart on a node", "repos=ok join=unseen", "cluster.node=ok", true, report.Starting},
		{"a node with a check to come", "repos=ok join=ok", "gpu.count=unseen", true, report.Starting},
		{"the first step runs", "repos=running join=unseen", "gpu.count=unseen", false, report.Preparing},
		{"a failed step is tried again", "repos=failed join=pending", "", false, report.Preparing},
		{"only the join is left", "slurm=skipped runtime=warning join=running", "", false, report.Joining},
		{"bootstrapped but not seen", "repos=ok join=ok", "cluster.node=waiting", false, report.Joining},
		{"a failed check before the join", "repos=ok join=running", "gpu.count=failed", false, report.Joining},
		{"seen while the join still runs", "repos=ok join=running", "cluster.node=ok", true, report.Joining},
		{"seen with a failed join", "repos=ok join=failed", "cluster.node=ok", true, report.Joining},
		{"seen", "repos=ok join=ok", "cluster.node=ok gpu.count=warning", true, report.Ready},
		{"an API outage", "repos=ok join=ok", "cluster.node=unknown", true, report.Ready},
		{"a repair that waits for a drain", "runtime=deferred join=after", "cluster.node=ok", true, report.Ready},
		{"a step with work left", "cdi=running join=ok", "cluster.node=ok", true, report.Held},
		{"a hung driver", "repos=ok join=ok", "gpu.driver=unknown", true, report.Held},
		{"a driver that is yet to come", "repos=ok join=ok", "gpu.driver=waiting", true, report.Held},
		{"a failed check", "repos=ok join=ok", "gpu.count=failed", true, report.Unhealthy},
		{"a blocked step", "storage=blocked join=unseen", "gpu.count=unseen", false, report.Blocked},
		{"a deleted Node", "repos=ok join=ok", "cluster.node=blocked gpu.count=failed", true, report.Blocked},
		{"nothing at all", "", "", false, report.Preparing},
	} {
		r := report.New(results(c.steps), results(c.checks))
		r.Holds = holds.OfResults(r.Steps, r.Checks).InService()
		if got := report.PhaseOf(r, c.seen); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestANodeIsNotReadyUnderOurCordonButIsUnderAnothers(t *testing.T) {
	for cordon, want := range map[string]report.Phase{
		"": report.Ready, "other": report.Ready, "join": report.Held, "fault": report.Held, "mig": report.Held, "kept": report.Held,
	} {
		r := report.New(results("join=ok"), results("gpu.count=ok gpu.offered=warning"))
		r.Cordon, r.CordonNote = cordon, "on, and why"
		if r.Phase = report.PhaseOf(r, true); r.Phase != want || strings.Contains(r.Line(), "and why") != (want == report.Held) {
			t.Errorf("under %q: got %s, want %s", cordon, r.Line(), want)
		}
	}
}

func TestNoConditionIsTrueWhileTheDaemonKeepsDying(t *testing.T) {
	r := report.New(nil, results("gpu.count=failed rdma.link=ok disk.array=warning runtime.crio=ok daemon.alive=unknown"))
	var got []string
	for _, c := range r.Conditions() {
		got = append(got, c.Status)
	}
	if want := "False Unknown Unknown Unknown"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestLineNamesWhatMostNeedsAPerson(t *testing.T) {
	r := report.New(results("repos=ok"), nil)
	r.Phase, r.Node = report.Ready, "10.0.1.7"
	if got := r.Line(); got != "Ready as node 10.0.1.7" {
		t.Errorf("got %q", got)
	}
	r.Phase, r.Steps = report.Blocked, results("repos=running download=failed")
	r.Checks = []result.Result{{Name: report.NodeCheck, Finding: result.Blocked.Because(result.Reason{Code: "NodeDeleted"}, "it is gone")}}
	if got := r.Line(); got != "Blocked: cluster.node blocked (NodeDeleted): it is gone" {
		t.Errorf("got %q", got)
	}
}

func TestAnnotationLeavesOutOnlyWhatIsLocal(t *testing.T) {
	build := func() report.Report {
		return report.New([]result.Result{{Name: "storage", Finding: result.Blocked.Because(result.Reason{Code: "DiskHasData"}, "xfs").Fix("Wipe it.").On("S1")}}, nil)
	}
	r := build()
	r.PID, r.RetryAt, r.Steps[0].Changes = 7, time.Now(), []result.Change{{Summary: "write", Diff: "+x"}}
	var got report.Report
	if err := json.Unmarshal([]byte(r.Annotation()), &got); err != nil || !reflect.DeepEqual(got, build()) {
		t.Errorf("got %+v, %v; want %+v", got, err, build())
	}
	if len(r.Steps[0].Changes) != 1 {
		t.Error("Annotation changed the report")
	}
}

func TestAnnotationFitsAndKeepsTheFailure(t *testing.T) {
	// JSON takes six bytes for each of the first three.
	long := strings.Repeat("<\x00\xffé\"\n", 5000)
	for name, spoil := range map[string]func(r *report.Report){
		"long texts": func(r *report.Report) {
			for i := range r.Steps {
				r.Steps[i].Message, r.Steps[i].Remedy = long, long
			}
		},
		"many devices":  func(r *report.Report) { r.Checks[0].Devices = slices.Repeat([]string{"0000:0f:00.0"}, 5000) },
		"a long device": func(r *report.Report) { r.Checks[0].Devices = []string{long} },
		"a long reason": func(r *report.Report) { r.Steps[0].Name, r.Steps[0].Reason = long, long },
		"long metadata": func(r *report.Report) { r.Node, r.Shape, r.Instance, r.BootID = long, long, long, long },
		"a long timeline": func(r *report.Report) {
			r.Timeline = slices.Repeat([]report.Entry{{Phase: report.Ready, At: time.Now()}}, 5000)
		},
		"many results": func(r *report.Report) {
			for i := range 1000 {
				r.Checks = append(results(fmt.Sprintf("disk.a%d=ok disk.b%[1]d=warning", i)), r.Checks...)
			}
		},
		"many failures": func(r *report.Report) { r.Checks = slices.Repeat(r.Checks, 1000) },
	} {
		r := report.New(results("repos=ok storage=ok runtime=warning join=ok"), results("gpu.count=failed"))
		r.Phase, r.Checks[0].Reason = report.Unhealthy, "GPUMissing"
		spoil(&r)
		text := r.Annotation()
		var got report.Report
		if err := json.Unmarshal([]byte(text), &got); err != nil || len(text) > 8192 {
			t.Errorf("%s: %d bytes, %v", name, len(text), err)
		}
		if got.Phase != report.Unhealthy || got.Find("gpu.count").Reason != "GPUMissing" {
			t.Errorf("%s: the failure is missing from %.200s", name, text)
		}
	}
}

func TestNotesArePrintedAndKeptOffTheNode(t *testing.T) {
	r := report.New([]result.Result{{Name: "slurm", Finding: result.OK.Say("done"), Notes: []string{"swap is on"}}}, nil)
	var text strings.Builder
	if err := r.Print(&text, false); err != nil || strings.Contains(r.Annotation(), "swap") || !strings.Contains(text.String(), "Note: swap is on") || len(r.Steps[0].Notes) != 1 {
		t.Errorf("got %v, %s and %s", err, &text, r.Annotation())
	}
}
