package mig

import (
	"fmt"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/gpu"
	"okenode/probes/gpu/layout"
	"okenode/probes/result"
)

func (m *machine) follower() *Owner {
	return NewOwner(&step.Machine{Host: m.Host.Host}, m.settings.Owner == "operator")
}

func (m *machine) see(f *Owner) (news bool) {
	m.t.Helper()
	news, err := f.Follow(m.labels())
	if err != nil {
		m.t.Fatal(err)
	}
	return news
}

func TestOnlyLabelsThatTheStepReadsAreNews(t *testing.T) {
	m := newMachine(t, 1, "")
	f := m.follower()
	for _, c := range []struct {
		key, value string
		news       bool
	}{
		{"rack", "1", true}, // the first sight
		{"rack", "2", false},
		{layout.ConfigLabel, "all-enabled", true},
		{layout.ConfigLabel, "all-enabled", false},
		{layout.StateLabel, failed, true},
		{exporterLabel, "true", false},
		{exporterLabel, pausedValue, true},
		{layout.ManagerLabel, "true", true},
	} {
		if m.set(c.key, c.value); m.see(f) != c.news {
			t.Errorf("%+v: got the opposite", c)
		}
	}
}

func TestOperatorsChangePausesTheProbesAndOursCordons(t *testing.T) {
	for _, c := range []struct {
		owner, manager, state string
		paused, changing      bool
	}{
		{"okenode", "true", pending, true, false},
		{"okenode", "true", "rebooting", true, false},
		{"operator", "", pending, true, false},
		{"okenode", "true", failed, false, false},
		{"okenode", "false", pending, false, true},
		{"okenode", "false", success, false, false},
	} {
		m := newMachine(t, 1, "")
		m.settings.Owner = c.owner
		f := m.follower()
		m.set(layout.ManagerLabel, c.manager)
		m.set(layout.StateLabel, c.state)
		if m.see(f); (gpu.Paused(m.Host.Host) != nil) != c.paused || NeedsEmptyNode(f.operatorOwns, m.labels(), result.Result{}, false) != c.changing {
			t.Errorf("%+v: got %v and %v", c, gpu.Paused(m.Host.Host), NeedsEmptyNode(f.operatorOwns, m.labels(), result.Result{}, false))
		}
		m.set(layout.StateLabel, success)
		if m.see(f); gpu.Paused(m.Host.Host) != nil {
			t.Errorf("%+v: the pause outlasts the change", c)
		}
	}
}

func TestOperatorsChangeThatNeverEndsPausesForAWhileOnly(t *testing.T) {
	m := newMachine(t, 1, "")
	f := m.follower()
	m.set(layout.ManagerLabel, "true")
	m.set(layout.StateLabel, pending)
	for i, paused := range []bool{true, true, false, false} {
		m.WriteFile("/proc/uptime", fmt.Sprint(100+i*int(operatorPause.Seconds())/2))
		m.set(layout.ConfigLabel, fmt.Sprint("try-", i)) // news must not renew it
		if m.see(f); (gpu.Paused(m.Host.Host) != nil) != paused {
			t.Errorf("after %d halves of the limit: got %v", i, gpu.Paused(m.Host.Host))
		}
	}
}
