// Package probes looks at the machine and never changes it. This file lists the checks.
package probes

import (
	"context"
	"sync"

	"okenode/probes/disk"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/rdma"
	"okenode/probes/result"
)

// Settings are the checks' parts of the config.
type Settings struct {
	GPU  gpu.Settings  `yaml:"gpu,omitempty"`
	RDMA rdma.Settings `yaml:"rdma,omitempty"`
}

// Check judges one aspect of the machine. Run is never called twice at once.
type Check struct {
	Name string
	Run  func(context.Context) result.Finding
	// Watch, if set, calls changed when an event makes the check worth running at once.
	Watch func(ctx context.Context, changed func()) error
}

// Checks returns every check.
func Checks(h *host.Host, shape instance.Shape, s Settings) []Check {
	return []Check{
		{Name: "gpu.count", Run: (&gpu.Counter{Host: h, Shape: shape, Settings: s.GPU}).Check},
		{Name: "rdma.link", Run: (&rdma.Links{Host: h, Shape: shape, Settings: s.RDMA}).Check, Watch: rdma.Watch},
		{Name: "disk.mounts", Run: func(context.Context) result.Finding { return disk.CheckMounts(h) }},
	}
}

// Result runs the check.
func (c Check) Result(ctx context.Context) result.Result {
	return result.Result{Name: c.Name, Finding: c.Run(ctx).Redacted()}
}

// RunAll runs the checks once, side by side.
func RunAll(ctx context.Context, checks []Check) []result.Result {
	results := make([]result.Result, len(checks))
	var wg sync.WaitGroup
	for i, c := range checks {
		wg.Go(func() { results[i] = c.Result(ctx) })
	}
	wg.Wait()
	return results
}
