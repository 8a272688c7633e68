// Package agent is the daemon: it runs the steps and the checks, and keeps the report.
package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"okenode/agent/journal"
	"okenode/agent/kube"
	"okenode/agent/lifecycle"
	"okenode/agent/oneshot"
	"okenode/agent/report"
	"okenode/agent/service"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes"
	"okenode/probes/cluster"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	configCheck = "config.valid"

	firstRetry = 2 * time.Second
	maxRetry   = time.Minute
	// driftInterval is how often steps that are done look again.
	driftInterval = 10 * time.Minute
)

// Daemon is `okenode run`.
type Daemon struct {
	Machine    *step.Machine
	ConfigPath string
	Version    string
	Log        *zap.Logger

	board *board
	// replan has the steps look now.
	replan chan struct{}
}

// Run returns when ctx ends. It reports ready to systemd before any step runs, so that nothing
// that a step waits for can be waiting for it.
func (d *Daemon) Run(ctx context.Context) error {
	h := d.Machine.Host
	lock, err := claim(h)
	if err != nil {
		return err
	}
	defer lock.Close()
	console := func(string) {}
	if journal.UnderSystemd() {
		console = systemConsole()
	}
	d.Log.Info("okenode " + d.Version + " starts")
	if err := h.ResistOOMKiller(); err != nil {
		d.Log.Info("the OOM killer may take the daemon early: " + err.Error())
	}
	d.board, d.replan = newBoard(h, d.Log, console), make(chan struct{}, 1)
	d.board.keepDamaged()
	kube.Quiet()
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady) // there may be no systemd

	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { d.feedWatchdog(ctx) })
	crashes := d.noteStart()
	defer d.noteOrderlyEnd(ctx)
	cfg, inst, ok := d.configure(ctx)
	if !ok {
		return nil
	}
	keeper := newKeeper(d.Machine, d.Log)
	runner, checks := oneshot.Runner(h, cfg, inst), probes.New(h, cfg.Shape(), inst, cfg.Checks, keeper.keep)
	d.board.update(func(r *report.Report) {
		r.DisplayName = inst.DisplayName
		r.Instance, r.Shape, r.GPUs, r.RetryAt = inst.ID, cfg.Instance.Shape, gpu.Remembered(h), time.Time{}
		r.Checks = append([]result.Result{{Name: report.NodeCheck, Finding: result.Unseen}}, checks.Results()...)
		for _, name := range runner.Names() {
			r.Steps = append(r.Steps, result.Result{Name: name, Finding: result.Unseen})
		}
	})
	if crashes >= crashLoop {
		d.board.setCheck(crashLooping(crashes))
		wg.Go(func() { d.outlastCrashLoop(ctx) })
	}
	reporter := d.reporter(cfg.Kubelet(h))
	reporter.PausedByHand = func() bool { return gpu.PausedByHand(h) != nil }
	reporter.KeepSpare = d.keepSpare
	reporter.Cluster, reporter.Name, reporter.Instance = cfg.Cluster, cfg.Node.Name, inst.ID
	reporter.Policy, reporter.WeJoined = cfg.Checks.Health.Cordon, func() bool { return oke.Ours(h) }
	reporter.Upgrading = func() bool { return h.Exists(upgrade.RequestFile.Path) }
	// kubelet listens by the time its Node exists, and the join's cordon should not wait for the next round.
	recheckKubelet := sync.OnceFunc(func() { checks.Recheck("runtime") })
	reporter.Observe = func(f result.Finding, node string, cordon lifecycle.Status) {
		if d.board.observeNode(f, node, cordon); node != "" {
			recheckKubelet()
		}
	}
	gpus := d.followGPUs(cfg, reporter, checks)
	wg.Go(func() { d.report(ctx, ctx, reporter) })
	wg.Go(func() { keeper.run(ctx) })
	wg.Go(func() { d.export(ctx, cfg.Metrics) })
	wg.Go(func() { checks.Run(ctx, gpus.see) })
	wg.Go(func() {
		if err := awaitRechecks(ctx, h, func() { checks.Recheck() }); ctx.Err() == nil {
			d.Log.Warn("`okenode ack` and `okenode pause` will take up to a minute to show: " + err.Error())
		}
	})
	runner.Systemd = d.Machine.Systemd
	runner.Progress = func(res result.Result) {
		if ctx.Err() != nil {
			return // a step that we interrupt has not failed
		}
		before := d.board.snapshot().Find(res.Name)
		d.board.setStep(res)
		if res.State.Passes() && !before.State.Passes() && before.Reason != result.Unseen.Reason {
			checks.Recheck("disk", "runtime")
		}
		if before.State == result.Running && (res.Name == "mig" || res.Name == "cdi") {
			checks.Recheck("gpu")
		}
	}
	d.runSteps(ctx, runner)
	return nil
}

// claim makes this the machine's one daemon.
func claim(h *host.Host) (*os.File, error) {
	var lock *os.File
	err := os.MkdirAll(h.Path(host.RunDir), 0o755)
	if err == nil {
		lock, err = os.OpenFile(h.Path(host.RunDir+"/daemon.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	}
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w; run okenode as root", err)
	} else if err != nil {
		return nil, fmt.Errorf("%w; the daemon must be able to write to %s", err, host.RunDir)
	}
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, errors.Join(errors.New("the daemon already runs; see `okenode status`"), lock.Close())
	}
	return lock, service.MakeGPULocks(h)
}

func (d *Daemon) reporter(kubelet cluster.Kubelet) *kube.Reporter {
	return &kube.Reporter{Kubelet: kubelet, Version: d.Version, Report: d.board.snapshot, Events: d.board.events, Changed: d.board.changed, Observe: d.board.observeNode}
}

// report runs the reporter until its turn is over, and takes leave of the Node if the daemon's is too.
func (d *Daemon) report(ctx, turn context.Context, reporter *kube.Reporter) {
	if reporter.Run(turn); ctx.Err() == nil {
		return
	}
	if err := reporter.Farewell(); err != nil {
		d.Log.Info("the Node keeps its last conditions, as it cannot be told that okenode stops: " + err.Error())
	}
}

func (d *Daemon) runSteps(ctx context.Context, runner *step.Runner) {
	delay, done := firstRetry, 0
	for {
		results := runner.Pass(ctx)
		holds := lifecycle.HoldsOf(results, d.board.snapshot().Checks).Of(lifecycle.StepUnfinished)
		passed := len(slices.DeleteFunc(results, func(res result.Result) bool {
			hasWorkLeft := slices.ContainsFunc(holds, func(h lifecycle.Hold) bool { return h.Owner == res.Name })
			return !res.State.Passes() || res.Is(step.ReasonChangeFailed) || hasWorkLeft
		}))
		if passed != done {
			delay, done = firstRetry, passed
		}
		if passed == len(runner.Names()) {
			d.sleep(ctx, wait.Jitter(driftInterval/2, 1))
		} else {
			d.retryIn(ctx, delay)
		}
		if delay = min(2*delay, maxRetry); ctx.Err() != nil {
			return
		}
	}
}

// retryIn waits between half of limit and all of it, and shows until when.
func (d *Daemon) retryIn(ctx context.Context, limit time.Duration) bool {
	delay := wait.Jitter(limit/2, 1)
	d.board.update(func(r *report.Report) { r.RetryAt = time.Now().Add(delay).UTC().Truncate(time.Second) })
	return d.sleep(ctx, delay)
}

func (d *Daemon) sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-d.replan:
	case <-time.After(delay):
	}
	return ctx.Err() == nil
}
