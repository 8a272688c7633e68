// Package probes looks at the machine and never changes it. This file lists the checks.
package probes

import (
	"context"
	"sync"
	"time"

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

// deadline is far above what reading sysfs takes. Dead firmware can block such a read for good.
const deadline = 30 * time.Second

// Check judges one aspect of the machine.
type Check struct {
	Name string
	// Run is never called twice at once.
	Run      func(context.Context) result.Finding
	Deadline time.Duration
	// Watch, if set, calls changed when an event makes the check worth running at once.
	Watch func(ctx context.Context, changed func()) error

	// outstanding is where a run that has not ended will answer.
	outstanding chan result.Finding
}

// Checks returns every check.
func Checks(h *host.Host, shape instance.Shape, s Settings) []*Check {
	return []*Check{
		{Name: "gpu.count", Run: (&gpu.Counter{Host: h, Shape: shape, Settings: s.GPU}).Check, Deadline: deadline + s.GPU.Timeout},
		{Name: "rdma.link", Run: (&rdma.Links{Host: h, Shape: shape, Settings: s.RDMA}).Check, Deadline: deadline, Watch: rdma.Watch},
		{Name: "disk.mounts", Run: func(context.Context) result.Finding { return disk.CheckMounts(h) }, Deadline: deadline},
	}
}

// Result runs the check. One that hangs is unknown, and is not started again until it ends.
func (c *Check) Result(ctx context.Context) result.Result {
	if len(c.outstanding) > 0 || c.outstanding == nil { // an answer that came late is out of date
		answer := make(chan result.Finding, 1)
		c.outstanding = answer
		go func() { answer <- c.Run(ctx) }()
	}
	finding := result.Unknown.Because("CheckTimeout", "no answer within %v; a device or its driver may be hung", c.Deadline).Fix("Look at the kernel log.")
	select {
	case finding = <-c.outstanding:
		c.outstanding = nil
	case <-time.After(c.Deadline):
	case <-ctx.Done():
	}
	return result.Result{Name: c.Name, Finding: finding.Redacted()}
}

// RunAll runs the checks once, side by side.
func RunAll(ctx context.Context, checks []*Check) []result.Result {
	results := make([]result.Result, len(checks))
	var wg sync.WaitGroup
	for i, c := range checks {
		wg.Go(func() { results[i] = c.Result(ctx) })
	}
	wg.Wait()
	return results
}
