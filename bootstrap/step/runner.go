package step

import (
	"context"
	"slices"
	"sync"

	"okenode/probes/host"
	"okenode/probes/result"
)

// Runner takes a graph through passes, one at a time.
type Runner struct {
	Graph *Graph
	Host  *host.Host
	// Systemd is nil for a dry run.
	Systemd Systemd
	// Workload names what a disruptive change would disturb, or returns "".
	Workload func(context.Context) string
	// Progress, if set, receives each step's result and each change as it starts.
	// Steps run concurrently, and each calls it from its own goroutine.
	Progress func(result.Result)

	// histories has one entry for each step. During a pass, only that step's goroutine uses it.
	histories []history
}

// Names returns the steps' names, in the order of Pass's results.
func (r *Runner) Names() []string { return r.Graph.Names() }

// Pass plans every step and applies what it may, concurrently where the dependencies allow.
func (r *Runner) Pass(ctx context.Context) []result.Result {
	steps := r.Graph.steps
	if r.histories == nil {
		r.histories = make([]history, len(steps))
	}
	outcomes := map[string]*outcome{}
	for _, s := range steps {
		outcomes[s.Name] = &outcome{done: make(chan struct{})}
	}

	results := make([]result.Result, len(steps))
	var running sync.WaitGroup
	for i, s := range steps {
		running.Go(func() {
			own := outcomes[s.Name]
			defer close(own.done)
			unmet := awaitNeeds(s, outcomes)
			results[i] = attempt{runner: r, step: s, history: &r.histories[i], unmet: unmet}.run(ctx)
			own.blockers = slices.Clone(unmet)
			if !results[i].State.Passes() && !results[i].Is(ReasonAfterOtherSteps) {
				own.blockers = append(own.blockers, s.Name)
			}
		})
	}
	running.Wait()
	return results
}

// outcome is what a step's dependents learn of it in one pass.
type outcome struct {
	// done is closed once blockers is set.
	done chan struct{}
	// blockers names the steps that keep its dependents from applying: itself, or its own dependencies.
	blockers []string
}

// awaitNeeds waits for a step's dependencies, and returns the steps that block it, directly or not.
func awaitNeeds(s Step, outcomes map[string]*outcome) []string {
	var unmet []string
	for _, need := range s.Needs {
		<-outcomes[need].done
		unmet = append(unmet, outcomes[need].blockers...)
	}
	return sortedSet(unmet)
}

func (r *Runner) isDryRun() bool { return r.Systemd == nil }
