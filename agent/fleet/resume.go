package fleet

import (
	"fmt"
	"slices"
	"time"

	"okenode/agent/fleet/hostlist"
)

// earlierRun is a run of the same command that has not finished.
type earlierRun struct {
	// began is zero if there is none to continue.
	began time.Time
	// receipts is false for a run of a kubectl-okenode that kept no record of the nodes that it had done.
	receipts bool
}

func (e earlierRun) exists() bool { return !e.began.IsZero() }

func (e earlierRun) wrote(mark Mark) bool { return e.exists() && mark.Began.Equal(e.began) }

// unfinished reports whether some run of this command has work left on the machine.
func (r Roll) unfinished(m Machine) bool { return m.Mark.ID == r.ID && m.Mark.Unfinished() }

// findEarlierRun reads only the nodes of the plan: the mark of one that is excluded says nothing of the others.
func (r Roll) findEarlierRun(targets []*Target) earlierRun {
	if r.StartOver {
		return earlierRun{}
	}
	var latest Mark
	for _, t := range targets {
		if !r.unfinished(t.Machine) {
			continue
		}
		mark := t.Machine.Mark
		sameRunStillListing := mark.Began.Equal(latest.Began) && mark.Listing
		if mark.Began.After(latest.Began) || sameRunStillListing {
			latest = mark
		}
	}
	superseded := slices.ContainsFunc(targets, func(t *Target) bool {
		return t.Machine.Receipt.ID == r.ID && t.Machine.Receipt.Began.After(latest.Began)
	})
	if latest.Listing || superseded {
		return earlierRun{}
	}
	return earlierRun{began: latest.Began, receipts: latest.Receipts}
}

// earlierOutcome is ToDo unless the earlier run has finished with the machine.
// A reboot counts as done only on a receipt. Every other action shows on the node itself.
func (r Roll) earlierOutcome(m Machine, earlier earlierRun) (_ Outcome, why string) {
	goesByReceipts := r.Action.needsReceipt && earlier.exists()
	switch {
	case !goesByReceipts || r.unfinished(m):
		return ToDo, ""
	case !m.Receipt.Began.Before(earlier.began):
		return Done, "by the earlier run, which began at " + earlier.began.Local().Format(time.DateTime)
	case !earlier.receipts:
		return Skipped, "the earlier run was an older kubectl-okenode's, which kept no record of whether it was " +
			"rebooted; --start-over reboots every node"
	}
	return ToDo, ""
}

// leftOut names the excluded nodes that an earlier run has not finished with.
func (r Roll) leftOut(excluded []Machine) string {
	var names []string
	for _, m := range excluded {
		if r.unfinished(m) {
			names = append(names, m.Name)
		}
	}
	return hostlist.Fold(names)
}

// refuseToGuess is for a roll that has halted at its last nodes, and is run again without them. That may mean
// "continue", for which nothing is left, or a new roll: the first would reboot nothing, and the second everything.
// Once a run has gone on without those nodes, the same command can only be a new roll.
func (r Roll) refuseToGuess(p *Plan, excluded []Machine) error {
	intentIsClear := r.StartOver || !p.Resumes.IsZero()
	safeToRepeat := !r.Action.needsReceipt || len(p.Nodes) == 0
	if intentIsClear || safeToRepeat {
		return nil
	}
	for _, m := range excluded {
		if !r.unfinished(m) {
			continue
		}
		doneByThatRun := func(t *Target) bool { return t.Machine.Receipt.Began.Equal(m.Mark.Began) }
		doneWithoutIt := func(t *Target) bool { return doneByThatRun(t) && t.Machine.Receipt.LeftOut == p.leftOut }
		if slices.ContainsFunc(p.Nodes, doneByThatRun) && !slices.ContainsFunc(p.Nodes, doneWithoutIt) {
			return fmt.Errorf("nothing was rebooted: the roll that began at %s has only excluded nodes left (%s); "+
				"--start-over begins a new one", m.Mark.Began.Local().Format(time.DateTime), p.leftOut)
		}
	}
	return nil
}
