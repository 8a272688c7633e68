// Package oneshot runs the checks or plans the steps once, for a command or a bundle.
package oneshot

import (
	"context"
	"slices"

	"okenode/agent/config"
	"okenode/agent/report"
	"okenode/bootstrap/step"
	"okenode/probes"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

var metadataQuery = host.Query[instance.Instance]{ID: "instance.metadata"}

// Instance returns the machine's metadata.
func Instance(ctx context.Context, h *host.Host) (instance.Instance, error) {
	return metadataQuery.Get(h, "", func(h *host.Host) (instance.Instance, error) { return instance.Fetch(ctx, h) })
}

// Check runs every check once.
func Check(ctx context.Context, h *host.Host, cfg *config.Config, inst instance.Instance) report.Report {
	checks := probes.New(h, cfg.Shape(), inst, cfg.Checks, nil)
	r := report.New(nil, nil)
	for _, o := range checks.Once(ctx) {
		r.TakeDevices(o.Group, o.Devices)
	}
	r.Checks = checks.Results()
	r.Instance = inst.ID
	r.Shape = cfg.Instance.Shape
	r.HostSerial = instance.HostSerial(h)
	return r
}

// Plan plans every step, and changes nothing. A step that needs what the host cannot answer is unknown.
func Plan(ctx context.Context, h *host.Host, cfg *config.Config, inst instance.Instance) report.Report {
	var runner *step.Runner
	sharedGaps := h.Track(func() { runner = Runner(h, cfg, inst) })

	steps := runner.Graph.Steps()
	gaps := make([]host.Gaps, len(steps))
	for i, s := range steps {
		steps[i].Planner = step.PlanFunc(func(ctx context.Context, h *host.Host) (plan step.Plan, err error) {
			gaps[i] = slices.Concat(sharedGaps, h.Track(func() { plan, err = s.Plan(ctx, h) }))
			return plan, err
		})
	}
	runner.Graph = step.MustGraph(steps...)

	workload := runner.Workload
	runner.Workload = func(ctx context.Context) (running string) {
		if len(h.Track(func() { running = workload(ctx) })) > 0 {
			return "it is not known whether workloads are running"
		}
		return running
	}

	results := runner.Pass(ctx)
	for i, res := range results {
		results[i].Finding = gaps[i].Qualify(res.Finding, result.ReasonCannotPlan)
	}
	return report.New(results, nil)
}
