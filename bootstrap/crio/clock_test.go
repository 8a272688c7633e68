package crio

import (
	"os"
	"testing"
	"time"

	"okenode/probes/host"
)

func TestClockJumpRestartsNothing(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for name, c := range map[string]struct {
		written, started time.Duration
		restarts         int
	}{
		"no jump, and written since the start": {-time.Minute, -2 * time.Minute, 1},
		"set back between write and start":     {year, -2 * time.Minute, 0},
		"set forward after a boot in the past": {-time.Hour, -year, 0},
	} {
		h, s := machine(t)
		expect(t, h.PassOne(s), "ok", "")
		h.WriteFile("/proc/uptime", "600 0\n")
		h.SetUnit(unit, func(u *host.Unit) { u.State, u.ActiveSince = "active", time.Now().Add(c.started) })
		if err := os.Chtimes(h.Path(dropInPath), time.Time{}, time.Now().Add(c.written)); err != nil {
			t.Fatal(err)
		}
		if expect(t, h.PassOne(s), "ok", ""); len(h.Called(restart)) != c.restarts {
			t.Errorf("%s: %q", name, h.Calls)
		}
	}
}
