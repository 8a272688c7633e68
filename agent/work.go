package agent

import (
	"context"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"okenode/agent/config"
	"okenode/agent/fabric"
	"okenode/agent/holds"
	"okenode/agent/kube"
	"okenode/agent/oneshot"
	"okenode/agent/prove"
	"okenode/bootstrap/mig"
	"okenode/probes"
	"okenode/probes/cluster"
	"okenode/probes/gpu/proof"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/probes/state"
)

// Work is what the daemon runs on its machine.
type Work struct {
	Config   *config.Config
	Instance instance.Instance
	Checks   Checks
	Steps    Steps
	// Reconfigure gives the running Checks a reloaded config, and returns the Steps for it.
	// If it is nil, neither depends on the config.
	Reconfigure func(*config.Config) Steps
	// Bundle collects a support bundle. If it is nil, `okenode bundle` does.
	Bundle BundleFunc
	// Diag tests the GPUs. If it is nil, okenode-diag does.
	Diag prove.TestFunc
	// Fabric is for the test of the RDMA ports. If it is the zero value, the real ones are used.
	Fabric fabric.Machine
	// Reset resets the GPUs. If it is nil, nvidia-smi does.
	Reset ResetFunc
	// Pods lists the pods that have devices. If it is nil, kubelet does.
	Pods PodsFunc
}

// Checks is what the daemon needs of a probes.Suite.
type Checks interface {
	// Results lists every check, as it stands before its first run.
	Results() []result.Result
	Run(ctx context.Context, publish func(probes.Outcome))
	// Recheck must not block.
	Recheck(subjects ...string)
	// Refresh returns once a new run of the subject's checks has been published.
	Refresh(ctx context.Context, subject string)
	NoteGPUReset()
}

// Steps is what the daemon needs of a step.Runner.
type Steps interface {
	Names() []string
	Pass(ctx context.Context) []result.Result
	// Retire must not block.
	Retire()
}

// Sinks are the daemon's ends of what the checks and steps are built with.
type Sinks struct {
	// Files stores what the checks remember.
	Files state.Queue
	// Progress takes each step's result, and each change as it starts.
	Progress func(result.Result)
	// Diag says whether a step must wait for a diag. It serves once the steps run.
	Diag func() proof.Standing
}

// PrepareFunc returns the daemon's work with an ok finding, or a finding that says why there is none yet.
type PrepareFunc func(context.Context, Sinks) (Work, result.Finding)

func (d *Daemon) prepareFromConfig(ctx context.Context, sinks Sinks) (Work, result.Finding) {
	cfg, inst, finding := d.loadConfig(ctx)
	if finding.State != result.OK {
		return Work{}, finding
	}
	h := d.Machine.Host
	stepsFor := func(cfg *config.Config) Steps {
		runner := oneshot.RunnerAfterDiag(h, cfg, inst, sinks.Diag)
		runner.Systemd, runner.Progress = d.Machine.Systemd, sinks.Progress
		return runner
	}
	checks := probes.New(h, cfg.Shape(), inst, cfg.Checks, sinks.Files)
	checks.Site.Pods = ownNode{d}.Workloads
	reconfigure := func(cfg *config.Config) Steps {
		checks.Reconfigure(cfg.Shape(), cfg.Checks)
		return stepsFor(cfg)
	}
	return Work{Config: cfg, Instance: inst, Checks: checks, Steps: stepsFor(cfg), Reconfigure: reconfigure}, finding
}

// awaitWork keeps trying on a bad config, so that `status`, the console and the Node can say what is wrong.
// It returns false if ctx ends first.
func (d *Daemon) awaitWork(ctx context.Context, l *loop) (Work, bool) {
	prepare := d.Prepare
	if prepare == nil {
		prepare = d.prepareFromConfig
	}
	sinks := Sinks{
		Files:    l.out.files.enqueue,
		Progress: func(res result.Result) { reportProgress(ctx, l, res) },
		Diag:     func() proof.Standing { return d.diag.scheduler.Standing() },
	}
	var reporting sync.WaitGroup
	defer reporting.Wait()
	unconfigured, stopReporting := context.WithCancel(ctx)
	defer stopReporting()

	backoff := newRetryBackoff()
	for ctx.Err() == nil {
		work, finding := prepare(ctx, sinks)
		if finding.State == result.OK {
			return work, ctx.Err() == nil
		}
		send(ctx, l.inbox.ownChecks, result.Result{Name: configCheck, Finding: finding.Redacted()})
		if d.reporter == nil { // kubelet's kubeconfig is all that this one needs
			_ = mig.StartStoppedServices(ctx, d.Machine) // the checks report one that is not running
			kubelet := cluster.Kubelet{Host: d.Machine.Host}
			d.reporter = &kube.Reporter{Kubelet: kubelet, Version: d.Version, Link: l.link(), Log: d.Log}
			reporting.Go(func() { d.reporter.Run(unconfigured) })
		}
		awaitRetry(ctx, l, backoff.Step())
	}
	return Work{}, false
}

func (d *Daemon) newReporter(l *loop, work Work, gpus gpuSetup) *kube.Reporter {
	cfg := work.Config
	reporter := &kube.Reporter{
		Kubelet:  cfg.Kubelet(d.Machine.Host),
		Cluster:  cfg.Cluster,
		Name:     cfg.Node.Name,
		Instance: work.Instance.ID,
		Version:  d.Version,
		Policy:   cfg.Checks.Health.Cordon,
		Offered:  gpus.offered,
		Link:     l.link(),
		Log:      d.Log,
	}
	if gpus.present() {
		reporter.MIG = &holds.MIGSettings{OperatorOwns: gpus.operatorOwnsMIG}
	}
	return reporter
}

func runChecks(ctx context.Context, l *loop, checks Checks) {
	checks.Run(ctx, func(outcome probes.Outcome) { send(ctx, l.inbox.outcomes, outcome) })
}

// newRetryBackoff waits 1 to 2 s at first, and doubles that up to between half a minute and a minute.
func newRetryBackoff() wait.Backoff {
	return wait.Backoff{Duration: time.Second, Cap: 30 * time.Second, Factor: 2, Jitter: 1, Steps: math.MaxInt}
}

// awaitRetry shows in the report when the next try is due.
func awaitRetry(ctx context.Context, l *loop, delay time.Duration) {
	send(ctx, l.inbox.retryAt, time.Now().Add(delay).UTC().Truncate(time.Second))
	awaitNextPass(ctx, l, delay)
}

// awaitNextPass ends early when there is news that a step may have to act on.
func awaitNextPass(ctx context.Context, l *loop, delay time.Duration) {
	select {
	case <-ctx.Done():
	case <-l.out.replan:
	case <-time.After(delay):
	}
}
