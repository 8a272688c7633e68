package agent

import (
	"context"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"okenode/agent/config"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/agent/request"
	"okenode/agent/service"
	"okenode/bootstrap"
	"okenode/bootstrap/upgrade"
	"okenode/probes"
	"okenode/probes/result"
	"okenode/test/fakenode"
	"okenode/test/standin/work"
)

const aCluster = "cluster: {kubernetesVersion: 1.34.2}\n"

// reload writes the config, and returns what `okenode reload` prints.
func (r *running) reload(text string) string {
	r.node.WriteFile(config.DefaultPath, text)
	message, err := service.Reload(r.t.Context(), r.Machine.Host)
	if err != nil {
		return "error: " + err.Error()
	}
	return message
}

func (r *running) reloads(text string, want ...string) {
	r.t.Helper()
	got := r.reload(text)
	for _, word := range want {
		if !strings.Contains(got, word) {
			r.t.Fatalf("the reload says %q, want %q", got, word)
		}
	}
}

func (r *running) field(path string) string {
	out, err := fakenode.API.Kubectl(r.t.Context(), "get", "node", r.node.Name, "-o", "jsonpath={"+path+"}")
	r.node.Must(err)
	return out
}

func TestABadEditIsRefusedWholeAndAGoodOneApplies(t *testing.T) {
	const base = h100Config + noMetrics + aCluster
	r := healthyH100(t)
	r.start()
	r.see(lost)
	r.awaitOnNode(isCordoned)
	digest := r.Report().Versions.Config

	r.reloads(base+neverCordon+"storage: {lvel: raid0}\ngpu: {taint: maybe}\n", "error: ", "storage.lvel", "gpu.taint", "keeps")
	status := report.StatusFile.LoadOrZero(r.Machine.Host)
	if got := status.Find(report.AppliedCheck); !got.Is(ReasonConfigRefused) || status.Versions.Config != digest {
		t.Errorf("after a refusal the status has %+v, and the digest %s", got, status.Versions.Config)
	}
	r.awaitOnNode(isCordoned, "ConfigRefused")

	r.reloads(base+neverCordon+"gpu: {taint: off}\n", "is applied")
	r.await("the new policy", func() bool { return r.Report().Cordon == "" })
	now := r.Report()
	if now.Find(report.AppliedCheck).State != result.OK || now.Find(taintCheck).Name != "" || now.Versions.Config == digest {
		t.Errorf("after a reload the report is %+v", now)
	}
	r.reloads("# why\n"+neverCordon+base+"gpu:\n  taint: Off\n", "already")
}

func TestAReloadKeepsTheVerdictsAndTheCordon(t *testing.T) {
	r := healthyH100(t)
	r.start()
	r.see(lost)
	r.awaitOnNode(isCordoned, `"okenode.io/phase": "Unhealthy"`)
	const stands = ".status.conditions[*]['type','status','lastTransitionTime']} {.spec.unschedulable"
	before, phases := r.field(stands), len(r.Report().Timeline)

	// This key has the Reporter start anew.
	r.reloads(h100Config+noMetrics+aCluster+"node: {name: "+r.node.Name+"}\ngpu: {timeout: 9s}\n", "is applied")
	r.awaitOnNode(r.Report().Versions.Config)
	if after := r.field(stands); after != before || len(r.Report().Timeline) != phases {
		t.Errorf("the Node went from %s to %s, through %v", before, after, r.Report().Timeline)
	}
	r.see(fine)
	if seen := r.awaitOnNode(isReady); strings.Contains(seen, isCordoned) {
		t.Errorf("the cordon no longer lifts by itself: %s", seen)
	}
}

func TestAReloadLetsARunningStepEndAndTheNextPassHasTheNewConfig(t *testing.T) {
	r := healthyH100(t)
	cfg := configOf(t, r.node.Host, h100Config+noMetrics)
	began, release, interrupted := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	var level atomic.Value
	var slow *work.Steps
	r.Prepare = func(_ context.Context, sinks Sinks) (Work, result.Finding) {
		steps := func(pass func(context.Context)) *work.Steps {
			s := work.NewSteps(result.Result{Name: "join", Finding: fine})
			s.Work, s.Progress = pass, sinks.Progress
			return s
		}
		slow = steps(func(ctx context.Context) {
			close(began)
			select {
			case <-release:
			case <-ctx.Done():
			}
			interrupted <- ctx.Err()
		})
		next := func(cfg *config.Config) Steps {
			return steps(func(context.Context) { level.Store(cfg.Storage.Level) })
		}
		return Work{Config: cfg, Checks: r.checks, Steps: slow, Reconfigure: next}, fine
	}
	r.start()
	<-began
	r.reloads(h100Config+noMetrics+aCluster+"storage: {level: raid0}\n", "is applied")
	if level.Load() != nil {
		t.Error("two passes ran at once")
	}
	if !slow.Retired.Load() {
		t.Error("the pass may still begin steps with the old config")
	}
	close(release)
	if err := <-interrupted; err != nil {
		t.Errorf("the step was ended: %v", err)
	}
	r.await("a pass with the new config", func() bool { return level.Load() == "raid0" })
}

func TestAReloadLetsADiagEndAndTheNextRequestHasTheNewConfig(t *testing.T) {
	m := inService(t, "")
	m.boot(fine)
	release := m.test.Block()
	id := m.ask(request.Diag{})
	m.awaitLoad()
	m.reloads(h100Config+noMetrics+aCluster+"health: {thresholds: {gpu: {diagReplays: 77}}}\n", "is applied")
	m.awaitOnNode(m.Report().Versions.Config, isCordoned)
	if m.Report().Cordon != lifecycle.Diag || m.test.Active() != 1 {
		t.Errorf("the diag has lost its node: %+v", m.Report())
	}
	release()
	m.answers(id, "done", "passed")
	m.stands("ok", "")

	m.answers(m.ask(request.Diag{}), "done")
	if got := m.test.Runs()[1].Thresholds.DiagReplays; got != 77 {
		t.Errorf("the next diag has the threshold %d", got)
	}
	m.reloads(h100Config+noMetrics+aCluster+"health: {checks: {gpu.diag: off}}\n", "is applied")
	m.stands("skipped CheckOff", "")
	m.answers(m.ask(request.Diag{}), "refused", "CheckOff")
}

func TestAReloadDropsNoUpgrade(t *testing.T) {
	r := healthyH100(t)
	r.start()
	r.see(fine)
	r.node.Must(upgrade.RequestFile.Save(r.Machine, upgrade.Request{To: "1.34.3"}))
	r.reloads(h100Config+noMetrics+aCluster, "error: ", "an upgrade to 1.34.3 has not ended")
}

// startAndAwaitFirstLook returns once the daemon has judged its file, so that the test's edits meet no look but its own.
// duringSave takes the place of the wait for a save to end.
func (r *running) startAndAwaitFirstLook(duringSave func()) {
	r.start()
	r.await("the first look at the config", func() bool { return !r.Report().ConfigModified.IsZero() })
	r.reloader.mu.Lock()
	defer r.reloader.mu.Unlock()
	r.reloader.awaitSave = func() bool {
		duringSave()
		return true
	}
}

func TestAConfigThatIsBeingSavedGivesNoWarning(t *testing.T) {
	const whole = h100Config + noMetrics
	for name, beginSave := range map[string]func(path string) error{
		"removed":      os.Remove,
		"emptied":      func(path string) error { return os.Truncate(path, 0) },
		"half written": func(path string) error { return os.Truncate(path, int64(len(whole)/2)) },
	} {
		t.Run(name, func(t *testing.T) {
			r := healthyH100(t)
			saved := time.Unix(1000, 0)
			r.startAndAwaitFirstLook(func() {
				r.node.WriteFile(config.DefaultPath, whole)
				r.node.Must(os.Chtimes(r.ConfigPath, saved, saved))
			})
			r.node.Must(beginSave(r.ConfigPath))
			r.reloader.lookForEdit()
			if got := r.Report().Find(report.AppliedCheck); got.Name != "" || !r.Report().ConfigModified.Equal(saved) {
				t.Errorf("the report has %+v, as of %v", got, r.Report().ConfigModified)
			}
		})
	}
}

func TestAnEditIsNoticedUnlessItChangesNoValue(t *testing.T) {
	r := healthyH100(t)
	r.startAndAwaitFirstLook(func() {})
	for i, c := range []struct{ text, want string }{
		{"# a comment\n" + noMetrics + h100Config, ""},
		{h100Config + noMetrics + neverCordon, "warning ConfigNotApplied"},
		{h100Config + noMetrics + "helth: {}\n", "warning ConfigRefused"},
		{h100Config + noMetrics, "ok"},
	} {
		r.node.WriteFile(config.DefaultPath, c.text)
		at := time.Unix(int64(1000+i), 0)
		r.node.Must(os.Chtimes(r.ConfigPath, at, at))
		r.reloader.lookForEdit()
		got := r.Report().Find(report.AppliedCheck)
		if strings.TrimSpace(string(got.State)+" "+got.Reason) != c.want || !r.Report().ConfigModified.Equal(at) {
			t.Errorf("%q gives %+v, as of %v", c.text, got, r.Report().ConfigModified)
		}
	}
}

func TestAReloadReachesTheRealChecks(t *testing.T) {
	daemonWithMetadata(t, "{}") // for its metadata service
	text := noMetrics + aCluster + "steps:\n"
	for _, name := range bootstrap.Names() {
		text += "  " + name + ": off\n"
	}
	text += "health:\n  checks:\n"
	for _, name := range probes.Names(probes.Settings{}) {
		text += "    " + name + ": off\n"
	}
	n := fakenode.Drained(t)
	n.Uncordon()
	n.WriteFile(config.DefaultPath, "storage: {lvel: raid0}\n")
	r := newRunning(t, n)
	r.start()
	r.awaitOnNode(`"okenode.io/phase": "Blocked"`)
	r.reloads("storage: {lvl: raid0}\n", "error: ", "storage.lvl")
	r.reload(text) // a daemon without a config takes it at once
	r.awaitOnNode(isReady)

	for _, c := range []struct {
		site   string
		want   result.State
		cordon string
	}{
		{"  site: [{name: fans, command: ['false']}]\n", result.Failed, lifecycle.Fault},
		{"  site: [{name: fans, command: ['true']}]\n", result.OK, ""},
		{"  site: [{name: fans, command: ['false']}]\n", result.Failed, lifecycle.Fault},
		{"", "", ""},
	} {
		r.reloads(text+c.site, "is applied")
		r.await("site.fans "+string(c.want), func() bool {
			return r.Report().Find("site.fans").State == c.want && r.Report().Cordon == c.cordon
		})
	}
}
