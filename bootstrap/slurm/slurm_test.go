package slurm

import (
	"strings"
	"testing"

	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

func TestBlocksWhileSlurmCanUseTheMachine(t *testing.T) {
	for name, c := range map[string]struct {
		unit          host.Unit
		process, want string
	}{
		"not installed":   {host.Unit{}, "sshd", "skipped NoSlurm"},
		"disabled":        {host.Unit{Loaded: true, State: "failed"}, "sshd", "skipped NoSlurm"},
		"active":          {host.Unit{State: "active"}, "slurmd", "blocked SlurmActive slurmd is active"},
		"about to start":  {host.Unit{Queued: true}, "sshd", "blocked SlurmActive"},
		"started by hand": {host.Unit{}, "slurmd", "blocked SlurmActive Slurm still runs slurmd (pid 77)"},
		"a job is left":   {host.Unit{}, "slurmstepd", "blocked SlurmActive Slurm still runs slurmstepd (pid 77)"},
		"only stopped":    {host.Unit{Enabled: true}, "sshd", "blocked SlurmEnabled"},
	} {
		h := fakehost.New(t, map[string]string{"/proc/77/comm": c.process + "\n"})
		h.Units["slurmd.service"] = c.unit
		res := h.PlanOne(Step{})
		if !strings.HasPrefix(string(res.State)+" "+res.Reason+" "+res.Message, c.want) || len(res.Changes) > 0 || res.State.Bad() != (res.Remedy != "") {
			t.Errorf("%s: got %+v, want %s", name, res, c.want)
		}
	}
}

func TestCapturedTreeThatDoesNotTellIsUnknown(t *testing.T) {
	h, err := host.Capture(fakehost.New(t, map[string]string{"/lib/systemd/system/slurmd.service": ""}).Root)
	if err != nil {
		t.Fatal(err)
	}
	if plan, err := (Step{}).Plan(t.Context(), h); err != nil || plan.State != result.Unknown {
		t.Errorf("got %+v, %v", plan, err)
	}
}
