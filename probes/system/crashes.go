package system

import (
	"time"

	"okenode/probes/trend"
)

const (
	// A service is in a crash loop once it has died loopCrashes times within loopWindow,
	// and until it has stayed up for loopOver.
	loopCrashes = 3
	loopWindow  = 10 * time.Minute
	loopOver    = 5 * time.Minute
)

// history is what earlier probes have shown of a service. Its times count from boot.
type history struct {
	down trend.Streak
	// answered is set once the service has answered. Before that kubelet may well exit a few times,
	// as it waits for CRI-O.
	answered bool
	restarts uint32
	deaths   []time.Duration
}

// countDeaths takes the deaths since the last probe from systemd's count of restarts.
func (h *history) countDeaths(s service, now time.Duration) {
	if s.unit.State == "" { // systemd did not answer
		return
	}
	if s.unit.Restarts < h.restarts { // a person has restarted it, which resets the count
		h.deaths = nil
	}
	if h.answered && s.unit.Restarts > h.restarts {
		for range min(s.unit.Restarts-h.restarts, loopCrashes) {
			h.deaths = append(h.deaths, now)
		}
		h.deaths = h.deaths[max(0, len(h.deaths)-loopCrashes):]
	}
	h.restarts = s.unit.Restarts
	if s.answerErr == nil {
		h.answered = true
	}
}

func (h *history) inCrashLoop(now time.Duration) bool {
	if len(h.deaths) < loopCrashes {
		return false
	}
	first, last := h.deaths[0], h.deaths[loopCrashes-1]
	return last-first <= loopWindow && now-last < loopOver
}
