package host

import (
	"fmt"
	"strings"

	"okenode/probes/result"
)

// Gaps name what some work asked of a Host and got no answer to. A running machine leaves none.
type Gaps []string

// Track runs work, and returns the gaps in what it learnt. Calls may come from many goroutines,
// but one's work must not wait for another's. Work that calls Track itself must do so on a Host from Nested.
func (h *Host) Track(work func()) Gaps {
	r, replaying := h.source().(*replayer)
	if !replaying {
		work()
		return nil
	}
	// Probes keep their own *Host, so only running one at a time shows whose gap it is. A replay never blocks.
	r.tracking.Lock()
	defer r.tracking.Unlock()
	r.takeMissed()
	work()
	return sortedSet(r.takeMissed())
}

// Nested returns the same machine for work that calls Track while a Track of h is running,
// such as the checks that a step's plan runs. Its gaps count as the outer work's too.
func (h *Host) Nested() *Host {
	r, replaying := h.source().(*replayer)
	if !replaying {
		return h
	}
	nested := &Host{Root: h.Root, from: &replayer{header: r.header, answers: r.answers, outer: r}}
	nested.System = queriedSystem{nested}
	return nested
}

func (r *replayer) takeMissed() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	missed := r.missed
	r.missed = nil
	return missed
}

// Qualify returns a finding as unknown, for the given reason, if there are gaps in what it rests on.
// The message keeps the verdict, as that is often right all the same.
func (g Gaps) Qualify(f result.Finding, reason result.Reason) result.Finding {
	if len(g) == 0 {
		return f
	}
	lacks := fmt.Sprintf("%q", g[0])
	if more := len(g) - 1; more > 0 {
		lacks += fmt.Sprintf(" and %d more", more)
	}
	verdict := strings.TrimSpace(string(f.State) + " " + f.Reason)
	if f.Message != "" {
		verdict += ": " + f.Message
	}
	const format = "the bundle has no answer to %s; without that, it looks %s"
	return result.Unknown.Because(reason, format, lacks, verdict).
		Fix("Take a new bundle on the machine, with this okenode and this config.").Redacted()
}
