// Package work is a stand-in for a daemon's checks and steps: they say what a test tells them to.
// With it, a test runs the real agent.Daemon on a machine that has no hardware.
package work

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"okenode/probes"
	"okenode/probes/result"
)

// Checks is an agent.Checks.
type Checks struct {
	mu       sync.Mutex
	results  []result.Result
	publish  func(probes.Outcome)
	running  chan struct{}
	rechecks []string
}

// NewChecks returns checks of these names, none of which has run.
func NewChecks(names ...string) *Checks {
	c := &Checks{running: make(chan struct{})}
	for _, name := range names {
		c.results = append(c.results, result.Result{Name: name, Finding: result.Unseen})
	}
	return c
}

// Results lists them.
func (c *Checks) Results() []result.Result { return slices.Clone(c.results) }

// Run lets Publish reach the daemon.
func (c *Checks) Run(ctx context.Context, publish func(probes.Outcome)) {
	c.publish = publish
	close(c.running)
	<-ctx.Done()
}

// Publish waits for the daemon to run, and returns once the outcomes are in its report.
func (c *Checks) Publish(ctx context.Context, outcomes ...probes.Outcome) {
	select {
	case <-c.running:
	case <-ctx.Done():
		return
	}
	// The daemon takes one outcome at a time, so it is done with the others when it takes the empty one.
	for _, outcome := range append(outcomes, probes.Outcome{}) {
		c.publish(outcome)
	}
}

// Set publishes one check's finding.
func (c *Checks) Set(ctx context.Context, name string, f result.Finding) {
	c.Publish(ctx, probes.Outcome{Results: []result.Result{{Name: name, Finding: f}}})
}

// Recheck only notes the subjects.
func (c *Checks) Recheck(subjects ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, subject := range subjects {
		if !slices.Contains(c.rechecks, subject) {
			c.rechecks = append(c.rechecks, subject)
		}
	}
}

// Refresh is Recheck: whatever a test has published is in the report already.
func (c *Checks) Refresh(_ context.Context, subject string) { c.Recheck(subject) }

// NoteGPUReset does nothing, as these checks read no kernel log.
func (c *Checks) NoteGPUReset() {}

// WasRechecked reports whether the daemon has asked for the subject's checks to run.
func (c *Checks) WasRechecked(subject string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.rechecks, subject)
}

// Steps is an agent.Steps.
type Steps struct {
	// Progress is the daemon's sink.
	Progress func(result.Result)
	// Work, if set, runs at the start of each pass, and may call Set.
	Work func(context.Context)

	// Retired is set by Retire. The played steps go on, unless Work looks at it.
	Retired atomic.Bool

	mu      sync.Mutex
	results []result.Result
}

// Retire is only noted.
func (s *Steps) Retire() { s.Retired.Store(true) }

// NewSteps returns steps whose every pass ends with these results.
func NewSteps(results ...result.Result) *Steps { return &Steps{results: slices.Clone(results)} }

// Names lists them.
func (s *Steps) Names() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, res := range s.results {
		names = append(names, res.Name)
	}
	return names
}

// Pass reports every step's result.
func (s *Steps) Pass(ctx context.Context) []result.Result {
	if s.Work != nil {
		s.Work(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, res := range s.results {
		s.Progress(res)
	}
	return slices.Clone(s.results)
}

// Set changes a step's result, and reports it at once.
func (s *Steps) Set(name string, f result.Finding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.results, func(res result.Result) bool { return res.Name == name })
	s.results[i].Finding = f
	s.Progress(s.results[i])
}
