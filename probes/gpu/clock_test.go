package gpu

import (
	"encoding/json"
	"testing"
	"time"

	"okenode/probes/internal/probetest"
)

func TestAClockJumpNeitherEndsNorLengthensAPause(t *testing.T) {
	for _, jump := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		h := probetest.Host(t, files{"/proc/uptime": "100 0"})
		pause := NewPause(h, time.Minute, "ada")
		pause.Until = pause.Until.Add(-jump)
		stored, err := json.Marshal(pause)
		probetest.Must(t, err)
		for uptime, want := range map[string]bool{"159 0": true, "161 0": false} {
			if probetest.Write(t, h, files{PauseFile.Path: string(stored), "/proc/uptime": uptime}); (Paused(h) != nil) != want {
				t.Errorf("after a jump of %v, at the uptime %s: %v", jump, uptime, Paused(h))
			}
		}
	}
}
