package probes

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"okenode/probes/disk"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/kmsg"
	"okenode/probes/rdma"
	"okenode/probes/result"
	"okenode/probes/system"
)

const (
	// soon is the timer of a group that is waiting for something.
	soon = 15 * time.Second
	// eventGap gathers a burst of events into a few looks.
	eventGap = 250 * time.Millisecond
)

// Suite is every check, and when each runs.
type Suite struct {
	Log *kmsg.Log

	host   *host.Host
	modes  map[string]string
	groups []*group
	mu     sync.Mutex
}

// Names lists the checks.
func Names(settings Settings) (names []string) {
	for _, res := range New(nil, instance.Shape{}, instance.Instance{}, settings, nil).Results() {
		names = append(names, res.Name)
	}
	return names
}

// Results returns the latest, by subject.
func (s *Suite) Results() (results []result.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		results = append(results, g.last.Results...)
	}
	place := func(r result.Result) int {
		return slices.Index([]string{"gpu", "rdma", "disk", "runtime", "host", "cluster"}, r.About())
	}
	slices.SortStableFunc(results, func(a, b result.Result) int { return place(a) - place(b) })
	return results
}

// moderate applies health.checks.
func (s *Suite) moderate(res result.Result) result.Result {
	hasOwnVerdict := res.State != result.Pending && !res.BlockedByOtherCheck()
	worseThanAWarning := hasOwnVerdict && !res.State.Passes()
	switch mode := s.modes[res.Name]; {
	case mode == "off":
		res.Finding = result.Skipped.Because(result.ReasonCheckOff, "health.checks turns it off")
	case mode == "warn" && res.Reason == firstRun.Reason:
		res.State = result.Skipped // it could do no more than warn, so nothing waits for it
	case mode == "warn" && worseThanAWarning:
		res.State = result.Warning
	}
	return res
}

// peers returns what the kernel log is judged against.
func (s *Suite) peers() (peers []kmsg.Peer, ports []result.Device) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		if g.subject == "rdma" && !g.apart {
			ports = g.last.Devices
		}
		for _, res := range g.last.Results {
			if g != s.logGroup() && !g.apart {
				peers = append(peers, kmsg.Peer{Result: res, Started: g.started})
			}
		}
	}
	return peers, ports
}

func (s *Suite) logGroup() *group { return s.groups[len(s.groups)-1] }

// look takes what a bundle could not answer beforehand, if anything.
func (s *Suite) look(ctx context.Context, g *group, unanswered ...string) (o Outcome) {
	unanswered = append(unanswered, s.host.Unanswered(func() { o = g.run(ctx, g.last) })...) // only this goroutine writes g.last
	for i, res := range o.Results {
		res.Finding = res.Without(unanswered, result.ReasonCannotProbe)
		o.Results[i] = s.moderate(res)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	g.last, g.started = o, g.began
	return o
}

// Once runs every check once, side by side.
func (s *Suite) Once(ctx context.Context) []Outcome {
	unread := s.host.Unanswered(s.Log.CatchUp)
	outcomes := make([]Outcome, len(s.groups))
	var wg sync.WaitGroup
	last := len(s.groups) - 1
	for i, g := range s.groups[:last] {
		if wg.Go(func() { outcomes[i] = s.look(ctx, g) }); s.host.Replayed() {
			wg.Wait() // to tell whose question has no answer
		}
	}
	wg.Wait()
	outcomes[last] = s.look(ctx, s.logGroup(), unread...)
	return outcomes
}

// Recheck has the checks of the subjects look now, or all of them. A site's keep to their interval.
func (s *Suite) Recheck(subjects ...string) {
	for _, g := range s.groups {
		if !g.apart && (len(subjects) == 0 || slices.Contains(subjects, g.subject)) {
			g.wake()
		}
	}
}

// Run publishes each look until ctx ends. Events start a look at once, and timers cover the rest.
func (s *Suite) Run(ctx context.Context, publish func(Outcome)) {
	subsystems := map[string]string{"pci": "gpu", "infiniband": "rdma", "nvme": "disk"}
	go watch(ctx, func() error { return system.Watch(ctx, s.host, func() { s.Recheck("runtime") }) })
	go watch(ctx, func() error { return disk.WatchMounts(ctx, s.host, func() { s.Recheck("disk") }) })
	go watch(ctx, func() error { return rdma.Watch(ctx, func() { s.Recheck("rdma") }) })
	go watch(ctx, func() error {
		return host.WatchDevices(ctx, func(subsystem string) { s.Recheck(subsystems[subsystem]) })
	})
	s.run(ctx, publish)
}

func watch(ctx context.Context, follow func() error) {
	for ok := true; ok; ok = host.Sleep(ctx, interval) {
		_ = follow() // the timers cover a broken watch, and host.log tells of the log's
	}
}

func (s *Suite) run(ctx context.Context, publish func(Outcome)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	s.Log.News = func(subject string) {
		s.logGroup().wake()
		// The devices get their look a moment later, so that the log's verdict does not wait for a core.
		time.AfterFunc(eventGap, func() { s.Recheck(subject) })
	}
	s.Log.CatchUp()
	for _, g := range s.groups {
		wg.Go(func() { s.keepLooking(ctx, g, publish) })
	}
	go watch(ctx, func() error { return s.Log.Follow(ctx) })
}

func (s *Suite) keepLooking(ctx context.Context, g *group, publish func(Outcome)) {
	for ctx.Err() == nil {
		select {
		case <-g.due: // this look answers it
		default:
		}
		o := s.look(ctx, g)
		if ctx.Err() != nil {
			return
		}
		if publish(o); g != s.logGroup() && s.Log.Waits() {
			s.logGroup().wake()
		}
		next, gap := g.every, cmp.Or(g.gap, eventGap)
		for _, r := range o.Results {
			if r.Is(gpu.ReasonPaused) || !g.apart && r.Holds() && !r.State.Bad() {
				next = min(next, soon)
			} else if !g.apart && r.State.Bad() {
				next = min(next, interval)
			}
		}
		if g == s.logGroup() {
			gap = 0 // only a new entry wakes it, and those are bounded
		}
		timer := time.After(next)
		if host.Sleep(ctx, gap) {
			select {
			case <-ctx.Done():
			case <-timer:
			case <-g.due:
			}
		}
	}
}
