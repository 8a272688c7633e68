package report

import (
	"slices"

	"okenode/agent/lifecycle"
	"okenode/probes/result"
)

const joinStep = "join"

// PhaseOf decides the phase from the results, the holds and the cordon. nodeWasSeen says that the Node has been
// seen since the daemon started, so that an outage of the API server does not undo Ready.
func PhaseOf(r Report, nodeWasSeen bool) Phase {
	all := r.All()
	anyIs := func(state result.State) bool {
		return slices.ContainsFunc(all, func(res result.Result) bool { return res.State == state })
	}
	if anyIs(result.Blocked) {
		return Blocked
	}
	someHaveNotRun := slices.ContainsFunc(all, func(res result.Result) bool { return res.Is(result.ReasonNotYetRun) })

	// On a node, a pending join is a repair that waits for other steps.
	join := r.Find(joinStep).State
	hasJoined := join.Passes() || join == result.Pending
	if !nodeWasSeen || !hasJoined {
		return phaseBeforeTheJoin(r.Steps, someHaveNotRun)
	}
	switch {
	case someHaveNotRun:
		return Starting
	case anyIs(result.Failed):
		return Unhealthy
	case len(r.Holds) > 0 || lifecycle.IsOurs(r.Cordon):
		return Held
	}
	return Ready
}

func phaseBeforeTheJoin(steps []result.Result, someHaveNotRun bool) Phase {
	workHasBegun := slices.ContainsFunc(steps, func(step result.Result) bool {
		hasWorkToDo := !step.State.Passes() && !step.Is(result.ReasonNotYetRun)
		return hasWorkToDo || step.Seconds > 0
	})
	stillPreparing := slices.ContainsFunc(steps, func(step result.Result) bool {
		return step.Name != joinStep && !step.State.Passes()
	})
	switch {
	case someHaveNotRun && !workHasBegun:
		return Starting
	case stillPreparing || len(steps) == 0:
		return Preparing
	}
	return Joining
}
