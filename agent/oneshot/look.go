// Package oneshot runs the checks or plans the steps once, for a command or a bundle.
package oneshot

import (
	"context"
	"slices"
	"sync"

	"okenode/agent/config"
	"okenode/agent/report"
	"okenode/bootstrap/step"
	"okenode/probes"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// Instance is the machine's metadata, which for a bundle is what the service said then.
func Instance(ctx context.Context, h *host.Host) (instance.Instance, error) {
	return host.Look(h, "instance", func(h *host.Host) (instance.Instance, error) { return instance.Fetch(ctx, h) })
}

// Check runs every check once.
func Check(ctx context.Context, h *host.Host, cfg *config.Config, inst instance.Instance) report.Report {
	checks, r := probes.New(h, cfg.Shape(), inst, cfg.Checks, nil), report.New(nil, nil)
	for _, o := range checks.Once(ctx) {
		r.TakeDevices(o.Group, o.Devices)
	}
	r.Checks, r.Instance, r.Shape, r.HostSerial = checks.Results(), inst.ID, cfg.Instance.Shape, instance.HostSerial(h)
	return r
}

// Plan plans every step, and changes nothing.
func Plan(ctx context.Context, h *host.Host, cfg *config.Config, inst instance.Instance) report.Report {
	if h.Replayed() {
		return replayPlan(ctx, h, cfg, inst)
	}
	return report.New(Runner(h, cfg, inst).Pass(ctx), nil)
}

// replayPlan has the steps take turns, to tell which of them asks what the bundle does not hold.
func replayPlan(ctx context.Context, h *host.Host, cfg *config.Config, inst instance.Instance) report.Report {
	var runner *step.Runner
	shared := h.Unanswered(func() { runner = Runner(h, cfg, inst) })
	var turn sync.Mutex
	inTurn := func(do func()) []string {
		turn.Lock()
		defer turn.Unlock()
		return h.Unanswered(do)
	}
	steps := runner.Graph.Steps()
	unanswered := make([][]string, len(steps))
	for i, s := range steps {
		steps[i].Planner = step.PlanFunc(func(ctx context.Context, h *host.Host) (plan step.Plan, err error) {
			unanswered[i] = slices.Concat(shared, inTurn(func() { plan, err = s.Plan(ctx, h) }))
			return plan, err
		})
	}
	runner.Graph = step.MustGraph(steps...)
	workload := runner.Workload
	runner.Workload = func(ctx context.Context) (running string) {
		if len(inTurn(func() { running = workload(ctx) })) > 0 {
			return "the bundle does not tell whether work runs"
		}
		return running
	}
	results := runner.Pass(ctx)
	for i, res := range results {
		results[i].Finding = res.Without(unanswered[i], result.ReasonCannotPlan)
	}
	return report.New(results, nil)
}
