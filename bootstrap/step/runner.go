package step

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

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
	retired   atomic.Bool
}

// Retire is for a Runner whose config has been replaced, perhaps to withdraw a consent. From then on it begins
// no step's changes, and a step that is under way stops before its next destructive one. Any goroutine may call it.
func (r *Runner) Retire() { r.retired.Store(true) }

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
		outcomes[s.Name] = &outcome{done: make(chan struct{}), overlap: overlap{opened: make(chan struct{})}}
	}

	results := make([]result.Result, len(steps))
	var running sync.WaitGroup
	for i, s := range steps {
		running.Go(func() {
			own := outcomes[s.Name]
			defer close(own.done)
			unmet, leave := awaitTurn(s, outcomes)
			a := attempt{runner: r, step: s, history: &r.histories[i], unmet: unmet, overlap: &own.overlap}
			results[i] = a.run(ctx)
			leave()
			own.overlap.close(func() {})
			own.blockers = awaitNeeds(s.Needs, outcomes)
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
	overlap  overlap
}

// awaitTurn waits until a step may be planned, and returns the steps that block it. Call leave when it has run.
func awaitTurn(s Step, outcomes map[string]*outcome) (unmet []string, leave func()) {
	if overlapped := outcomes[s.Overlaps]; overlapped != nil {
		others := slices.DeleteFunc(slices.Clone(s.Needs), func(need string) bool { return need == s.Overlaps })
		if len(awaitNeeds(others, outcomes)) == 0 && overlapped.overlap.join(overlapped.done) {
			return nil, overlapped.overlap.leave
		}
	}
	return awaitNeeds(s.Needs, outcomes), func() {}
}

// awaitNeeds waits for a step's dependencies, and returns the steps that block it, directly or not.
func awaitNeeds(needs []string, outcomes map[string]*outcome) []string {
	var unmet []string
	for _, need := range needs {
		<-outcomes[need].done
		unmet = append(unmet, outcomes[need].blockers...)
	}
	return sortedSet(unmet)
}

func (r *Runner) isDryRun() bool { return r.Systemd == nil }
