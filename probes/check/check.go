// Package check holds the types with which a package declares its checks. probes/probes.go lists the declarations.
package check

import (
	"context"
	"time"

	"okenode/probes/host"
	"okenode/probes/result"
)

// Check judges facts of type F, which one probe gathers for a whole group of checks.
type Check[F any] struct {
	// Name is SUBJECT.WHAT, such as gpu.ecc. The subject decides which Node condition the check counts towards.
	Name string
	// Summary says in one sentence what the check verifies.
	Summary string
	// Reasons are those that it can give, besides the ones in package result that any check can give.
	Reasons []result.Reason
	// OnlyWarns is set if its worst verdict is a warning. Its CannotProbe then hides no fault, and holds no node.
	OnlyWarns bool
	// Judge is a pure function: it reads nothing but the facts.
	Judge func(F) result.Finding
}

// Standalone is a check that gathers its own facts. The fields that it shares with Check mean the same.
type Standalone struct {
	Name      string
	Summary   string
	Reasons   []result.Reason
	OnlyWarns bool
	// Schedule may be left out.
	Schedule Schedule
	// Run reads the machine and gives the verdict. It is never called twice at once.
	Run func(context.Context, *host.Host) result.Finding
}

// Schedule says when a probe runs. The zero value is once a minute, with a deadline of 30 seconds.
type Schedule struct {
	// Subject is gpu, rdma, disk, runtime, host or cluster. An event about that subject runs the probe at once.
	// A standalone check needs it only if its name does not start with it.
	Subject string
	// Interval is the time between two runs while all is well.
	Interval time.Duration
	// ExtraTime is added to the deadline.
	ExtraTime time.Duration
	// MinGap is the least time between two runs, however many events arrive.
	MinGap time.Duration
	// Background is for a slow or costly check. Only Interval starts it, and the daemon's start does not wait for it.
	Background bool
}
