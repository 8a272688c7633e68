package agent

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"okenode/agent/config"
	"okenode/agent/report"
	"okenode/bootstrap"
	"okenode/bootstrap/step"
	"okenode/probes"
	"okenode/probes/gpu/layout"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/fakenode"
	"okenode/test/standin/work"
)

const (
	h100Config = "instance: {shape: BM.GPU.H100.8}\n"
	noMetrics  = "metrics: {listen: off, textfile: off}\n"
)

func configOf(t *testing.T, h *fakehost.Host, text string) *config.Config {
	h.WriteFile(config.DefaultPath, text)
	cfg, err := config.Resolve(t.Context(), config.Sources{File: h.Path(config.DefaultPath), Host: h.Host}, config.WithoutCluster)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// running is the real daemon, on a stand-in machine with a Node in a real cluster.
type running struct {
	*Daemon
	t      *testing.T
	node   *fakenode.Node
	checks *work.Checks
	passes atomic.Int32
	stop   func()
}

func newRunning(t *testing.T, n *fakenode.Node) *running {
	machine := &step.Machine{Host: n.Host.Host, Systemd: n.Host}
	d := &Daemon{Machine: machine, ConfigPath: n.Path(config.DefaultPath), Version: "1.0.0", Log: zap.NewNop()}
	return &running{Daemon: d, t: t, node: n}
}

// healthyH100 is a node in service, with stand-ins for its checks and steps. Its daemon has not started.
func healthyH100(t *testing.T) *running {
	n := fakenode.Drained(t)
	n.Uncordon()
	r := newRunning(t, n)
	r.standIn()
	return r
}

func (r *running) standIn() {
	cfg := configOf(r.t, r.node.Host, h100Config+noMetrics)
	r.checks = work.NewChecks("gpu.count")
	steps := work.NewSteps(result.Result{Name: "mig", Finding: fine}, result.Result{Name: "join", Finding: fine})
	steps.Work = func(context.Context) { r.passes.Add(1) }
	r.Prepare = func(_ context.Context, sinks Sinks) (Work, result.Finding) {
		steps.Progress = sinks.Progress
		return Work{Config: cfg, Checks: r.checks, Steps: steps}, fine
	}
}

func (r *running) start() {
	ctx, cancel := context.WithCancel(r.t.Context())
	var ended sync.WaitGroup
	ended.Go(func() { r.node.Must(r.Run(ctx)) })
	r.stop = func() {
		cancel()
		ended.Wait()
	}
	r.t.Cleanup(r.stop)
}

func (r *running) see(f result.Finding) { r.checks.Set(r.t.Context(), "gpu.count", f) }

func (r *running) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("never saw %s; the report is %+v", what, r.Report())
		}
	}
}

// awaitIn returns what `kubectl get` prints, once that has every text.
func (r *running) awaitIn(object string, texts ...string) (seen string) {
	r.t.Helper()
	r.await(fmt.Sprintf("%q in %s", texts, object), func() bool {
		seen, _ = fakenode.API.Kubectl(r.t.Context(), append([]string{"get", "-o", "json"}, strings.Fields(object)...)...)
		for _, text := range texts {
			if !strings.Contains(seen, text) {
				return false
			}
		}
		return true
	})
	return seen
}

func (r *running) awaitOnNode(texts ...string) string {
	r.t.Helper()
	return r.awaitIn("node "+r.node.Name, texts...)
}

func (r *running) awaitEvents(reasons ...string) {
	r.t.Helper()
	r.awaitIn("events --field-selector=involvedObject.name="+r.node.Name, reasons...)
}

const (
	isCordoned = `"unschedulable": true`
	isReady    = `"okenode.io/phase": "Ready"`
	isReported = `"okenode.io/version"`
)

func TestAFaultReachesTheNodeAndTheStatusAndEndsOnBoth(t *testing.T) {
	r := healthyH100(t)
	r.start()
	r.see(fine)
	r.awaitOnNode(isReady, isReported)
	if !r.checks.WasRechecked("runtime") {
		t.Error("kubelet is not checked again when its Node appears")
	}

	r.see(lost)
	r.awaitOnNode(isCordoned, `"okenode.io/phase": "Unhealthy"`, `"reason": "GPULost"`)
	r.await("the fault in the status", func() bool {
		status := report.StatusFile.LoadOrZero(r.Machine.Host)
		return status.Cordon == "fault" && status.Find("gpu.count").Reason == "GPULost"
	})

	r.see(fine)
	if seen := r.awaitOnNode(isReady); strings.Contains(seen, isCordoned) {
		t.Errorf("the Node is Ready and cordoned: %s", seen)
	}
	r.awaitEvents("GPULost", "Cordoned", "Recovered", "CordonLifted")

	r.stop()
	r.Shutdown()
	r.awaitOnNode(`"okenode.io/phase": "Stopped"`, `"reason": "DaemonStopped"`)
}

func TestAFaultThatARebootHasCuredGetsItsEvent(t *testing.T) {
	r := healthyH100(t)
	r.start()
	r.see(lost)
	r.stop()
	r.node.Remove(host.RunDir)
	r.standIn()
	r.start()
	r.see(fine)
	r.awaitEvents("Recovered")
}

func TestAJournalThatHangsHoldsUpNoFault(t *testing.T) {
	r := healthyH100(t)
	released := make(chan struct{})
	hang := func(entry zapcore.Entry) error {
		if strings.HasPrefix(entry.Message, "phase ") {
			<-released
		}
		return nil
	}
	core := zapcore.NewCore(zapcore.NewJSONEncoder(zapcore.EncoderConfig{}), zapcore.AddSync(io.Discard), zap.InfoLevel)
	r.Log = zap.New(core, zap.Hooks(hang))
	r.start()
	defer close(released)
	r.see(fine)
	r.awaitOnNode(isReady, isReported)
	r.see(lost)
	r.awaitOnNode(isCordoned, `"reason": "GPULost"`)
}

func TestABadConfigIsReportedOnTheNodeAndCordonsNothingOnceItIsFixed(t *testing.T) {
	daemonWithMetadata(t, "{}") // for its metadata service
	n := fakenode.Drained(t)
	n.Uncordon()
	n.WriteFile(config.DefaultPath, "storage: {lvel: raid0}\n")
	r := newRunning(t, n)
	r.start()
	r.awaitOnNode(`"okenode.io/phase": "Blocked"`, "storage.lvel")

	text := noMetrics + "steps:\n"
	for _, name := range bootstrap.Names() {
		text += "  " + name + ": off\n"
	}
	text += "health:\n  checks:\n"
	for _, name := range probes.Names(probes.Settings{}) {
		text += "    " + name + ": off\n"
	}
	n.WriteFile(config.DefaultPath, text)
	if seen := r.awaitOnNode(isReady, "StepOff", "CheckOff"); strings.Contains(seen, isCordoned) {
		t.Errorf("the Node is cordoned: %s", seen)
	}
}

func TestTheStepsBeginBeforeAnyCheckHasEnded(t *testing.T) {
	r := healthyH100(t)
	r.start()
	r.await("a pass of the steps", func() bool { return r.passes.Load() > 0 })
	if phase := r.Report().Phase; phase != report.Starting {
		t.Errorf("the phase is %s, although no check has run", phase)
	}
}

func TestANewMIGLabelStartsAPassOfTheSteps(t *testing.T) {
	r := healthyH100(t)
	r.start()
	r.see(fine)
	r.awaitOnNode(isReady, isReported)
	before := r.passes.Load()
	r.node.Kubectl("label", "node", r.node.Name, layout.ConfigLabel+"=all-1g.10gb")
	r.await("the layout on disk, and a pass", func() bool {
		return strings.Contains(r.node.Text(host.StateDir+"/mig.json"), "all-1g.10gb") && r.passes.Load() > before
	})
}

func TestAMissingTaintOnlyWarnsAndItsRemedyRestoresIt(t *testing.T) {
	r := healthyH100(t)
	r.start()
	r.see(fine)
	seen := r.awaitOnNode(isReady, "TaintMissing")
	for _, harm := range []string{isCordoned, "PassesWithWarning", `"status": "False"`} {
		if strings.Contains(seen, harm) {
			t.Errorf("the Node has %s: %s", harm, seen)
		}
	}
	command := strings.Split(r.Report().Find(taintCheck).Remedy, "`")[1]
	if want := "kubectl taint node " + r.node.Name + " nvidia.com/gpu=present:NoSchedule"; command != want {
		t.Fatalf("the remedy is %q, want %q", command, want)
	}
	r.node.Kubectl(strings.Fields(command)[1:]...)
	r.await("the taint", func() bool { return r.Report().Find(taintCheck).State == result.OK })
}

func TestAChangeIsInTheJournalAndTheStatusBeforeItStarts(t *testing.T) {
	h := fakehost.New(t, nil)
	cfg := configOf(t, h, noMetrics)
	core, logs := observer.New(zap.InfoLevel)
	ctx, stop := context.WithCancel(t.Context())
	steps := work.NewSteps(result.Result{Name: "storage", Finding: fine})
	steps.Work = func(context.Context) {
		defer stop()
		for i := range 20 {
			change := fmt.Sprintf("wipe disk %02d", i)
			steps.Set("storage", result.Running.Say("%s", change))
			status := report.StatusFile.LoadOrZero(h.Host).Find("storage").Message
			if status != change || logs.FilterMessageSnippet(change).Len() != 1 {
				t.Errorf("at the start of %q the status has %q, and the journal %d lines", change, status, logs.Len())
			}
		}
	}
	d := &Daemon{Machine: &step.Machine{Host: h.Host, Systemd: h}, Log: zap.New(core)}
	d.Prepare = func(_ context.Context, sinks Sinks) (Work, result.Finding) {
		steps.Progress = sinks.Progress
		return Work{Config: cfg, Checks: work.NewChecks(), Steps: steps}, fine
	}
	if err := d.Run(ctx); err != nil {
		t.Fatal(err)
	}
}
