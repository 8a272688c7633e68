package repairer

import (
	"cmp"
	"context"
	"time"

	"okenode/agent/fleet"
	"okenode/agent/fleet/budget"
	"okenode/agent/fleet/history"
	"okenode/probes/host"
)

const (
	// historyEvery is how often the history is brought up to date, and historyGap the least time between two writes.
	historyEvery = 10 * time.Second
	historyGap   = 2 * time.Second
	tendEvery    = 15 * time.Second
)

func (r *Repairer) keepHistory(ctx context.Context) {
	for ctx.Err() == nil {
		r.noteProblem(ctx, "history", r.syncHistory(ctx))
		host.Sleep(ctx, historyGap)
		select {
		case <-ctx.Done():
		case <-r.historyIsDue:
		case <-time.After(historyEvery - historyGap):
		}
	}
}

// syncHistory takes the rungs from the Nodes, so that none is lost with a driver. It also refreshes Status.
func (r *Repairer) syncHistory(ctx context.Context) error {
	if err := r.View.Problem(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, budgetTimeout)
	defer cancel()
	machines, now := r.View.Machines(), time.Now()
	standing, budgetErr := budget.Look(ctx, r.ledger, machines)
	if budgetErr == nil {
		r.updateStatus(func(s *Status) { s.Budget, s.LastPass = standing, now })
	}
	log, err := r.storeHistory(ctx, machines, now)
	if err == nil {
		r.updateStatus(func(s *Status) { s.History = log.Summarise(now) })
	}
	return cmp.Or(budgetErr, err)
}

func (r *Repairer) storeHistory(ctx context.Context, machines []fleet.Machine, now time.Time) (history.Log, error) {
	if r.Options.DryRun {
		return history.Read(ctx, r.ledger)
	}
	return history.Sync(ctx, r.ledger, machines, now)
}

// tendParked begins no turn once untilRest has ended. Only ctx cuts a turn short, as one that ends
// between a tag's change and its notice would leave the change untold.
func (r *Repairer) tendParked(ctx, untilRest context.Context) {
	for going := !r.Options.DryRun; going; going = host.Sleep(untilRest, tendEvery) {
		r.noteProblem(ctx, "parking", r.tendOnce(ctx))
	}
}

func (r *Repairer) tendOnce(ctx context.Context) error {
	if err := r.View.Problem(); err != nil {
		return err
	}
	cases, err := r.parker.Tend(ctx, r.View.Machines())
	if err == nil {
		r.updateStatus(func(s *Status) { s.Untagged = cases.Untagged() })
	}
	return err
}
