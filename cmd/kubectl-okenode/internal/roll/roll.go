// Package roll drives a roll from a terminal. Package fleet decides; this one observes, acts and prints.
package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"okenode/agent/fleet"
	"okenode/agent/fleet/budget"
	"okenode/agent/fleet/compute"
	"okenode/agent/fleet/editor"
	"okenode/agent/fleet/hostlist"
	"okenode/agent/fleet/view"
	"okenode/cmd/kubectl-okenode/internal/output"
)

const (
	// tick is how often the cached Nodes are read, which costs the cluster nothing.
	tick = 200 * time.Millisecond
	// cacheLag is how far the cache may be behind the roll's own uncordon.
	cacheLag = time.Second
	// parallel is how many nodes are assessed or marked at a time.
	parallel = 8
)

// Driver carries out one roll.
type Driver struct {
	fleet.Roll
	Drain   DrainOptions
	Client  kubernetes.Interface
	Compute *compute.Client
	// By is who runs the roll, for the fleet's budget to show.
	By string
	// View must be following the Nodes before Run.
	View     *view.View
	Progress io.Writer

	// printed holds each line of progress so far.
	printed  sync.Map
	printing sync.Mutex
}

// say prints a line once, so that a retry is quiet.
func (d *Driver) say(who, format string, args ...any) {
	line := fleet.Clean(who + " " + fmt.Sprintf(format, args...))
	if _, repeated := d.printed.LoadOrStore(line, true); repeated {
		return
	}
	d.printing.Lock()
	defer d.printing.Unlock()
	fmt.Fprintln(d.Progress, time.Now().Format(time.TimeOnly), line)
}

// update edits a Node, and retries for as long as the roll's timeout.
func (d *Driver) update(ctx context.Context, name string, edit fleet.Edit) (fleet.Machine, error) {
	onOutage := func(node string, err error) { d.say(node, "waits for the API server: %v", err) }
	nodes := editor.Editor{Nodes: d.Client.CoreV1().Nodes(), Patience: d.Timeout, OnOutage: onOutage}
	return nodes.Update(ctx, name, edit)
}

// Run carries out the plan, and leaves the outcomes in it. After a failure it starts no further node,
// and sees through those whose action has begun.
func (d *Driver) Run(ctx context.Context, p *fleet.Plan) error {
	if err := d.checkBudget(ctx); err != nil {
		return err
	}
	if err := d.enqueue(ctx, p); err != nil {
		return err
	}
	slots, err := d.joinBudget(ctx, p)
	if err != nil {
		return err
	}
	defer slots.Keep(context.WithoutCancel(ctx))()
	untilHalt, halt := context.WithCancelCause(ctx)
	defer halt(nil)
	s := &scheduler{
		Driver: d, plan: p, slots: slots, halt: halt, ended: make(chan *fleet.Target),
		queued: map[*fleet.Target]bool{}, active: map[*fleet.Target]bool{},
	}
	for _, t := range p.With(fleet.ToDo) {
		s.queued[t] = true
	}
	return s.run(ctx, untilHalt)
}

// scheduler starts a goroutine for each node that fleet.Admit lets through. Run's goroutine owns its fields.
// An active target's Outcome and Why belong to that target's goroutine.
type scheduler struct {
	*Driver
	plan           *fleet.Plan
	slots          *budget.Budget
	queued, active map[*fleet.Target]bool
	ended          chan *fleet.Target
	halt           context.CancelCauseFunc
}

// run takes two contexts: ctx ends with Ctrl-C, and untilHalt also when the roll halts.
func (s *scheduler) run(ctx, untilHalt context.Context) error {
	total, done := len(s.queued), 0
	lastProgress := time.Now()
	hasMoreToStart := func() bool { return len(s.queued) > 0 && untilHalt.Err() == nil }
	for len(s.active) > 0 || hasMoreToStart() {
		// Judging every node on each tick is wasted while the roll's own nodes fill the budget.
		if hasMoreToStart() && len(s.active) < s.plan.MaxUnavailable {
			s.skipRepairs(ctx)
			admission := s.admit()
			granted, refusal := s.takeSlots(untilHalt, admission.Start)
			for _, t := range granted {
				s.start(ctx, untilHalt, t)
			}
			if len(s.active) == 0 && hasMoreToStart() {
				s.reportStall(admission, refusal, time.Since(lastProgress))
			}
		}
		select {
		case t := <-s.ended:
			delete(s.active, t)
			lastProgress = time.Now()
			if t.Outcome != fleet.ToDo { // one that has failed waits for a person, and must not stop all other work
				s.slots.Release(t.Name, budget.Done)
			}
			if t.Outcome == fleet.Done {
				done++
				s.reportDone(t, done, total)
			}
		case <-time.After(tick):
		}
	}
	if done == total {
		return nil
	}
	// A worker can see Ctrl-C before it has reached untilHalt, and an unfinished roll must not pass for a success.
	return cmp.Or(context.Cause(untilHalt), ctx.Err())
}

// skipRepairs gives up the queued nodes that a repair has taken meanwhile.
func (s *scheduler) skipRepairs(ctx context.Context) {
	for t := range s.queued {
		if s.LeavesToRepair(s.View.Machine(t.Name, t.Instance)) {
			delete(s.queued, t)
			s.leaveToRepair(ctx, t)
		}
	}
}

func (d *Driver) leaveToRepair(ctx context.Context, t *fleet.Target) {
	t.Outcome, t.Why = fleet.Skipped, "a repair has taken it before its turn"
	if _, err := d.update(ctx, t.Name, d.Dequeue); err != nil {
		t.Why += "; it is still queued: " + output.Explain(err)
	}
	d.say(t.Machine.String(), "is skipped: %s", t.Why)
}

func (s *scheduler) admit() fleet.Admission {
	limit := fleet.Budget{
		Action: s.Action, MaxUnavailable: s.plan.MaxUnavailable, ViewIsStale: s.View.Problem() != nil,
	}
	members := make([]fleet.Member, len(s.plan.Nodes))
	for i, t := range s.plan.Nodes {
		members[i] = fleet.Member{
			Name: t.Name, Machine: s.View.Machine(t.Name, t.Instance),
			Queued: s.queued[t], Active: s.active[t], WasOut: t.WasOut(),
		}
	}
	return fleet.Admit(members, limit)
}

func (s *scheduler) start(ctx, untilHalt context.Context, t *fleet.Target) {
	if untilHalt.Err() != nil {
		return
	}
	delete(s.queued, t)
	s.active[t] = true
	go func() {
		remark, err := s.newWorker(s.plan, t).run(ctx, untilHalt)
		switch {
		case err == nil:
			t.Outcome, t.Why = fleet.Done, remark
		case ctx.Err() != nil || errors.Is(err, errHalted): // it stays to do
		case errors.Is(err, fleet.ErrUnderRepair):
			s.leaveToRepair(ctx, t)
		default:
			t.Outcome, t.Why = fleet.Failed, output.Explain(err)
			s.halt(fmt.Errorf("halted, as %s has failed", t.Machine))
			s.say(t.Machine.String(), "FAILED: %s", t.Why)
		}
		s.ended <- t
	}()
}

// reportStall says why nothing can start, and halts the roll once that has lasted for the timeout.
func (s *scheduler) reportStall(admission fleet.Admission, refusal string, stalled time.Duration) {
	if stalled <= cacheLag {
		return
	}
	why := string(admission.Obstacle)
	if admission.Obstacle == fleet.OthersUnavailable {
		why = fmt.Sprintf("%s unavailable for other reasons, and --max-unavailable is %d; "+
			"fix them, raise it, or --exclude them", hostlist.Fold(admission.Unavailable), s.plan.MaxUnavailable)
	}
	why = cmp.Or(refusal, why)
	if err := s.View.Problem(); err != nil {
		why = err.Error()
	}
	s.say("waiting:", "%s", why)
	if stalled > s.Timeout {
		s.halt(fmt.Errorf("halted after %v: %s", s.Timeout, why))
	}
}

func (s *scheduler) reportDone(t *fleet.Target, done, total int) {
	line := fmt.Sprintf("done (%d of %d)", done, total)
	if t.Why != "" {
		line += ": " + t.Why
	}
	s.say(t.Machine.String(), "%s", line)
}

// enqueue marks every node before any is touched, so that a later run finds the roll, and another roll keeps off
// its nodes. In a new roll, the first node's mark says Listing until all the others have theirs.
func (d *Driver) enqueue(ctx context.Context, p *fleet.Plan) error {
	targets := slices.DeleteFunc(p.With(fleet.ToDo), func(t *fleet.Target) bool { return !t.NeedsMark() })
	if len(targets) == 0 {
		return nil
	}
	// The prompt may have stood for hours, and half a list of marks would confuse the other command.
	for _, t := range targets {
		if m := d.View.Machine(t.Name, t.Instance); m.Node != nil && t.Overtaken(m) {
			return fmt.Errorf("cannot mark %s: %w", t.Name, fleet.ErrOvertaken)
		}
	}
	began := cmp.Or(p.Resumes, time.Now()).UTC()
	mark := func(ctx context.Context, t *fleet.Target, listing bool) error {
		if _, err := d.update(ctx, t.Name, d.Enqueue(t, began, listing)); err != nil {
			return fmt.Errorf("cannot mark %s: %w", t.Name, err)
		}
		return nil
	}
	if err := mark(ctx, targets[0], p.Resumes.IsZero()); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, t := range targets[1:] {
		group.Go(func() error { return mark(groupCtx, t, false) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return mark(ctx, targets[0], false)
}
