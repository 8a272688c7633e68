package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"okenode/probes/result"
)

// maxRounds bounds how often one pass applies a step's plan, as a change can uncover more to do.
const maxRounds = 4

var errRetired = errors.New("the config has been replaced")

// attempt is one step in one pass.
type attempt struct {
	runner  *Runner
	step    Step
	history *history
	// unmet names the dependencies, direct or not, that are not done.
	unmet   []string
	overlap *overlap
}

// run does what the step may do now, and reports the result.
func (a attempt) run(ctx context.Context) result.Result {
	plan := a.converge(ctx)
	if a.step.Optional && a.isFailure(plan.State) {
		plan.State = result.Warning
	}
	return a.report(plan)
}

// isFailure counts unknown as one, unless the cause is that only a part of the machine can be seen.
func (a attempt) isFailure(state result.State) bool {
	if state == result.Unknown {
		return !a.runner.Host.FilesOnly()
	}
	return state.Bad()
}

// converge plans and applies until the plan is empty or something stops it. It returns what is left of the plan.
func (a attempt) converge(ctx context.Context) Plan {
	if a.step.Mode == Off {
		return Plan{Finding: result.Skipped.Because(ReasonStepOff, "steps.%s is off", a.step.Name)}
	}
	if job := a.earlierJob(ctx); job != "" {
		return Plan{Finding: result.Waiting.Because(ReasonJobRunning,
			"%s, started before okenode restarted, is still running", job)}
	}

	plan := a.plan(ctx)
	for round := 0; len(plan.Changes) > 0; round++ {
		if plan.Goal != a.history.goal {
			a.history.startNewGoal(plan.Goal)
			round = 0
		}
		if obstacle, found := a.obstacle(ctx, plan, round); found {
			if plan.State.Passes() { // a clean-up that has to wait must not hide the plan's own verdict
				plan.Finding = obstacle
			}
			return plan
		}
		err := a.apply(ctx, plan)
		if errors.Is(err, errRetired) {
			return Plan{Finding: configReplaced()}
		}
		if err != nil {
			return a.planAfterFailure(ctx, err)
		}
		// Only a repair that worked counts, so that the limit on repairs cannot hide a failure.
		if a.history.converged && round == 0 {
			a.history.repairs = append(a.history.repairs, time.Now())
		}

		applied := plan.described()
		plan = a.plan(ctx)
		if a.isStuck(applied, plan, round) {
			plan.Finding = result.Blocked.Because(ReasonNoEffect,
				"applied, and still to do: %s", plan.Changes[0].Summary)
			a.history.markBlocked(plan)
			return plan
		}
	}
	if plan.State.Passes() {
		a.history.markConverged()
	}
	return plan
}

// isStuck reports whether applying has stopped bringing the step nearer to its goal.
func (a attempt) isStuck(applied []result.Change, next Plan, round int) bool {
	if len(next.Changes) == 0 || next.Goal != a.history.goal {
		return false
	}
	wasLastRound := round+1 == maxRounds
	return wasLastRound || slices.Equal(applied, next.described())
}

// earlierJob returns the unit of a job that an earlier daemon has left running, for this step or for one
// that overlaps it, or "".
func (a attempt) earlierJob(ctx context.Context) string {
	if a.runner.isDryRun() || a.history.noEarlierJob {
		return ""
	}
	for _, name := range append(a.runner.Graph.overlapping(a.step.Name), a.step.Name) {
		if a.jobRuns(ctx, JobUnit(name)) {
			return JobUnit(name)
		}
	}
	a.history.noEarlierJob = true
	return ""
}

func (a attempt) jobRuns(ctx context.Context, name string) bool {
	unit, _ := a.runner.Host.Unit(ctx, name) // if systemd does not answer, it cannot start a second job either
	running := unit.Live()
	if unit.State == "active" {
		// Only a trial is ever active. It has succeeded, and the daemon that would have stopped it is gone.
		running = a.runner.Systemd.Control(ctx, Stop, name) != nil
	}
	return running
}

func (a attempt) plan(ctx context.Context) Plan {
	plan, err := a.step.Plan(ctx, a.runner.Host)
	if err != nil {
		plan.Finding = result.Of(err, result.Unknown, result.ReasonCannotPlan)
	} else if plan.State == "" {
		plan.State = result.OK
	}
	return plan
}

func (a attempt) apply(ctx context.Context, plan Plan) error {
	machine := &Machine{Host: a.runner.Host, Systemd: a.runner.Systemd}
	for i, change := range plan.Changes {
		remaining := plan
		remaining.Changes = plan.Changes[i:]
		machine.progress = func(message string) {
			remaining.Finding = result.Running.Say("%s", message)
			a.report(remaining)
		}
		if change.Alongside {
			a.overlap.open()
		} else {
			a.overlap.close(func() {
				machine.Progress("wait for " + strings.Join(a.runner.Graph.overlapping(a.step.Name), ", "))
			})
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if change.Risk == result.Destructive && a.runner.retired.Load() {
			return errRetired
		}
		machine.Progress(change.Summary)

		start := time.Now()
		err := change.Apply(ctx, machine)
		a.history.applyTime += time.Since(start)
		if err != nil {
			action, _, _ := strings.Cut(change.Summary, ": ")
			return fmt.Errorf("cannot %s: %w", action, err)
		}
	}
	return nil
}

// planAfterFailure returns the changes that are left, with the failure as their verdict.
func (a attempt) planAfterFailure(ctx context.Context, err error) Plan {
	a.history.converged = false
	failure := result.Of(err, result.Failed, ReasonChangeFailed)
	failure.Remedy = cmp.Or(remedyForDiskError(failure.Message), failure.Remedy)

	plan := a.plan(ctx)
	plan.Finding = failure
	if failure.State == result.Blocked {
		a.history.markBlocked(plan)
	}
	return plan
}

// remedyForDiskError matches the C library's error texts, as a child program reports its errno in no other way.
func remedyForDiskError(message string) string {
	mentions := func(errno syscall.Errno) bool { return strings.Contains(strings.ToLower(message), errno.Error()) }
	switch {
	case mentions(syscall.ENOSPC), mentions(syscall.EDQUOT):
		return "The disk is full: see `df` and `df -i`, free some space, and the step can go on."
	case mentions(syscall.EROFS):
		return "The filesystem is read-only: `dmesg` says why. Repair or remount it, and the step can go on."
	}
	return ""
}

func (a attempt) report(plan Plan) result.Result {
	res := result.Result{
		Name:    a.step.Name,
		Finding: plan.Redacted(),
		Changes: plan.described(),
		Notes:   plan.Notes,
		Losses:  plan.Losses,
		Seconds: a.history.applyTime.Round(100 * time.Millisecond).Seconds(),
	}
	if a.runner.Progress != nil {
		a.runner.Progress(res)
	}
	return res
}
