package step

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// A step that drifts more often than this is being changed on purpose.
	maxRepairs   = 3
	repairWindow = time.Hour
	// maxRounds bounds the applies of one pass, for a change that uncovers more to do.
	maxRounds = 4
)

// Runner takes the steps through passes. Each step comes after those that it needs in Steps.
type Runner struct {
	Steps []Step
	Host  *host.Host
	// Systemd is nil for a dry run.
	Systemd Systemd
	// Workload names what a disruptive change would disturb, or returns "".
	Workload func(context.Context) string
	// Progress, if set, is told each step's result and each change as it starts.
	Progress func(result.Result)

	history []history
}

// history is what a step's earlier passes mean for the next. None of it says what is done.
type history struct {
	// ownsJobs is set once no job of an earlier daemon is left.
	ownsJobs bool
	settled  bool
	goal     string
	repairs  []time.Time
	applied  time.Duration
	// refused is a plan whose apply ended blocked, as refusal says.
	refused []result.Change
	refusal result.Finding
}

// Pass plans every step and applies what it may, side by side where needs allow.
func (r *Runner) Pass(ctx context.Context) []result.Result {
	if r.history == nil {
		r.history = make([]history, len(r.Steps))
	}
	results := make([]result.Result, len(r.Steps))
	// unmet[i] names the steps that hold back whatever needs step i, directly or not.
	unmet := make([][]string, len(r.Steps))
	done := make([]chan struct{}, len(r.Steps))
	var wg sync.WaitGroup
	for i, s := range r.Steps {
		done[i] = make(chan struct{})
		wg.Go(func() {
			defer close(done[i])
			for j, earlier := range r.Steps[:i] {
				if slices.Contains(s.Needs, earlier.Name) {
					<-done[j]
					unmet[i] = append(unmet[i], unmet[j]...)
				}
			}
			slices.Sort(unmet[i])
			unmet[i] = slices.Compact(unmet[i])
			plan := r.run(ctx, s, &r.history[i], unmet[i])
			if s.Optional && (plan.State.Bad() || plan.State == result.Unknown && !r.Host.Partial()) {
				plan.State = result.Warning
			}
			results[i] = r.report(s, &r.history[i], plan)
			if !plan.State.Passes() && !plan.Is(ReasonAfterOtherSteps) {
				unmet[i] = append(unmet[i], s.Name)
			}
		})
	}
	wg.Wait()
	return results
}

func (r *Runner) report(s Step, h *history, plan Plan) result.Result {
	res := result.Result{Name: s.Name, Finding: plan.Redacted(), Changes: plan.described(), Notes: plan.Notes, Losses: plan.Losses, Seconds: h.applied.Round(100 * time.Millisecond).Seconds()}
	if r.Progress != nil {
		r.Progress(res)
	}
	return res
}

// run returns what is left of the step's plan, and how the step stands.
func (r *Runner) run(ctx context.Context, s Step, h *history, unmet []string) Plan {
	if s.Mode == Off {
		return Plan{Finding: result.Skipped.Because(ReasonStepOff, "steps.%s is off", s.Name)}
	}
	if r.Systemd != nil && !h.ownsJobs {
		// Only a trial is ever active. It has ended, and the daemon that would have stopped it is gone.
		if u, _ := r.Host.Unit(ctx, JobUnit(s.Name)); u.Live() && (u.State != "active" || r.Systemd.Control(ctx, Stop, JobUnit(s.Name)) != nil) {
			return Plan{Finding: result.Waiting.Because(ReasonJobRunning, "%s, started before okenode restarted, is still at work", JobUnit(s.Name))}
		}
		h.ownsJobs = true
	}
	plan := r.plan(ctx, s)
	for round := 0; len(plan.Changes) > 0; round++ {
		if plan.Goal != h.goal {
			h.goal, h.settled, h.repairs, h.refused, round = plan.Goal, false, nil, nil, 0
		}
		if obstacle, found := r.obstacle(ctx, s, h, plan, unmet, round); found {
			if !plan.State.Passes() { // a clean-up that has to wait does not hide the verdict
				obstacle = plan.Finding
			}
			return Plan{Finding: obstacle, Changes: plan.Changes, Notes: plan.Notes, Losses: plan.Losses}
		}
		if err := r.apply(ctx, s, h, plan); err != nil {
			h.settled = false
			finding := result.Of(err, result.Failed, ReasonChangeFailed)
			finding.Remedy = cmp.Or(diskRemedy(finding.Message), finding.Remedy)
			if plan = r.plan(ctx, s); finding.State == result.Blocked {
				h.refused, h.refusal = plan.described(), finding
			}
			return Plan{Finding: finding, Changes: plan.Changes, Notes: plan.Notes, Losses: plan.Losses}
		}
		if h.settled && round == 0 { // Only a repair that worked counts: the cap must not hide a failure.
			h.repairs = append(h.repairs, time.Now())
		}
		applied := plan.described()
		plan = r.plan(ctx, s)
		if len(plan.Changes) > 0 && plan.Goal == h.goal && (round+1 == maxRounds || slices.Equal(applied, plan.described())) {
			plan.Finding = result.Blocked.Because(ReasonNoEffect, "applied, and still to do: %s", plan.Changes[0].Summary).
				Fix("Find what undoes the change, then `systemctl restart okenode`.")
			h.refused, h.refusal = plan.described(), plan.Finding
			return plan
		}
	}
	if plan.State.Passes() {
		h.settled, h.refused = true, nil
	}
	return plan
}

func (r *Runner) plan(ctx context.Context, s Step) Plan {
	plan, err := s.Plan(ctx, r.Host)
	if err != nil {
		plan.Finding = result.Of(err, result.Unknown, result.ReasonCannotPlan)
	} else if plan.State == "" {
		plan.State = result.OK
	}
	return plan
}

// obstacle returns why a plan's changes are not to be applied now.
func (r *Runner) obstacle(ctx context.Context, s Step, h *history, plan Plan, unmet []string, round int) (result.Finding, bool) {
	todo := plan.Changes[0].Summary
	if more := len(plan.Changes) - 1; more > 0 {
		todo += fmt.Sprintf(", and %d more", more)
	}
	h.repairs = slices.DeleteFunc(h.repairs, func(t time.Time) bool { return time.Since(t) > repairWindow })
	switch {
	case s.Mode == Observe && plan.State.Passes():
		return result.Warning.Because(ReasonObserveOnly, "steps.%s is observe, so this is left undone: %s", s.Name, todo), true
	case s.Mode == Observe, !plan.State.Passes() && !plan.CleansUp:
		return plan.Finding, true
	case !plan.safe() && s.HandsOff != nil && s.HandsOff():
		return result.Warning.Because(ReasonTakenOver, "okenode restarts nothing on a node that it did not join, so this is left undone: %s", todo).
			Fix("To have it, drain the node, `okenode leave` and `okenode join`. To do without, set steps.%s to off.", s.Name), true
	case slices.Equal(h.refused, plan.described()):
		return h.refusal, true
	case len(h.repairs) >= maxRepairs && round == 0: // a repair that has begun is finished
		return result.Warning.Because(ReasonRepairsExhausted, "undone %d times within %v, so left alone for now: %s", maxRepairs, repairWindow, todo).
			Fix("If that is meant, set steps.%s to observe.", s.Name), true
	}
	if !plan.safe() && !s.WaitsForWorkloads && r.Workload != nil && len(unmet) == 0 {
		if workload := r.Workload(ctx); workload != "" {
			return result.Waiting.Because(result.ReasonWorkloadRunning, "%s, so this waits: %s", workload, todo).
				Fix("Drain the node, or stop those containers if it is not one yet. `okenode plan` shows what will then happen."), true
		}
	}
	switch {
	case r.Systemd == nil && plan.State == result.Warning:
		return plan.Finding, true
	case len(unmet) > 0:
		return result.Pending.Because(ReasonAfterOtherSteps, "after %s", strings.Join(unmet, ", ")), true
	case r.Systemd == nil:
		return result.Finding{State: result.Pending}, true
	}
	return result.Finding{}, false
}

func (r *Runner) apply(ctx context.Context, s Step, h *history, plan Plan) error {
	m := &Machine{Host: r.Host, Systemd: r.Systemd}
	for i, c := range plan.Changes {
		if err := ctx.Err(); err != nil {
			return err
		}
		r.report(s, h, Plan{Finding: result.Running.Say("%s", c.Summary), Changes: plan.Changes[i:], Notes: plan.Notes, Losses: plan.Losses})
		start := time.Now()
		err := c.Apply(ctx, m)
		h.applied += time.Since(start)
		if err != nil {
			return fmt.Errorf("cannot %s: %w", strings.SplitN(c.Summary, ": ", 2)[0], err)
		}
	}
	return nil
}
