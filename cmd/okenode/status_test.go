package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"okenode/agent/config"
	"okenode/agent/report"
	"okenode/test/fakehost"
)

func TestStatusBelievesOnlyADaemonThatRuns(t *testing.T) {
	pid := os.Getpid()
	stat := func(state string, start int) string {
		return fmt.Sprintf("%d (okenode) %s %s%d 0 0\n", pid, state, strings.Repeat("0 ", 18), start)
	}
	for name, c := range map[string]struct {
		pidStart int
		stat     string
		want     string
	}{
		"it runs":                    {500, stat("S", 500), "Ready"},
		"its PID has been reused":    {500, stat("S", 900), "Stopped: daemon.alive failed (DaemonStopped): the daemon does not run"},
		"reused, and suspended":      {500, stat("T", 900), "the daemon does not run"},
		"it has exited":              {500, stat("Z", 500), "the daemon does not run"},
		"it is suspended":            {500, stat("T", 500), "Stopped: daemon.alive failed (DaemonStopped): the daemon is suspended"},
		"/proc hides it":             {500, "", "Ready"},
		"it has given no start time": {0, stat("S", 900), "Ready"},
	} {
		status := fmt.Sprintf(`{"version": 1, "phase": "Ready", "pid": %d, "pidStart": %d}`, pid, c.pidStart)
		h := fakehost.New(t, map[string]string{
			config.DefaultPath:                "",
			report.StatusFile.Path:            status,
			fmt.Sprintf("/proc/%d/stat", pid): c.stat,
		})
		got, err := readStatus(h.Host)
		if err != nil || !strings.Contains(got.Line(), c.want) {
			t.Errorf("%s: got %q, %v; want %q", name, got.Line(), err, c.want)
		}
	}
}
