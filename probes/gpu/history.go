package gpu

import (
	"cmp"
	"time"

	"okenode/probes/gpu/sample"
	"okenode/probes/trend"
)

const (
	// rateWindow is the period over which counters and slowdowns add up.
	rateWindow = 10 * time.Minute
	// sustained separates a slowdown or heat that is a fault from one that follows a burst of load.
	sustained = 5 * time.Minute
	// queryGrace is how long a GPU's queries may fail before that is a fault.
	queryGrace = 2 * time.Minute
	// maxSampleGap limits how much slowed time one sample can stand for.
	maxSampleGap = 90 * time.Second
)

// history is what the earlier samples of one GPU add up to. Its times are uptimes.
type history struct {
	narrow, hot, queriesFail, migIncomplete trend.Streak
	replays, linkRecoveries                 trend.Counter

	// slowedTime follows slowedTotal, so that a slowdown that comes and goes adds up.
	slowedTime    trend.Counter
	slowedTotal   time.Duration
	slowdownCause string
	seenFullSpeed bool
	lastSampled   time.Duration
}

// observed is a GPU's sample, with what its history adds.
type observed struct {
	sample.GPU
	// Each of these has lasted long enough to count.
	staysNarrow, staysHot, queriesKeepFailing, migStaysIncomplete bool
	// slowedBy is the cause of a sustained slowdown. It stays for an hour, because the cordon
	// would otherwise clear the fault by emptying the node.
	slowedBy string
	// seenFullSpeed is set once the GPU has been seen without a slowdown.
	seenFullSpeed bool
	// These are the highest rises within any rateWindow of the last hour.
	recentReplays, recentLinkRecoveries uint64
}

// observe adds a GPU's sample to its history.
func (p *Probe) observe(g sample.GPU, f *Facts, now time.Duration) observed {
	past := cmp.Or(p.histories[g.Address], &history{})
	p.histories[g.Address] = past
	if g.PCIeReplays.Known() {
		past.replays.See(uint64(g.PCIeReplays.Value), now)
	}
	if g.PeerLinkRecoveries.Known() {
		past.linkRecoveries.See(g.PeerLinkRecoveries.Value, now)
	}
	slowedBy := past.trackSlowdown(slowdownCause(g), now)
	_, migIncomplete := incompleteMIGChange(g)
	return observed{
		GPU:                  g,
		staysNarrow:          past.narrow.See(isNarrow(f.shape, g), now, 0),
		staysHot:             past.hot.See(overheating(g) != "", now, sustained),
		queriesKeepFailing:   past.queriesFail.See(g.Unanswered > 0, now, queryGrace),
		migStaysIncomplete:   past.migIncomplete.See(migIncomplete, now, migGrace),
		slowedBy:             slowedBy,
		seenFullSpeed:        past.seenFullSpeed,
		recentReplays:        past.replays.Peak(rateWindow),
		recentLinkRecoveries: past.linkRecoveries.Peak(rateWindow),
	}
}

// trackSlowdown takes the cause of the present slowdown, if any, and returns that of a sustained one.
func (h *history) trackSlowdown(cause string, now time.Duration) string {
	sampledBefore := h.slowedTime.Last != nil
	if cause == "" {
		h.seenFullSpeed = true
	} else if sampledBefore {
		h.slowedTotal += min(now-h.lastSampled, maxSampleGap)
		h.slowdownCause = cause
	}
	h.slowedTime.See(uint64(h.slowedTotal), now)
	h.lastSampled = now
	if h.slowedTime.Peak(rateWindow) > uint64(sustained) {
		return h.slowdownCause
	}
	return ""
}
