package mig

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/gpu"
	specs "okenode/probes/gpu/cdi"
	"okenode/probes/gpu/layout"
	"okenode/probes/host"
	"okenode/test/fakegpu"
)

var errAway = errors.New("connection refused")

func TestLabelCutsEightGPUsInto56(t *testing.T) {
	m := newMachine(t, 8, "")
	m.set(layout.ConfigLabel, "all-1g.10gb")
	m.expect(m.PassOne(m.step(m.node)), "ok", "all-1g.10gb: 7 x 1g.10gb on 8 GPUs")
	m.has("7 x 1g.10gb on 8 GPUs", success)
	listed, err := m.Tool([]string{"nvidia-smi", "-L"})
	if inSpec := strings.Count(m.Text(specs.DefaultPath), "name: MIG-"); err != nil || strings.Count(listed, "MIG 1g.10gb") != 56 || inSpec != 56 {
		t.Errorf("the spec has %d devices, and nvidia-smi says %v:\n%s", inSpec, err, listed)
	}
	if m.did(); !slices.Equal(m.states, []string{pending, success}) {
		t.Errorf("the states were %q", m.states)
	}
}

func TestRightLayoutIsLeftAloneEvenUnderWork(t *testing.T) {
	onTwo(t, "", func(t *testing.T, m *machine) {
		m.Cut("all-3g.40gb")
		m.Set("busy=1")
		m.pods = []Pod{job, plugin}
		m.ask("all-3g.40gb", "ok", halves)
		m.has(halves, success)
		if m.did(); !slices.Equal(m.states, []string{success}) {
			t.Errorf("the states were %q", m.states)
		}
		m.Unchanged("a second pass", func() { m.pass("ok", halves) })
	})
}

func TestWithNothingAskedTheGPUsStayAndTheStateGoes(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		m.ask("all-3g.40gb", "ok", halves)
		m.ask("", "ok", "no layout is asked for")
		m.has(halves, "")
	})
}

func TestConfigServesUntilTheLabelDiffers(t *testing.T) {
	onTwo(t, "", func(t *testing.T, m *machine) {
		m.settings.Config = "all-3g.40gb"
		if m.pass("ok", halves); m.labels()[layout.ConfigLabel] != "all-3g.40gb" {
			t.Errorf("node affinity would not find the layout in %q", m.labels())
		}
		m.ask("all-1g.10gb", "ok", "gpu.mig.config is all-3g.40gb, and the Node's label wins")
		m.has(sevens, success)
	})
}

func TestConfigIsAppliedBeforeTheJoin(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		m.Remove("/var/lib/kubelet")
		m.Remove(cluster.KubeletConfig)
		clear(m.Units)
		m.away, m.settings.Config = cluster.ErrNotJoined, "all-1g.10gb"
		m.pass("ok", sevens)
		m.has(sevens, "")
	})
}

func TestGateRestoresTheLabelsLayoutWithNoCluster(t *testing.T) {
	for words, afterBoot := range map[string]string{"model=h100": whole, a100: "MIG on, no instances on 2 GPUs"} {
		onTwo(t, words, func(t *testing.T, m *machine) {
			m.settings.Config = "all-3g.40gb"
			m.ask("all-1g.10gb", "ok", sevens)
			m.see(m.follower())
			m.Reboot()
			clear(m.Units)
			m.has(afterBoot, success)

			m.Units[Gate] = host.Unit{State: "activating"}
			m.Unchanged("the daemon beside the gate", func() { m.pass("waiting GateRunning", Gate) })
			m.expect(m.PassOne(m.step(nil)), "ok", sevens)
			m.has(sevens, success)
			if m.did(); !m.Exists(specs.DefaultPath) {
				t.Error("there is no spec")
			}
			m.Units[Gate] = host.Unit{State: "active"}
			m.Unchanged("the daemon after the gate", func() { m.pass("ok", sevens) })
		})
	}
}

func TestWaitsForWorkByNameAndEndsNone(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		m.set(exporterLabel, "true")
		m.pods = []Pod{job, exporter, {Namespace: "web", Name: "front"}}
		m.process("python3", "/dev/nvidia-uvm")
		m.ask("all-1g.10gb", "waiting GPUsInUse", "all-1g.10gb waits for pod ml/train")
		m.has(whole, pending)
		m.pods = m.pods[1:]
		m.Unchanged("waiting", func() { m.pass("waiting GPUsInUse", "waits for python3 (pid 4242)") })
		m.process("nv-hostengine", "/dev/nvidia-uvm") // it computes nothing
		m.pass("ok", sevens)
		m.has(sevens, success)
		m.did()
	})
}

func TestPuttingTheLabelBackCallsAWaitOff(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		m.pods = []Pod{job}
		m.ask("all-1g.10gb", "waiting GPUsInUse", "put the label nvidia.com/mig.config back")
		m.ask("all-disabled", "ok", whole)
		m.has(whole, success)
	})
}

func TestWaitsForAPodThatLandsLate(t *testing.T) {
	for name, labels := range map[string]map[string]string{
		"at once":             nil,
		"after a wait":        {layout.StateLabel: pending},
		"beside the Operator": {layout.DeployPrefix + "device-plugin": "true"},
	} {
		t.Run(name, func(t *testing.T) {
			onTwo(t, "", func(_ *testing.T, m *machine) {
				for key, value := range labels {
					m.set(key, value)
				}
				polls := 0
				m.onPoll = func() {
					if polls++; polls == 2 { // the plan is made
						m.pods = []Pod{job}
					}
				}
				m.ask("all-1g.10gb", "waiting GPUsInUse", "ml/train")
				m.pass("waiting GPUsInUse", "ml/train")
				m.has(whole, pending)
				m.pods = nil
				m.pass("ok", sevens)
				m.did()
			})
		})
	}
}

func TestWaitsWhileTheClusterCannotSayWhichPodsRun(t *testing.T) {
	for name, prepare := range map[string]func(*machine){
		"kubelet runs":               func(*machine) {},
		"containers outlive kubelet": func(m *machine) { clear(m.Units); m.process("conmon", "/dev/null") },
	} {
		t.Run(name, func(t *testing.T) {
			onTwo(t, "", func(_ *testing.T, m *machine) {
				m.set(layout.ConfigLabel, "all-1g.10gb")
				m.see(m.follower())
				prepare(m)
				m.away = errAway
				m.Unchanged("an outage", func() { m.pass("waiting PodsUnknown", "connection refused") })
				m.away = nil
				m.pass("ok", sevens)
			})
		})
	}
}

func TestStandsDownWhereMIGIsSomeoneElses(t *testing.T) {
	for _, c := range []struct{ owner, manager, why string }{
		{"okenode", "true", "mig-manager is on here"},
		{"okenode", "paused-for-driver-upgrade", "mig-manager is on here"},
		{"operator", "false", "gpu.mig.owner is operator"},
		{"okenode", "", "okenode did not join this node"},
	} {
		onTwo(t, "", func(_ *testing.T, m *machine) {
			m.settings.Owner = c.owner
			m.set(layout.ManagerLabel, c.manager)
			m.set(layout.ConfigLabel, "all-1g.10gb")
			m.set(layout.StateLabel, pending)
			m.set(layout.DeployPrefix+"device-plugin", pausedValue)
			m.see(m.follower())
			m.Unchanged(c.why, func() {
				m.pass("skipped NotOurs", c.why)
				m.expect(m.PassOne(m.step(nil)), "skipped NotOurs", c.why)
			})
		})
	}
}

func TestLayoutFollowsALateDriver(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		m.Remove(fakegpu.StatePath)
		m.ask("all-1g.10gb", "skipped DriverNotLoaded", "follows when there is a driver")
		m.Set("")
		m.has(whole, pending)
		m.pass("ok", sevens)
		m.has(sevens, success)
	})
}

func TestGPUsThatCannotBeAskedKeepTheirSuccessAndGetNoChange(t *testing.T) {
	for verdict, prepare := range map[string]func(*machine){
		"warning GPUsUnwell": func(m *machine) { m.Set("lost") },
		"skipped Paused": func(m *machine) {
			if err := gpu.PauseFile.Save(&step.Machine{Host: m.Host.Host}, gpu.NewPause(m.Host.Host, time.Hour, "root")); err != nil {
				t.Error(err)
			}
		},
	} {
		onTwo(t, "", func(_ *testing.T, m *machine) {
			m.ask("all-3g.40gb", "ok", halves)
			prepare(m)
			m.restart()
			m.Unchanged(verdict, func() { m.pass(verdict, "") })
			m.ask("all-1g.10gb", verdict, "")
			m.Set("")
			m.Remove(gpu.PauseFile.Path)
			m.has(halves, pending)
		})
	}
}

func TestRefusedNameLeavesTheGPUsAndSaysTheNearest(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		m.ask("all-3g.40gb", "ok", halves)
		for _, name := range []string{"all-1g.10g", "all-1g.5gb"} {
			m.ask(name, "warning MIGConfigRefused", "did you mean all-1g.10gb?")
			m.has(halves, failed)
		}
		m.ask("all-1g.10gb", "ok", sevens)
		m.has(sevens, success)
	})
}

func TestGPUWithoutMIGCanOnlyBeDisabled(t *testing.T) {
	onTwo(t, "model=a10", func(_ *testing.T, m *machine) {
		m.ask("all-1g.10gb", "warning MIGConfigRefused", "A10 (stand-in) has no MIG")
		m.has("no GPU has MIG", failed)
		m.ask("all-disabled", "ok", "")
		m.has("no GPU has MIG", success)
	})
}

func TestOldDriverThatListsNoProfilesGetsItsLayoutInOneGo(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		m.Set("model=h200", "oldprofiles")
		m.ask("all-1g.18gb", "ok", "")
		m.has("7 x 1g.18gb on 2 GPUs", success)
	})
}

func TestLabelChangesAreNotCappedAsRepairsButDriftIs(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		for range 3 {
			m.ask("all-1g.10gb", "ok", sevens)
			m.ask("all-3g.40gb", "ok", halves)
		}
		for _, verdict := range []string{"ok", "ok", "ok", "warning RepairsExhausted"} {
			m.Cut("all-disabled")
			m.pass(verdict, "")
		}
		m.ask("all-1g.10gb", "ok", sevens)
	})
}

func TestMixedSizesUnderTheSingleStrategyGetANote(t *testing.T) {
	for strategy, notes := range map[string]int{"single": 1, "mixed": 0} {
		onTwo(t, "", func(t *testing.T, m *machine) {
			m.settings.Strategy = strategy
			if res := m.ask("all-balanced", "ok", "1 x 3g.40gb + 1 x 2g.20gb + 2 x 1g.10gb"); len(res.Notes) != notes {
				t.Errorf("%s: got %q", strategy, res.Notes)
			}
		})
	}
}

func TestGateFallsBackOnTheLastGoodLayout(t *testing.T) {
	for name, words := range map[string]string{"all-1g.10g": "", "all-1g.10gb": "create_fails=0"} {
		onTwo(t, "", func(_ *testing.T, m *machine) {
			m.ask("all-3g.40gb", "ok", halves)
			m.set(layout.ConfigLabel, name)
			m.see(m.follower())
			m.Reboot()
			m.Set(words)
			clear(m.Units)
			m.expect(m.PassOne(m.step(nil)), "ok", halves)
		})
	}
}

func TestGateLeavesSomeoneElsesNodeWhoseCredentialIsNotMountedYet(t *testing.T) {
	m := newMachine(t, 1, "")
	m.Remove("/var/lib/kubelet")
	clear(m.Units)
	m.settings.Config = "all-1g.10gb"
	m.Unchanged("the gate", func() { m.expect(m.PassOne(m.step(nil)), "skipped NotOurs", "did not join") })
}
