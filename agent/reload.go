package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync"
	"time"

	"okenode/agent/config"
	"okenode/agent/oneshot"
	"okenode/agent/request"
	"okenode/agent/service"
	"okenode/bootstrap/upgrade"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

const (
	// editPoll is how often the config's time of modification is read. `okenode status` reads it too.
	editPoll = time.Minute
	// saveTime is how long a program that saves the config may leave it missing, empty or half written.
	saveTime = time.Second
	// firstConfigWait is how long a reload waits for a daemon that has no config yet.
	firstConfigWait = 20 * time.Second
)

// reloader gives the running daemon another config. Nothing starts over: the report stands, the checks keep what they
// have seen, and a diag or request that is running ends under the config that it began with. So does a step, unless it
// comes to a destructive change.
type reloader struct {
	*Daemon
	loop *loop
	// ctx is the daemon's, which its workers run under.
	ctx context.Context
	// started is closed once the first config is in effect.
	started chan struct{}

	// mu lets one reload or upgrade run at a time, and guards the rest.
	mu       sync.Mutex
	requests *request.Server
	asked    asked
	// These start anew when their own settings change.
	reporting, migLabels, listener, textfile worker
	// modified is the file's time when it was last judged.
	modified time.Time
	// awaitSave lets a save that is under way end. It returns false if the daemon ends first.
	awaitSave func() bool
}

func newReloader(ctx context.Context, d *Daemon, l *loop) *reloader {
	awaitSave := func() bool { return host.Sleep(ctx, saveTime) }
	return &reloader{Daemon: d, loop: l, ctx: ctx, started: make(chan struct{}), awaitSave: awaitSave}
}

// worker is a goroutine that runs for as long as its settings stay the same.
type worker struct {
	settings any
	// stop returns once the goroutine has. It is nil while there is none.
	stop func()
}

func (w *worker) end() {
	if w.stop != nil {
		w.stop()
		w.stop = nil
	}
}

func (w *worker) endUnless(settings any) {
	if !reflect.DeepEqual(w.settings, settings) {
		w.end()
	}
	w.settings = settings
}

func (w *worker) ensure(ctx context.Context, run func(context.Context)) {
	if w.stop != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	w.stop = func() {
		cancel()
		running.Wait()
	}
}

// start starts the workers that depend on the config. run must follow.
func (r *reloader) start(work Work, gpus gpuSetup) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.switchWorkers(work, gpus)
	close(r.started)
}

// run watches the file for edits. It returns when the daemon ends, and those workers with it.
func (r *reloader) run() {
	for running := true; running; running = host.Sleep(r.ctx, editPoll) {
		r.lookForEdit()
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range []*worker{&r.reporting, &r.migLabels, &r.listener, &r.textfile} {
		w.end()
	}
}

func (r *reloader) switchWorkers(work Work, gpus gpuSetup) {
	l, metrics := r.loop, work.Config.Metrics
	r.reporting.endUnless(r.newReporter(l, work, gpus))
	r.migLabels.endUnless([]any{gpus.resource, gpus.operatorOwnsMIG})
	r.listener.endUnless(metrics.Listen)
	r.textfile.endUnless(metrics.Textfile)

	send(r.ctx, l.inbox.configs, newConfig{
		Config: work.Config, gpus: gpus, noUpgrade: whyNoUpgrade(r.Machine.Host, work.Config),
	})
	if !send(r.ctx, l.inbox.pings, struct{}{}) { // a Reporter must start from a report that lists the work
		return
	}

	r.reporting.ensure(r.ctx, func(ctx context.Context) {
		r.reporter = r.newReporter(l, work, gpus)
		r.reporter.Run(ctx)
	})
	r.migLabels.ensure(r.ctx, func(ctx context.Context) { r.followMIGLabels(ctx, l, work, gpus) })
	r.listener.ensure(r.ctx, func(ctx context.Context) { r.serveMetrics(ctx, metrics) })
	r.textfile.ensure(r.ctx, func(ctx context.Context) { r.writeTextfile(ctx, metrics, l.out.textfile) })
}

// listen comes before the daemon is called started, so that a reload can follow at once. The function that it
// returns answers `okenode reload` until the daemon ends.
func (r *reloader) listen() (serve func()) {
	if r.ConfigPath == "" {
		return func() {}
	}
	listener, err := service.ListenForReloads(r.Machine.Host)
	if err != nil {
		r.Log.Warn("`systemctl reload okenode` will not work, so restart okenode after an edit: " + err.Error())
		return func() {}
	}
	return func() { service.ServeReloads(r.ctx, listener, r.reload) }
}

// reload says what it has done. With an error, the daemon goes on as it was.
func (r *reloader) reload(ctx context.Context) (string, error) {
	if err := r.awaitFirstConfig(ctx); err != nil {
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	changed, err := r.applyFile(ctx, config.ForReload)
	switch {
	case err != nil:
		return "", fmt.Errorf("%w\nThe config is refused, and the daemon keeps the one that it has", err)
	case !changed:
		return "The daemon runs with this config already.", nil
	}
	return "The config is applied.", nil
}

func (r *reloader) awaitFirstConfig(ctx context.Context) error {
	select {
	case <-r.started:
		return nil
	default:
	}
	if _, err := r.readFile(ctx); err != nil {
		return err
	}
	signal(r.loop.out.replan) // which ends the wait before the next try
	select {
	case <-r.started:
		return nil
	case <-time.After(firstConfigWait):
	case <-ctx.Done():
	}
	return errors.New("the daemon cannot use the config yet, and keeps trying: " + r.Report().Find(configCheck).Message)
}

// applyFile reports whether the file differed from the config in effect. The caller holds mu.
func (r *reloader) applyFile(ctx context.Context, purpose config.Purpose) (changed bool, err error) {
	modified := r.modifiedAt() // before it is read, so that no edit is missed
	work := *r.work.Load()
	cfg, err := r.resolve(ctx, purpose)
	if err == nil {
		err = keepsUpgrade(r.Machine.Host, cfg)
	}
	if err != nil {
		r.publishFile(modified, refusedConfig(err))
		return false, err
	}
	changed = !cfg.WrittenLike(work.Config)
	if changed {
		r.storeCluster(cfg)
		work.Config = cfg
		r.apply(work)
		r.Log.Info("the config is reloaded; its digest is " + cfg.Digest())
	}
	r.publishFile(modified, configInEffect)
	return changed, nil
}

// apply hands the config to all that uses it.
func (r *reloader) apply(work Work) {
	if work.Reconfigure != nil {
		work.Steps.Retire()
		work.Steps = work.Reconfigure(work.Config)
	}
	r.work.Store(&work)
	gpus := findGPUs(r.Machine.Host, work.Config)
	diagOptions := oneshot.DiagRunner(r.Machine, work.Config).Options
	r.diag.scheduler.Reconfigure(r.diagSettings(work.Config, gpus), diagOptions)
	r.asked.Work = work
	r.requests.SetVerbs(r.asked.verbs()...)
	r.switchWorkers(work, gpus)
	signal(r.loop.out.replan)
}

// keepsUpgrade refuses a config under which the steps would drop an upgrade, perhaps between install and restart.
func keepsUpgrade(h *host.Host, cfg *config.Config) error {
	to, version := upgrade.Pending(h), cfg.Cluster.KubernetesVersion
	if to == "" || to == version {
		return nil
	}
	return fmt.Errorf("cluster.kubernetesVersion is %s, and an upgrade to %s has not ended; "+
		"write %s, or change the version with `okenode upgrade`", version, to, to)
}

// resolve uses the metadata that the daemon started with.
func (r *reloader) resolve(ctx context.Context, purpose config.Purpose, flags ...config.Flag) (*config.Config, error) {
	metadata := func() instance.Instance { return r.work.Load().Instance }
	sources := config.Sources{File: r.ConfigPath, Host: r.Machine.Host, Metadata: metadata, Flags: flags}
	return config.Resolve(ctx, sources, purpose)
}

func (r *reloader) readFile(ctx context.Context) (*config.Config, error) {
	return config.Resolve(ctx, config.Sources{File: r.ConfigPath, Host: r.Machine.Host}, config.AsWritten)
}

// modifiedAt is the Unix epoch for a file that is missing.
func (r *reloader) modifiedAt() time.Time {
	info, err := os.Stat(r.ConfigPath)
	if err != nil {
		return time.Unix(0, 0).UTC()
	}
	return info.ModTime().UTC()
}

func (r *reloader) lookForEdit() {
	r.mu.Lock()
	defer r.mu.Unlock()
	modified := r.modifiedAt() // before it is read, so that no edit is missed
	if r.ConfigPath == "" || modified.Equal(r.modified) {
		return
	}
	finding := r.judgeFile(r.ctx)
	if finding.State != result.OK {
		// A warning about a half-saved file might never end: the rest of the save can leave the file's time as it is.
		if !r.awaitSave() {
			return
		}
		modified = r.modifiedAt()
		finding = r.judgeFile(r.ctx)
	}
	r.publishFile(modified, finding)
}

var configInEffect = result.OK.Say("the daemon runs with the config as it is written")

// judgeFile gives config.applied. An edit of the comments or the layout is none.
func (r *reloader) judgeFile(ctx context.Context) result.Finding {
	written, err := r.readFile(ctx)
	switch {
	case err != nil:
		return refusedConfig(err)
	case !written.WrittenLike(r.work.Load().Config):
		return EditNotApplied()
	}
	return configInEffect
}

// EditNotApplied is config.applied for a file that differs from the config in effect.
func EditNotApplied() result.Finding {
	return result.Warning.Because(ReasonConfigNotApplied, "the config has been edited since the daemon read it")
}

func refusedConfig(err error) result.Finding {
	mistakes := strings.ReplaceAll(err.Error(), "\n", " | ")
	return result.Warning.Because(ReasonConfigRefused, "the daemon keeps its earlier config: %s", mistakes).Redacted()
}

func (r *reloader) publishFile(modified time.Time, finding result.Finding) {
	r.modified = modified
	news := configFile{finding: finding}
	if r.ConfigPath == r.Machine.Path(config.DefaultPath) { // which is the one that `okenode status` looks at
		news.modified = modified
	}
	send(r.ctx, r.loop.inbox.configFiles, news)

	// So that `okenode status` has it as soon as the reload returns.
	ctx, cancel := context.WithTimeout(r.ctx, recordWait)
	defer cancel()
	send(ctx, r.loop.inbox.pings, struct{}{})
	r.loop.out.flushStatus.request(ctx)
}
