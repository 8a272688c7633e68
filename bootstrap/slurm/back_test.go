package slurm

import (
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/test/fakehost"
)

func TestReturnConverges(t *testing.T) {
	fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
		m := newMachine(t)
		m.pass("ok")
		m.undo()
		return m.Host, func() step.Planner { return Return{Wanted: true} }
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
			m.expect(m.PassOne(Return{Wanted: true}), c.verdict)
			m.stands(c.wants)
			if m.Exists(stopPath) || m.Exists(recordPath) {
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
	m.expect(m.PassOne(Return{Wanted: true}), "ok", "gpu-1 takes jobs")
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
	m.expect(m.PassOne(Return{Wanted: true}), "failed SlurmUnreachable")
	m.stands(drained)
	m.expect(m.PassOne(Return{Wanted: true}), "ok")
	m.stands("active enabled IDLE")
}

func TestSlurmdIsLeftAloneUnlessAskedForAndThere(t *testing.T) {
	m := newMachine(t)
	m.pass("ok")
	m.Unchanged("a plain leave", func() { m.expect(m.PassOne(Return{}), "skipped NotAsked", "gpu-1 stays drained") })
	m.Units[Unit] = host.Unit{}
	m.Unchanged("a return to no Slurm", func() { m.expect(m.PassOne(Return{Wanted: true}), "blocked NoSlurm") })
}
