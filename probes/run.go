package probes

import (
	"cmp"
	"context"
	"time"

	"okenode/probes/disk"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/rdma"
	"okenode/probes/result"
	"okenode/probes/system"
)

const (
	// waitingInterval replaces the interval of a group that has no verdict yet.
	waitingInterval = 15 * time.Second
	// faultInterval replaces that of a group with a fault, so that a repair shows soon.
	faultInterval = time.Minute
	// eventGap merges a burst of events into a few runs.
	eventGap = 250 * time.Millisecond
	// rewatchDelay is how long a broken watch stays down.
	rewatchDelay = time.Minute
)

// subjectOfSubsystem maps the subsystem of a kernel uevent to the checks that it concerns.
var subjectOfSubsystem = map[string]string{"pci": "gpu", "infiniband": "rdma", "nvme": "disk"}

// Run runs the checks until ctx ends. Events start a run at once, and timers cover the rest.
// Each group's goroutine calls publish with its outcomes, so calls may overlap.
func (s *Suite) Run(ctx context.Context, publish func(Outcome)) {
	go keepWatching(ctx, func() error { return system.Watch(ctx, s.host, func() { s.Recheck("runtime") }) })
	go keepWatching(ctx, func() error { return disk.WatchMounts(ctx, s.host, func() { s.Recheck("disk") }) })
	go keepWatching(ctx, func() error { return rdma.Watch(ctx, func() { s.Recheck("rdma") }) })
	go keepWatching(ctx, func() error {
		return host.WatchDevices(ctx, func(subsystem string) { s.Recheck(subjectOfSubsystem[subsystem]) })
	})
	s.runGroups(ctx, publish)
}

// keepWatching restarts a watch whenever it ends.
func keepWatching(ctx context.Context, watch func() error) {
	for {
		_ = watch() // the timers cover a broken watch, and host.log reports the kernel log's
		if !host.Sleep(ctx, rewatchDelay) {
			return
		}
	}
}

// runGroups starts each group's goroutine and the kernel log's reader.
// An Xid goes from that reader, through the log group's goroutine, to publish.
func (s *Suite) runGroups(ctx context.Context, publish func(Outcome)) {
	s.Log.News = func(subject string) {
		s.logGroup().wake()
		// The devices are probed a moment later, so that the log's verdict does not compete for a core.
		time.AfterFunc(eventGap, func() { s.Recheck(subject) })
	}
	s.Log.CatchUp()
	for _, g := range s.groups {
		s.start(ctx, g, publish)
	}
	go keepWatching(ctx, func() error { return s.Log.Follow(ctx) })
	s.followSettings(ctx, publish)
}

// loop is a group's goroutine.
func (s *Suite) loop(ctx context.Context, g *group, publish func(Outcome)) {
	isLog := g == s.logGroup()
	minGap := cmp.Or(g.schedule.MinGap, eventGap)
	if isLog {
		minGap = 0 // only a new entry wakes it, and those are bounded
	}
	for ctx.Err() == nil {
		select {
		case <-g.wakeup: // the run below answers this request
		default:
		}
		s.takeSuccessor(g)
		outcome := s.runGroup(ctx, g)
		if ctx.Err() != nil {
			return
		}
		publish(outcome)
		s.notePublished(g)
		if !isLog && s.Log.Waits() {
			s.logGroup().wake() // the new results may close an entry
		}

		ended := time.Now()
		select {
		case <-ctx.Done():
		case <-time.After(cmp.Or(outcome.next, g.nextInterval(outcome.Results))):
		case <-g.wakeup:
		}
		// The gap is kept only now, so that a group at rest wakes the daemon once for each run.
		if tooEarly := minGap - time.Since(ended); tooEarly > 0 {
			host.Sleep(ctx, tooEarly)
		}
	}
}

// nextInterval shortens the group's interval while one of its checks does not pass.
func (g *group) nextInterval(results []result.Result) time.Duration {
	next := g.schedule.Interval
	for _, res := range results {
		switch {
		case res.Is(gpu.ReasonPaused):
			next = min(next, waitingInterval)
		case g.schedule.Background:
			// It keeps to its interval.
		case res.State.Bad():
			next = min(next, faultInterval)
		case res.Holds():
			next = min(next, waitingInterval)
		}
	}
	return next
}
