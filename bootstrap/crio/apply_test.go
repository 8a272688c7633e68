package crio

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/test/fakehost"
)

var failed = host.Unit{Loaded: true, State: "failed"}

func TestTriesACopyBeforeWriting(t *testing.T) {
	h, s := machine(t)
	s.ExtraArgs = "--root /var/lib/oke-crio"
	var tried string
	h.On(candidate, func([]string) (string, error) {
		if tried = h.Text(candidateDir + "/50-okenode.conf"); h.Exists(dropInPath) || h.Text(candidateDir+"/10-crio.conf") != h.Text(packaged) {
			t.Error("the drop-in is already in use, or the copy is not whole")
		}
		return "", nil
	})
	expect(t, h.PassOne(s), "ok", "")
	want := []string{candidate + " --root /var/lib/oke-crio --listen /run/okenode/crio.sock"}
	if !slices.Equal(h.Calls, want) || !h.Jobs[0].Trial || tried != h.Text(dropInPath) {
		t.Errorf("calls %q, jobs %+v, tried %q", h.Calls, h.Jobs, tried)
	}
}

func TestWhatCRIORefusesIsNotWrittenOrTriedAgain(t *testing.T) {
	for command, verdict := range map[string]string{validate: "blocked RuntimeConfigInvalid", trial: "blocked RuntimeDidNotStart"} {
		h, s := machine(t)
		h.On(trial, fakehost.Exit(1, "no start"))
		h.On(command, fakehost.Exit(1, `level=fatal msg="validating runtime config: monitor fields translation: failed"`))
		runner := h.Runner(step.Step{Name: "runtime", Planner: s})
		for range 2 {
			expect(t, runner.Pass(t.Context())[0], verdict, "monitor fields translation")
		}
		if h.Exists(dropInPath) || len(h.Called(command)) != 1 || len(h.Called(restart)) > 0 {
			t.Errorf("written: %v; calls %q", h.Exists(dropInPath), h.Calls)
		}
	}
}

func TestRollsBackIfCRIODoesNotComeUp(t *testing.T) {
	for _, c := range []struct {
		before   string
		failures int
		message  string
	}{
		{"", 1, "runs as before"}, {"# earlier", 1, "runs as before"}, {"", 2, "does not start without it either"},
	} {
		h, s := machine(t)
		h.WriteFile(dropInPath, c.before)
		start(h)
		h.On(restart, func([]string) (string, error) {
			if len(h.Called(restart)) <= c.failures {
				return "", errors.New(`systemd's job to restart crio.service ended as "failed"`)
			}
			return "", nil
		})
		runner := h.Runner(step.Step{Name: "runtime", Planner: s})
		for range 2 {
			expect(t, runner.Pass(t.Context())[0], "blocked RuntimeDidNotStart", c.message)
		}
		if h.Text(dropInPath) != c.before || len(h.Called(restart)) != 2 {
			t.Errorf("left %q after %q", h.Text(dropInPath), h.Calls)
		}
	}
}

func TestADeadCRIOIsRepairedWithoutWaitingForADrain(t *testing.T) {
	h, s := machine(t)
	h.Units[unit] = host.Unit{Loaded: true, State: "failed"}
	runner := h.Runner(step.Step{Name: "runtime", Planner: s})
	runner.Workload = func(context.Context) string { return "3 containers run" }
	expect(t, runner.Pass(t.Context())[0], "ok", "")
	if len(h.Called("systemctl restart "+unit)) != 1 {
		t.Errorf("not restarted once: %q", h.Calls)
	}
}

func TestRestartsOnlyForAChangeAndNeverUnderPods(t *testing.T) {
	h, s := machine(t)
	start(h)
	busy := h.Runner(step.Step{Name: "runtime", Planner: s})
	busy.Workload = func(context.Context) string { return "3 containers run" }
	h.Unchanged("a busy node", func() { expect(t, busy.Pass(t.Context())[0], "waiting WorkloadRunning", "") })

	twice := func(restarts int) {
		t.Helper()
		for range 2 {
			if expect(t, h.PassOne(s), "ok", ""); len(h.Called(restart)) != restarts {
				t.Errorf("want %d restarts: %q", restarts, h.Calls)
			}
		}
	}
	twice(1)
	// As after a crash between the write and the restart.
	h.SetUnit(unit, func(u *host.Unit) { u.ActiveSince = time.Unix(1, 0) })
	twice(2)
}
