package step

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"okenode/probes/result"
)

// obstacle returns why a plan's changes must not be applied now. Of several causes, it gives the most lasting.
func (a attempt) obstacle(ctx context.Context, plan Plan, round int) (obstacle result.Finding, found bool) {
	name, todo := a.step.Name, plan.shortSummary()

	if !plan.State.Passes() && !plan.CleansUp {
		return plan.Finding, true
	}
	if a.step.Mode == Observe {
		return result.Warning.Because(ReasonObserveOnly,
			"steps.%s is observe, so this is left undone: %s", name, todo), true
	}
	if !plan.safe() && a.step.safeChangesOnly() {
		return result.Warning.
			Because(ReasonTakenOver,
				"okenode restarts nothing on a node that it did not join, so this is left undone: %s", todo).
			Fix("To apply it, drain the node, `okenode leave` and `okenode join`. "+
				"To do without, set steps.%s to off.", name), true
	}
	if slices.Equal(a.history.blockedChanges, plan.described()) {
		return a.history.blockedBy, true
	}
	// A repair that has begun is finished, so the limit applies only to the first round.
	if a.history.repairsExhausted() && round == 0 {
		return result.Warning.
			Because(ReasonRepairsExhausted,
				"undone %d times within %v, so left alone for now: %s", maxRepairs, repairWindow, todo).
			Fix("If that is intended, set steps.%s to observe.", name), true
	}
	if workload := a.disturbedWorkload(ctx, plan); workload != "" {
		// This wait needs a person, so it has a remedy.
		return result.Waiting.Because(result.ReasonWorkloadRunning, "%s, so this waits: %s", workload, todo).
			Fix("%s", result.ReasonWorkloadRunning.Remedy), true
	}
	if a.runner.isDryRun() && plan.State == result.Warning {
		return plan.Finding, true
	}
	if len(a.unmet) > 0 {
		return result.Pending.Because(ReasonAfterOtherSteps, "after %s", strings.Join(a.unmet, ", ")), true
	}
	if a.runner.isDryRun() {
		return result.Finding{State: result.Pending}, true
	}
	if a.runner.retired.Load() {
		return configReplaced(), true
	}
	return result.Finding{}, false
}

func configReplaced() result.Finding {
	return result.Pending.Because(ReasonConfigReplaced, "the step is planned again, with the new config")
}

// disturbedWorkload names the work that the plan has to wait for, or returns "".
func (a attempt) disturbedWorkload(ctx context.Context, plan Plan) string {
	if plan.safe() || a.step.WaitsForWorkloads {
		return ""
	}
	// Nobody should drain a node for a step that could not run yet anyway.
	if a.runner.Workload == nil || len(a.unmet) > 0 {
		return ""
	}
	return a.runner.Workload(ctx)
}

// shortSummary names the first change, and counts the rest.
func (p *Plan) shortSummary() string {
	first, more := p.Changes[0].Summary, len(p.Changes)-1
	if more == 0 {
		return first
	}
	return fmt.Sprintf("%s, and %d more", first, more)
}
