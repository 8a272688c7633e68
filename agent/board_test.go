package agent

import (
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"okenode/agent/report"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

func TestEachFindingIsSaidOnceWhenItIsNews(t *testing.T) {
	var (
		ok      = result.OK.Say("done")
		trying  = result.Running.Say("run oke bootstrap")
		refused = result.Waiting.Because(result.Reason{Code: "NotAuthorized"}, "403").Fix("Add the policy.")
		closed  = result.Failed.Because(result.Reason{Code: "APIPortClosed"}, "6443")
		booting = result.Waiting.Because(result.Reason{Code: "ArrayStarting"}, "soon")
		warning = result.Warning.Because(result.Reason{Code: "ToolkitMissing"}, "none")
	)
	for name, c := range map[string]struct {
		findings []result.Finding
		logged   string
		console  int
	}{
		"a healthy start is quiet":    {[]result.Finding{ok, ok}, "", 0},
		"retries are not repeated":    {[]result.Finding{trying, refused, trying, refused, trying, ok}, "info:running warn:waiting info:ok", 1},
		"a new cause is news":         {[]result.Finding{closed, closed, trying, refused}, "error:failed info:running warn:waiting", 2},
		"a fault that returns is too": {[]result.Finding{closed, ok, closed}, "error:failed info:ok error:failed", 2},
		"a boot's waits are no alarm": {[]result.Finding{booting, booting, ok}, "info:waiting info:ok", 0},
		"a warning is said once":      {[]result.Finding{warning, warning, ok, warning}, "warn:warning info:ok warn:warning", 0},
	} {
		t.Run(name, func(t *testing.T) {
			core, logs := observer.New(zap.InfoLevel)
			console := 0
			b := newBoard(fakehost.New(t, nil).Host, zap.New(core), func(string) { console++ })
			for _, f := range c.findings {
				b.setStep(result.Result{Name: "join", Finding: f})
			}
			var logged []string
			for _, e := range logs.FilterField(zap.String("step", "join")).All() {
				logged = append(logged, e.Level.String()+":"+e.ContextMap()["state"].(string))
			}
			if got := strings.Join(logged, " "); got != c.logged || console != c.console {
				t.Errorf("logged %q with %d on the console, want %q with %d", got, console, c.logged, c.console)
			}
		})
	}
}

func TestStatusKeepsTheCauseWhileARetryRuns(t *testing.T) {
	h := fakehost.New(t, nil).Host
	b := newBoard(h, zap.NewNop(), func(string) {})
	var reasons []string
	for _, f := range []result.Finding{
		result.Running.Say("bootstrap"), result.Waiting.Because(result.Reason{Code: "NotAuthorized"}, "403"), result.Running.Say("bootstrap"), result.Running.Say("hook"),
	} {
		b.setStep(result.Result{Name: "join", Finding: f})
		status, err := report.StatusFile.Load(h)
		if err != nil {
			t.Fatal(err)
		}
		reasons = append(reasons, status.Find("join").Reason)
	}
	if want := []string{"", "NotAuthorized", "NotAuthorized", ""}; !slices.Equal(reasons, want) {
		t.Errorf("the status gave %q, want %q", reasons, want)
	}
}

func TestARestartKeepsTheTimeline(t *testing.T) {
	h := fakehost.New(t, nil).Host
	newBoard(h, zap.NewNop(), func(string) {}).setStep(result.Result{Name: "storage", Finding: result.Blocked.Because(result.Reason{Code: "DiskHasData"}, "LAB2")})
	r := newBoard(h, zap.NewNop(), func(string) {}).snapshot()
	if r.Phase != report.Starting || len(r.Timeline) != 1 || r.Timeline[0].Phase != report.Blocked {
		t.Errorf("phase %s with timeline %v, want Starting after Blocked", r.Phase, r.Timeline)
	}
}
