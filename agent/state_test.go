package agent

import (
	"slices"
	"strings"
	"testing"

	"okenode/agent/config"
	"okenode/agent/console"
	"okenode/agent/kube"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes"
	"okenode/probes/cluster"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/standin/work"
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
		"retries are not repeated":    {[]result.Finding{trying, refused, trying, refused, trying, ok}, "info:running warn:waiting info:ok", 2},
		"a new cause is news":         {[]result.Finding{closed, closed, trying, refused}, "error:failed info:running warn:waiting", 2},
		"a fault that returns is too": {[]result.Finding{closed, ok, closed}, "error:failed info:ok error:failed", 3},
		"a boot's waits are no alarm": {[]result.Finding{booting, booting, ok}, "info:waiting info:ok", 0},
		"a warning is said once":      {[]result.Finding{warning, warning, ok, warning}, "warn:warning info:ok warn:warning", 0},
	} {
		t.Run(name, func(t *testing.T) {
			b := newStepped(t, fakehost.New(t, nil).Host)
			for _, f := range c.findings {
				b.step("join", f)
			}
			var logged []string
			console := 0
			for _, line := range b.linesAbout(stepKind, "join") {
				logged = append(logged, line.level.String()+":"+line.fields[1].String)
				if line.toConsole {
					console++
				}
			}
			if got := strings.Join(logged, " "); got != c.logged || console != c.console {
				t.Errorf("logged %q with %d on the console, want %q with %d", got, console, c.logged, c.console)
			}
		})
	}
}

func TestStatusKeepsTheCauseWhileARetryRuns(t *testing.T) {
	b := newStepped(t, fakehost.New(t, nil).Host)
	var reasons []string
	for _, f := range []result.Finding{
		result.Running.Say("bootstrap"), result.Waiting.Because(result.Reason{Code: "NotAuthorized"}, "403"), result.Running.Say("bootstrap"), result.Running.Say("hook"),
	} {
		b.step("join", f)
		reasons = append(reasons, b.report().Find("join").Reason)
	}
	if want := []string{"", "NotAuthorized", "NotAuthorized", ""}; !slices.Equal(reasons, want) {
		t.Errorf("the status gave %q, want %q", reasons, want)
	}
}

func TestARestartKeepsTheTimeline(t *testing.T) {
	b := newStepped(t, fakehost.New(t, nil).Host)
	b.step("storage", result.Blocked.Because(result.Reason{Code: "DiskHasData"}, "LAB2"))
	r := b.restart().report()
	if r.Phase != report.Starting || len(r.Timeline) != 1 || r.Timeline[0].Phase != report.Blocked {
		t.Errorf("phase %s with timeline %v, want Starting after Blocked", r.Phase, r.Timeline)
	}
}

func TestOnlyANewVerdictOrNewLabelsWakeTheReporter(t *testing.T) {
	b := newStepped(t, fakehost.New(t, nil).Host)
	for i, c := range []struct {
		finding result.Finding
		label   string
		want    bool
	}{{fine, "1", true}, {fine, "1", false}, {lost, "1", true}, {lost, "1", false}, {lost, "2", true}} {
		b.outcome(probes.Outcome{
			Group:    "gpu",
			Results:  []result.Result{{Name: "gpu.count", Finding: c.finding}},
			Readings: []result.Reading{{Value: float64(i)}},
			Labels:   map[string]string{"a": c.label},
		})
		if taken(b.out.intents) != c.want {
			t.Errorf("outcome %d: woken is not %v", i, c.want)
		}
		if got := b.latest.Load().readings["gpu"]; len(got) != 1 || got[0].Value != float64(i) {
			t.Errorf("outcome %d: the readings are %v", i, got)
		}
	}
}

func TestASnapshotDoesNotChangeWithTheState(t *testing.T) {
	b := newStepped(t, fakehost.New(t, nil).Host)
	b.step("join", fine)
	b.see(fine)
	early := b.report()
	want := early.Annotation()
	for range 2 * maxTimeline {
		b.step("join", result.Blocked.Say("no"))
		b.see(lost)
		b.step("join", fine)
	}
	if got := early.Annotation(); got != want {
		t.Errorf("it was %s, and is %s", want, got)
	}
}

func TestTheStepsAreWokenByNewsOfTheGPUsAndByNothingElse(t *testing.T) {
	b := newStepped(t, fakehost.New(t, nil).Host)
	noDriver := result.Reason{Code: "DriverNotLoaded"}
	for _, c := range []struct {
		name, check string
		finding     result.Finding
		want        bool
	}{
		{"the first run", "gpu.driver", result.Waiting.Because(noDriver, "code 9"), false},
		{"other words", "gpu.driver", result.Waiting.Because(noDriver, "code 12"), false},
		{"a driver", "gpu.driver", result.OK.Say("driver 570 answers"), true},
		{"another group", "rdma.link", lost, false},
		{"the same again", "gpu.driver", result.OK.Say("driver 570 answers"), false},
		{"a new driver", "gpu.driver", result.OK.Say("driver 580 answers"), true},
	} {
		group, _, _ := strings.Cut(c.check, ".")
		b.outcome(probes.Outcome{Group: group, Results: []result.Result{{Name: c.check, Finding: c.finding}}})
		if taken(b.out.replan) != c.want {
			t.Errorf("%s: woken is not %v", c.name, c.want)
		}
	}
}

func TestTheConsoleLearnsThatTheConfigHasBecomeValid(t *testing.T) {
	b := newStepped(t, fakehost.New(t, nil).Host)
	b.check(result.Result{Name: configCheck, Finding: result.Blocked.Because(cluster.ReasonInvalidConfig, "a mistake")})
	b.state.takeWork(newWork{Work: Work{Config: &config.Config{}, Steps: work.NewSteps()}})
	b.publish()
	var text string
	for _, line := range b.linesAbout(checkKind, configCheck) {
		if line.toConsole {
			text += "okenode: " + line.text + "\n"
		}
	}
	if standing := console.Read(text); !standing.Seen || len(standing.Problems) > 0 {
		t.Errorf("the console has:\n%s", text)
	}
}

func TestAHoldFromAnotherSourceKeepsTheNodeFromReady(t *testing.T) {
	b := newStepped(t, fakehost.New(t, nil).Host)
	b.check(result.Result{Name: configCheck, Finding: fine})
	b.step("join", fine)
	b.sight(fine, &kube.SeenNode{Name: "n", Holds: lifecycle.Holds{{Owner: "x", Kind: lifecycle.NoVerdict, Cause: "why"}}})
	if got := b.report().Line(); got != "Held by x (why)" {
		t.Errorf("got %q", got)
	}
	b.sightCordon("")
	if got := b.report().Phase; got != report.Ready {
		t.Errorf("without the hold it is %s", got)
	}
}
