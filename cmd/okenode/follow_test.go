package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"okenode/agent/report"
	"okenode/bootstrap/upgrade"
	"okenode/probes/host"
	"okenode/test/fakehost"
)

func TestFollowingWaitsOutAnUpgradeAndNotAMachineThatHasLeft(t *testing.T) {
	status := func(phase report.Phase) string {
		return fmt.Sprintf(`{"version": 1, "pid": %d, "phase": %q}`, os.Getpid(), phase)
	}
	ended, end := context.WithCancel(t.Context())
	end()
	for name, c := range map[string]struct {
		files map[string]string
		waits bool
	}{
		"ready":                   {map[string]string{report.StatusFile.Path: status(report.Ready)}, false},
		"ready, with an upgrade":  {map[string]string{report.StatusFile.Path: status(report.Ready), upgrade.RequestFile.Path: "{}"}, true},
		"blocked in an upgrade":   {map[string]string{report.StatusFile.Path: status(report.Blocked), upgrade.RequestFile.Path: "{}"}, false},
		"held":                    {map[string]string{report.StatusFile.Path: status(report.Held)}, true},
		"a daemon yet to start":   {nil, true},
		"a machine that has left": {map[string]string{host.ConfigDir + "/left.json": "{}"}, false},
	} {
		err := new(cli).follow(ended, fakehost.New(t, c.files).Host, defaultWait)
		if strings.Contains(fmt.Sprint(err), "stopped waiting") != c.waits {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestFollowingFailsAtOnceWhenOnlyAPersonCanLiftTheCordon(t *testing.T) {
	status := fmt.Sprintf(`{"version": 1, "pid": %d, "phase": "Held", "cordon": "kept", "cordonNote": "kubectl uncordon n"}`, os.Getpid())
	err := new(cli).follow(t.Context(), fakehost.New(t, map[string]string{report.StatusFile.Path: status}).Host, defaultWait)
	if !strings.Contains(fmt.Sprint(err), "kubectl uncordon n") {
		t.Errorf("got %v", err)
	}
}
