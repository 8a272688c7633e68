// Package repairer drives repairs, for `kubectl okenode repair` and for okenode-controller.
// Package repair decides; this one observes and acts.
//
// It keeps no queue. Each node that needs attention has a worker, which looks at the Node as it is whenever that
// changes. One more goroutine asks the budget for all of them, one keeps the history, and one tends parked hosts.
package repairer

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"okenode/agent/fleet"
	"okenode/agent/fleet/budget"
	"okenode/agent/fleet/compute"
	"okenode/agent/fleet/ledger"
	"okenode/agent/fleet/park"
	"okenode/agent/fleet/repair"
	"okenode/agent/fleet/view"
	"okenode/probes/host"
)

const (
	// sweepEvery is how often every Node is looked at, for what changes with time alone.
	sweepEvery = 30 * time.Second
	// retryEvery is for what must succeed before anything else is done.
	retryEvery = time.Second
)

// Repairer must not be copied, and runs once.
type Repairer struct {
	Client  kubernetes.Interface
	Compute *compute.Client
	// View must follow the Nodes while Run or RunOn does.
	View    *view.View
	Options Options
	// By names the driver in events, in requests and in the budget. A process with the same name takes its slots over.
	By string
	// Command is what the budget shows beside By. It is "repair" unless set.
	Command string
	// OnDecision, if set, is called from many goroutines. It must not block.
	OnDecision func(Decision)

	// These are fixed by setUp.
	setUpOnce sync.Once
	ledger    *ledger.Ledger
	budget    *budget.Budget
	parker    *park.Parker
	gate      *gate
	excluded  labels.Selector
	// historyIsDue asks for the history to be brought up to date.
	historyIsDue chan struct{}

	// running has the goroutines that act, and posting those that only store an event.
	running, posting sync.WaitGroup

	mu sync.Mutex
	// only limits the work to some nodes, unless it is nil.
	only    map[string]bool
	workers map[string]*worker
	// isStopping keeps a worker from starting after running has been waited for.
	isStopping bool
	watch      repair.Watch
	isBlind    bool
	status     Status
}

func (r *Repairer) setUp() error {
	if err := r.Options.Validate(); err != nil {
		return err
	}
	r.setUpOnce.Do(func() {
		r.excluded, _ = r.Options.excluded() // it is valid
		r.ledger = ledger.New(r.Client)
		holder := budget.Holder{Kind: budget.Repair, ID: r.By, By: r.By, Command: cmp.Or(r.Command, "repair")}
		r.budget = budget.New(r.ledger, holder)
		r.gate = newGate(r)
		r.historyIsDue = make(chan struct{}, 1)
		r.parker = &park.Parker{
			Ledger: r.ledger, Compute: r.Compute, Client: r.Client, Policy: *r.Options.parkPolicy(),
			IsParked: func(m fleet.Machine) bool { return m.IsParked() && !r.leavesAlone(m) },
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.workers, r.watch = map[string]*worker{}, repair.Watch{Started: time.Now()}
	})
	return nil
}

// Run repairs every node that needs it, until ctx ends. It returns when nothing of it acts any more.
// Its only error is for Options that are not valid: all else is retried, and shows in Status.
func (r *Repairer) Run(ctx context.Context) error {
	if err := r.setUp(); err != nil {
		return err
	}
	defer r.posting.Wait()
	r.parker.Say = func(notice park.Notice) { r.sayOfPark(ctx, notice) }
	for r.takeOver(ctx) != nil {
		if !host.Sleep(ctx, retryEvery) {
			return nil
		}
	}
	r.run(ctx, func() { <-ctx.Done() })
	return nil
}

// run works until await returns.
func (r *Repairer) run(ctx context.Context, await func()) {
	workCtx, stop := context.WithCancel(ctx)
	defer stop()
	if !r.Options.DryRun {
		defer r.budget.Keep(ctx)()
	}
	r.View.OnChange(func(name string) { r.notice(workCtx, name) })
	defer r.View.OnChange(nil)
	r.notice(workCtx, "")
	for _, work := range []func(context.Context){r.gate.run, r.sweep, r.keepHistory} {
		r.running.Go(func() { work(workCtx) })
	}
	r.running.Go(func() { r.tendParked(ctx, workCtx) })
	await()
	stop()
	r.mu.Lock()
	r.isStopping = true
	r.mu.Unlock()
	r.running.Wait()
}

// takeOver frees the slots that an earlier process of this name no longer needed when it ended.
func (r *Repairer) takeOver(ctx context.Context) error {
	err := r.View.Problem()
	if err == nil && !r.Options.DryRun {
		var underWay []string
		r.View.Each(func(m *fleet.Machine) {
			if m.Repair.HoldsSlot() {
				underWay = append(underWay, m.Name)
			}
		})
		err = r.budget.TakeOver(ctx, underWay)
	}
	r.noteProblem(ctx, "budget", err)
	return err
}

func (r *Repairer) sweep(ctx context.Context) {
	for host.Sleep(ctx, sweepEvery) {
		r.View.Each(func(m *fleet.Machine) { r.startWorker(ctx, m) })
		for _, name := range r.budget.Held() {
			if hasWorker := r.wake(name); !hasWorker {
				r.gate.release(name, budget.Done)
			}
		}
	}
}

// notice is told of each change of a Node. With "" any may have changed.
func (r *Repairer) notice(ctx context.Context, name string) {
	r.noteOutage(r.View.Problem() != nil)
	if name != "" {
		if !r.wake(name) {
			r.startWorker(ctx, new(r.View.Named(name)))
		}
		return
	}
	r.mu.Lock()
	for _, w := range r.workers {
		w.wake()
	}
	r.mu.Unlock()
	r.View.Each(func(m *fleet.Machine) { r.startWorker(ctx, m) })
}

func (r *Repairer) noteOutage(isBlind bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if isBlind && !r.isBlind {
		r.watch.OutageBegan = time.Now()
	}
	if isBlind || r.isBlind {
		r.watch.OutageEnded = time.Now()
	}
	r.isBlind = isBlind
}

func (r *Repairer) currentWatch() repair.Watch {
	r.mu.Lock()
	defer r.mu.Unlock()
	watch := r.watch
	if r.isBlind { // the view may have recovered a moment before it says so
		watch.OutageEnded = time.Now()
	}
	return watch
}

func (r *Repairer) wake(name string) (hasWorker bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.workers[name]
	if w != nil {
		w.wake()
	}
	return w != nil
}

func (r *Repairer) startWorker(ctx context.Context, m *fleet.Machine) {
	if !repair.Concerns(m) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	isSelected := r.only == nil || r.only[m.Name]
	if !isSelected || r.isStopping || r.workers[m.Name] != nil {
		return
	}
	w := r.newWorker(m.Name)
	r.workers[m.Name] = w
	r.running.Go(func() { w.run(ctx) })
}

// retire ends a worker, unless its Node has changed since it last looked.
func (r *Repairer) retire(w *worker) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(w.woken) > 0 {
		return false
	}
	delete(r.workers, w.name)
	return true
}

// leavesAlone is true for a node that is not this driver's at all, even if another has begun to repair it.
func (r *Repairer) leavesAlone(m fleet.Machine) bool {
	r.mu.Lock()
	isSelected := r.only == nil || r.only[m.Name]
	r.mu.Unlock()
	return !isSelected || r.isExcluded(m)
}

func (r *Repairer) isExcluded(m fleet.Machine) bool {
	return m.Node != nil && r.excluded.Matches(labels.Set(m.Node.Labels))
}

// nodesOf names the Nodes that have an instance.
func (r *Repairer) nodesOf(instance string) (names []string) {
	r.View.Each(func(m *fleet.Machine) {
		if m.Instance == instance {
			names = append(names, m.Name)
		}
	})
	slices.Sort(names)
	return names
}

// signal leaves one wake-up in a channel that has room for one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
