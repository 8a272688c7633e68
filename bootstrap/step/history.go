package step

import (
	"slices"
	"time"

	"okenode/probes/result"
)

// A step that drifts more than maxRepairs times in repairWindow is being changed on purpose.
const (
	maxRepairs   = 3
	repairWindow = time.Hour
)

// history is what the runner remembers of a step between passes. It never says that work is done:
// only a plan does.
type history struct {
	// noEarlierJob is set once no job of an earlier daemon is left.
	noEarlierJob bool
	// goal is the Goal of the last plan that had changes.
	goal string
	// converged is set once the step has reached that goal. Any further change is a repair of drift.
	converged bool
	repairs   []time.Time
	// applyTime is the total time spent applying changes.
	applyTime time.Duration
	// blockedChanges is a plan whose apply ended blocked, as blockedBy says. It is not applied again.
	blockedChanges []result.Change
	blockedBy      result.Finding
}

func (h *history) startNewGoal(goal string) {
	h.goal = goal
	h.converged = false
	h.repairs = nil
	h.blockedChanges = nil
}

func (h *history) markConverged() {
	h.converged = true
	h.blockedChanges = nil
}

func (h *history) markBlocked(plan Plan) {
	h.blockedChanges = plan.described()
	h.blockedBy = plan.Finding
}

// repairsExhausted also forgets the repairs that are too old to count.
func (h *history) repairsExhausted() bool {
	h.repairs = slices.DeleteFunc(h.repairs, func(t time.Time) bool { return time.Since(t) > repairWindow })
	return len(h.repairs) >= maxRepairs
}
