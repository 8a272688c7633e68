package slurm

import (
	"context"
	"slices"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

var (
	lostGPU = result.Result{Name: "gpu.count", Finding: result.Failed.Because(result.Reason{Code: "GPULost"}, "7 of 8").Fix("Reboot the node.")}
	hung    = result.Result{Name: "gpu.driver", Finding: result.Unknown.Because(result.Reason{Code: "NVMLTimeout"}, "no answer")}
)

func toSlurm(faults ...result.Result) Return {
	return Return{Wanted: true, Faults: func(context.Context) []result.Result { return faults }}
}

func TestReturnConverges(t *testing.T) {
	fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
		m := newMachine(t)
		m.pass("ok")
		m.undo()
		return m.Host, func() step.Planner { return toSlurm() }
	})
}

func TestResumesOnlyItsOwnDrain(t *testing.T) {
	const notOurs, back = "warning DrainNotOurs", "active enabled IDLE"
	nothing := func(*machine) {}
	theirs := func(m *machine) { m.state, m.reason = "IDLE+DRAIN", "bad GPU, State=IDLE" }
	forget := func(m *machine) { m.Remove(host.StateDir) }
	for name, c := range map[string]struct {
		before, since  func(*machine)
		verdict, wants string
	}{
		"ours":                 {nothing, nothing, "ok", back},
		"ours, and silent":     {nothing, func(m *machine) { m.state, m.reason = "DOWN*+DRAIN", ourReason+" : Not responding" }, "ok", back},
		"ours, with no record": {nothing, forget, "ok", back},
		"slurmd was disabled":  {func(m *machine) { m.enable(false) }, nothing, "ok", "active disabled IDLE"},
		"drained before":       {theirs, nothing, notOurs, back + "+DRAIN bad GPU, State=IDLE"},
		"before, no record":    {theirs, forget, notOurs, back + "+DRAIN " + theirReason},
		"drained since":        {nothing, theirs, notOurs, back + "+DRAIN bad GPU, State=IDLE"},
		"added to since":       {nothing, func(m *machine) { m.reason += "; bad GPU" }, notOurs, back + "+DRAIN " + ourReason + "; bad GPU"},
		"down before":          {func(m *machine) { m.state, m.reason = "DOWN", "repair" }, nothing, notOurs, "active enabled DOWN+DRAIN repair"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			c.before(m)
			m.pass("ok")
			c.since(m)
			m.undo()
			m.expect(m.PassOne(toSlurm()), c.verdict)
			m.stands(c.wants)
			if m.Exists(stopPath) || m.Exists(recordFile.Path) {
				t.Errorf("left behind: %q", m.Tree())
			}
		})
	}
}

func TestCallingTheMoveOffLeavesSlurmdRunning(t *testing.T) {
	m := newMachine(t)
	m.queue = training
	m.pass("waiting SlurmJobsRunning")
	m.undo()
	m.expect(m.PassOne(toSlurm()), "ok", "gpu-1 takes jobs")
	m.stands("active enabled IDLE")
	if calls := m.Called("systemctl"); len(calls) > 0 {
		t.Errorf("calls: %q", calls)
	}
}

func TestReturnWaitsForTheControllerWithSlurmdStarted(t *testing.T) {
	m := newMachine(t)
	m.pass("ok")
	m.undo()
	for range 2 {
		m.Once("scontrol", fakehost.Exit(1, refused))
	}
	m.expect(m.PassOne(toSlurm()), "failed SlurmUnreachable")
	m.stands(drained)
	m.expect(m.PassOne(toSlurm()), "ok")
	m.stands("active enabled IDLE")
}

func TestSlurmdIsLeftAloneUnlessAskedForAndThere(t *testing.T) {
	m := newMachine(t)
	m.pass("ok")
	m.Unchanged("a plain leave", func() { m.expect(m.PassOne(Return{}), "skipped NotAsked", "gpu-1 stays drained") })
	m.Units[Unit] = host.Unit{}
	m.Unchanged("a return to no Slurm", func() { m.expect(m.PassOne(toSlurm()), "blocked NoSlurm") })
}

func TestAnUnfitNodeStaysDrainedUntilItsChecksPass(t *testing.T) {
	const lost, back = "okenode: GPULost (gpu.count failed)", "active enabled IDLE"
	nothing := func(*machine) {}
	theirs := func(m *machine) { m.state, m.reason = "IDLE+DRAIN", "bad cable" }
	for name, c := range map[string]struct {
		before, since   func(*machine)
		fault           result.Result
		unfit, repaired string
	}{
		"a lost GPU":     {nothing, nothing, lostGPU, back + "+DRAIN " + lost, back},
		"no verdict":     {nothing, nothing, hung, back + "+DRAIN okenode: NVMLTimeout (gpu.driver unknown)", back},
		"no record":      {nothing, func(m *machine) { m.Remove(host.StateDir) }, lostGPU, back + "+DRAIN " + lost, back},
		"resumed since":  {nothing, func(m *machine) { m.state, m.reason = "IDLE", "" }, lostGPU, back + "+DRAIN " + lost, back},
		"drained before": {theirs, nothing, lostGPU, back + "+DRAIN bad cable; " + lost, back + "+DRAIN bad cable"},
		"drained since":  {nothing, theirs, lostGPU, back + "+DRAIN bad cable; " + lost, back + "+DRAIN bad cable"},
		"only down": {
			nothing, func(m *machine) { m.state, m.reason = "DOWN", "Not responding" },
			lostGPU, "active enabled DOWN+DRAIN " + lost, back,
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			c.before(m)
			m.pass("ok")
			c.since(m)
			m.undo()
			m.expect(m.PlanOne(toSlurm(c.fault)), "warning NodeUnfit", "stays drained", c.fault.Name)

			m.Changing = nil
			res := m.PassOne(toSlurm(c.fault))
			m.expect(res, "failed NodeUnfit", c.fault.Message)
			m.stands(c.unfit)
			if !strings.Contains(res.Remedy, c.fault.Remedy) || !strings.Contains(res.Remedy, "State=RESUME") {
				t.Errorf("the remedy is %q", res.Remedy)
			}
			if !strings.Contains(m.Changing[0], "State=DRAIN") {
				t.Errorf("slurmd could get a job before the drain: %q", m.Changing)
			}
			m.Unchanged("a second run", func() { m.expect(m.PassOne(toSlurm(c.fault)), "failed NodeUnfit") })

			m.PassOne(toSlurm())
			m.stands(c.repaired)
		})
	}
}

func TestTheReasonInSlurmFollowsTheGravestFault(t *testing.T) {
	m := newMachine(t)
	m.pass("ok")
	m.undo()
	m.expect(m.PassOne(toSlurm(lostGPU, hung)), "failed NodeUnfit", "also, gpu.driver has no verdict")
	m.expect(m.PassOne(toSlurm(hung)), "failed NodeUnfit")
	m.stands("active enabled IDLE+DRAIN okenode: NVMLTimeout (gpu.driver unknown)")
}

func TestSlurmdIsNotStartedOnAnUnfitNodeThatCannotBeDrained(t *testing.T) {
	m := newMachine(t)
	m.Units[Unit] = host.Unit{Loaded: true}
	m.On("scontrol", fakehost.Exit(1, refused))
	m.Unchanged("a return", func() { m.expect(m.PassOne(toSlurm(lostGPU)), "failed NodeUnfit", "slurmd is not started") })
}

func TestAConfiglessUnfitNodeGetsItsReasonOnceSlurmdRuns(t *testing.T) {
	m := newMachine(t)
	m.pass("ok")
	m.undo()
	m.Once("scontrol", fakehost.Exit(1, "Could not establish a configuration source"))
	m.expect(m.PassOne(toSlurm(lostGPU)), "failed NodeUnfit")
	if slices.ContainsFunc(m.Calls, func(call string) bool { return strings.Contains(call, "RESUME") }) {
		t.Errorf("calls: %q", m.Calls)
	}
	m.stands("active enabled IDLE+DRAIN okenode: GPULost (gpu.count failed)")
}

func TestANodeThatIsSlurmsAlreadyIsNotDrained(t *testing.T) {
	m := newMachine(t)
	m.Unchanged("a return", func() { m.expect(m.PassOne(toSlurm(lostGPU)), "ok", "takes jobs") })
}
