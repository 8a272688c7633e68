// Package agent is the daemon: it runs the steps and the checks, and keeps the report.
//
// One goroutine, the loop, owns all of the daemon's state. Everything else either sends it news, or renders
// the snapshots that it hands out:
//
//	steps ───┐                          ┌──> the Node (kube.Reporter)
//	checks ──┼──> inbox ──> loop ──> ───┼──> status.json, systemd's status line, metrics
//	the Node ┘                          └──> the journal, the console, events
//
// The loop never reads a file, writes one or waits for an output, so a full disk or an API outage cannot stall it.
package agent

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"

	"okenode/agent/fabric"
	"okenode/agent/journal"
	"okenode/agent/kube"
	"okenode/agent/report"
	"okenode/bootstrap/step"
)

// Daemon is `okenode run`.
type Daemon struct {
	Machine *step.Machine
	// ConfigPath is the file that a reload applies. Without one there is no reload.
	ConfigPath string
	Version    string
	Log        *zap.Logger
	// Prepare is called until it returns Work. If it is nil, the work comes from the file at ConfigPath.
	Prepare PrepareFunc

	// latest is the loop's last snapshot, for those that read when they please.
	latest atomic.Pointer[snapshot]
	// reporter is the last that has run, for Shutdown.
	reporter *kube.Reporter
	// work is what the config in effect has given. A reload replaces it.
	work atomic.Pointer[Work]
	// diag, turns and reloader are set before any worker starts.
	diag     diagTools
	turns    turns
	reloader *reloader
	// bundling is held while a bundle is collected and sent.
	bundling sync.Mutex
}

// Run returns when ctx ends and every output is written. It reports ready to systemd before any step runs,
// so that nothing that a step waits for can be waiting for it.
func (d *Daemon) Run(ctx context.Context) error {
	h := d.Machine.Host
	lock, err := lockMachine(h)
	if err != nil {
		return err
	}
	defer lock.Close()
	d.Log.Info("okenode " + d.Version + " starts")
	if err := h.ResistOOMKiller(); err != nil {
		d.Log.Info("the OOM killer may take the daemon early: " + err.Error())
	}
	damage := preserveDamagedFiles(h) // before anything replaces one
	crashes := d.recordStart()
	d.removeBundle()

	l := newLoop(initialState(h), &d.latest)
	l.state.announceDamage(damage)
	l.publish()
	stopLoop := d.startLoop(l, journal.UnderSystemd())
	defer stopLoop()

	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stopWorkers := context.WithCancel(ctx)
	defer stopWorkers() // or a panic here would wait for them for ever, with the watchdog still fed
	workers.Go(func() { feedWatchdog(ctx, l.inbox) })
	d.reloader = newReloader(ctx, d, l)
	workers.Go(d.reloader.listen())
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady) // there may be no systemd

	work, ok := d.awaitWork(ctx, l)
	if !ok {
		return nil
	}
	d.work.Store(&work)
	gpus := findGPUs(h, work.Config)
	d.diag, d.turns = d.newDiagTools(work, gpus), newTurns()
	d.reloader.asked = asked{Daemon: d, Work: work, fabricNotes: &fabric.Notes{}, lifetime: ctx}
	requests := d.reloader.asked.newServer(ctx, l)
	d.reloader.requests = requests
	send(ctx, l.inbox.work, newWork{
		Work: work, unrun: work.Checks.Results(), gpus: gpus, crashes: crashes,
		answers: requests.Answers(), diag: d.diag.scheduler.View(),
	})
	d.reloader.start(work, gpus) // the Reporter, the metrics and MIG's follower

	workers.Go(d.reloader.run)
	workers.Go(func() { runChecks(ctx, l, work.Checks) })
	workers.Go(func() { d.runSteps(ctx, l) })
	workers.Go(func() { d.resumePausedPods(ctx, l.out.podsPaused) })
	workers.Go(func() { d.followPods(ctx, l, work) })
	workers.Go(func() { d.scheduleDiags(ctx, l) })
	workers.Go(func() { requests.Run(ctx, l.out.requests) })
	workers.Go(func() { d.serveRechecks(ctx, work.Checks) })
	workers.Go(func() { outlastCrashLoop(ctx, l.inbox, crashes) })
	<-ctx.Done()
	return nil
}

// startLoop starts the loop and its local outputs. They outlive the workers, so that nothing they say is lost.
func (d *Daemon) startLoop(l *loop, useConsole bool) (stop func()) {
	outputsCtx, stopOutputs := context.WithCancel(context.Background())
	var outputs sync.WaitGroup
	status := &statusFile{host: d.Machine.Host, log: d.Log}
	status.write(<-l.out.status) // `okenode status` works from the moment that systemd calls the daemon started
	outputs.Go(func() { status.run(outputsCtx, l.out.status, l.out.flushStatus) })
	journalOut := journalWriter{log: d.Log, console: openConsole(outputsCtx, useConsole)}
	outputs.Go(func() { journalOut.run(outputsCtx, l.out.journal, l.out.flushJournal) })
	outputs.Go(func() { l.out.files.run(outputsCtx, d.Machine, d.Log) })

	loopCtx, stopLoop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { l.run(loopCtx) })
	return func() {
		stopLoop()
		running.Wait()
		stopOutputs()
		outputs.Wait()
	}
}

// Shutdown follows a Run that has ended in an orderly way. It sets the Node's conditions to Unknown,
// and keeps the next daemon from counting this end as a crash.
func (d *Daemon) Shutdown() {
	d.forgetStarts()
	if d.reporter == nil {
		return
	}
	if err := d.reporter.ReportShutdown(); err != nil {
		d.Log.Info("the Node keeps its last conditions, as it cannot be told that okenode stops: " + err.Error())
	}
}

// Report returns the latest. Do not change it.
func (d *Daemon) Report() report.Report {
	if latest := d.latest.Load(); latest != nil {
		return latest.report
	}
	return report.New(nil, nil)
}
