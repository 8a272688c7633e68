package mig

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/gpu"
	specs "okenode/probes/gpu/cdi"
	"okenode/probes/gpu/layout"
	"okenode/probes/host"
	"okenode/test/fakegpu"
	"okenode/test/fakehost"
)

const (
	stop      = "systemctl stop "
	start     = "systemctl start "
	orderJob  = "flock "
	resetBoth = "nvidia-smi -r -i 0000:0f:00.0,0000:2d:00.0"
)

func TestConverges(t *testing.T) {
	fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
		m := newMachine(t, 1, a100)
		m.startMonitor()
		m.needReset()
		m.pods = []Pod{plugin, exporter}
		m.set(exporterLabel, "true")
		m.set(layout.ConfigLabel, "all-balanced")
		return m.Host, func() step.Planner { return m.step(m.node) }
	})
}

func TestOperatorsPodsAreAwayForTheChangeAndAFalseStays(t *testing.T) {
	onTwo(t, "", func(t *testing.T, m *machine) {
		m.set(exporterLabel, "true")
		m.set(layout.DeployPrefix+"dcgm", "false")
		m.pods = []Pod{exporter}
		m.Once("nvidia-ctk cdi", func(argv []string) (string, error) {
			if labels := m.labels(); labels[exporterLabel] != pausedValue || labels[layout.DeployPrefix+"dcgm"] != "false" || gpu.PausedForChange(m.Host.Host) == nil {
				t.Errorf("before the spec is there, the probes run or the labels are %q", labels)
			}
			return m.Tool(argv)
		})
		m.ask("all-1g.10gb", "ok", sevens)
		if labels := m.labels(); labels[exporterLabel] != "true" || labels[layout.DeployPrefix+"dcgm"] != "false" || len(labels) != 5 || len(m.Called("nvidia-ctk cdi")) != 1 {
			t.Errorf("got %q after %q", labels, m.Calls)
		}
		m.did()
	})
}

func TestOperatorsPodThatDoesNotLeaveFailsTheChange(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		m.set(exporterLabel, "true")
		m.pods, m.stuck = []Pod{exporter}, true
		m.ask("all-1g.10gb", "warning MIGChangeFailed", "have not left within 5m0s: gpu-operator/exporter; nothing was changed")
		m.has(whole, failed)
		m.did()
	})
}

func TestOutageWhileThePodsLeaveIsAWaitAndNoFailure(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		m.set(exporterLabel, "true")
		m.set(layout.ConfigLabel, "all-1g.10gb")
		m.see(m.follower())
		m.onPoll = func() {
			if m.labels()[exporterLabel] == pausedValue {
				m.away = errAway
			}
		}
		m.pass("waiting PodsUnknown", "connection refused")
		m.onPoll, m.away = nil, nil
		m.pass("ok", sevens)
		m.has(sevens, success)
	})
}

func TestOnlyAPlainPluginIsRestarted(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		m.pods = []Pod{plugin, {Name: "nvidia-device-plugin-of-no-daemonset"}, {Name: "rdma", DaemonSet: "rdma-device-plugin"}}
		m.ask("all-1g.10gb", "ok", sevens)
		m.did("delete kube-system/plugin")
		m.pass("ok", sevens)
		m.did()
	})
}

func TestA100sHoldersStopForTheModeAndStartAgain(t *testing.T) {
	onTwo(t, a100, func(_ *testing.T, m *machine) {
		const site = "site.service"
		m.settings.Services, m.Units[site] = host.List{site}, host.Unit{State: "active"}
		m.startMonitor()
		m.needReset()
		m.ask("all-1g.10gb", "ok", sevens)
		m.has(sevens, success)
		m.did(stop+site, stop+monitor, resetBoth, start+monitor, start+site)

		m.ask("all-3g.40gb", "ok", halves) // the mode stays
		m.did()
		m.ask("all-disabled", "ok", whole) // this driver now changes the mode once nothing holds it
		m.did(stop+site, stop+monitor, start+monitor, start+site)
	})
}

func TestResetSparesTheLayoutOfAGPUThatNoEntryCovers(t *testing.T) {
	onTwo(t, a100, func(_ *testing.T, m *machine) {
		m.settings.Layouts = "{version: v1, mig-configs: {first-whole: [{devices: [0], mig-enabled: false}]}}"
		m.Cut("all-3g.40gb")
		m.needReset()
		m.ask("first-whole", "ok", "")
		m.has("MIG off on 1 GPU; 2 x 3g.40gb on 1 GPU", success)
		m.did(resetBoth)
	})
}

func TestStoppedServicesStartAgainAfterACrash(t *testing.T) {
	for _, c := range []struct{ at, then, want string }{
		{stop + "nvidia-persistenced", "all-1g.10gb", sevens},
		{"nvidia-smi", "all-1g.10gb", sevens},
		{"nvidia-smi", "all-disabled", whole},
	} {
		onTwo(t, a100, func(t *testing.T, m *machine) {
			m.Units["nvidia-persistenced.service"] = host.Unit{State: "active"}
			m.startMonitor()
			m.needReset()
			ctx, crash := context.WithCancel(t.Context())
			defer crash()
			m.Once(c.at, func([]string) (string, error) {
				m.Once(start+"nvidia-persistenced", fakehost.Exit(1, "dead")) // the stand-in's systemd would obey the dead
				m.Once(start+monitor, fakehost.Exit(1, "dead"))
				m.On("systemctl enqueue", fakehost.Exit(1, "dead"))
				crash()
				return "", ctx.Err()
			})
			m.set(layout.ConfigLabel, "all-1g.10gb")
			m.restart()
			if m.daemon.Pass(ctx); m.Exists("/held") {
				t.Fatalf("the crash left nothing stopped: %q", m.Calls)
			}
			m.On(start+"nvidia-persistenced", fakehost.Say(""))
			m.On(start+monitor, fakehost.Say(""))

			m.restart()
			m.ask(c.then, "ok", c.want)
			if m.has(c.want, success); m.Units[monitor].State != "active" || m.Units["nvidia-persistenced.service"].State != "active" {
				t.Errorf("%+v: got %+v", c, m.Units)
			}
		})
	}
}

func TestChangesAndTheResetRunAsJobsThatOutliveTheDaemon(t *testing.T) {
	onTwo(t, a100, func(t *testing.T, m *machine) {
		m.Units["nvidia-cdi-refresh.path"] = host.Unit{State: "active"}
		m.startMonitor()
		m.needReset()
		m.ask("all-1g.10gb", "ok", sevens)
		var programs []string
		for _, job := range m.Jobs {
			programs = append(programs, job.Argv[0])
			if job.Argv[0] == "nvidia-smi" && !slices.Equal(job.Before, []string{monitor}) {
				t.Errorf("the reset holds back %q", job.Before)
			}
		}
		if want := []string{"flock", "nvidia-smi", "flock"}; !slices.Equal(slices.Compact(programs), want) {
			t.Errorf("the jobs are %q, want %q", programs, want)
		}
	})
}

func TestDaemonThatStopsDuringAResetLeavesNoServiceStopped(t *testing.T) {
	onTwo(t, a100, func(t *testing.T, m *machine) {
		m.startMonitor()
		m.needReset()
		ctx, stopDaemon := context.WithCancel(t.Context())
		defer stopDaemon()
		m.Once("nvidia-smi", func([]string) (string, error) {
			m.Once(start+monitor, fakehost.Exit(1, "canceled")) // the stand-in's systemd ignores the context
			stopDaemon()
			return "", ctx.Err()
		})
		m.set(layout.ConfigLabel, "all-1g.10gb")
		m.restart()
		m.daemon.Pass(ctx)
		m.did(stop+monitor, resetBoth, start+monitor, "systemctl enqueue "+monitor)
	})
}

func TestRefusedResetFailsOnceAndTheEarlierLayoutIsBack(t *testing.T) {
	for why, prepare := range map[string]func(*machine){
		"needs a reset, which was refused": func(m *machine) { m.Set(a100, "noreset") },
		"are held by collectd (pid 4242)":  func(m *machine) { m.process("collectd", "/dev/nvidiactl") },
	} {
		onTwo(t, a100, func(_ *testing.T, m *machine) {
			m.ask("all-3g.40gb", "ok", halves)
			m.startMonitor()
			prepare(m)
			m.ask("all-disabled", "warning MIGChangeFailed", why)
			m.has(halves, failed)
			m.did(stop+monitor, resetBoth, start+monitor)
			m.Unchanged("a later pass", func() { m.pass("warning MIGChangeFailed", "the earlier layout is back: "+halves) })
		})
	}
}

func TestFailureIsTriedAgainOnlyWhenAsked(t *testing.T) {
	for name, again := range map[string]func(*machine){
		"a restart":      (*machine).restart,
		"another layout": func(m *machine) { m.ask("all-3g.40gb", "ok", halves) },
		"no label":       func(m *machine) { m.ask("", "ok", "") },
		"a refused name": func(m *machine) { m.ask("again", "warning MIGConfigRefused", "") },
	} {
		t.Run(name, func(t *testing.T) {
			onTwo(t, "create_fails=0", func(t *testing.T, m *machine) {
				m.Cut("all-3g.40gb")
				m.set(exporterLabel, "true")
				m.ask("all-balanced", "warning MIGChangeFailed",
					"all-balanced failed: GPU 0000:0f:00.0: cannot create an instance of 1g.10gb: Unknown Error (NVML code 999); the earlier layout is back: "+halves)
				if m.has(halves, failed); !m.Exists(specs.DefaultPath) {
					t.Error("the earlier layout has no spec")
				}
				m.Set("")
				m.Unchanged("a later pass", func() { m.pass("warning MIGChangeFailed", "systemctl restart okenode") })
				again(m)
				m.ask("all-balanced", "ok", "")
			})
		})
	}
}

func TestSaysSoIfTheEarlierLayoutCannotBeRestored(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		m.Cut("all-1g.10gb")
		m.Set("create_fails=0")
		m.ask("all-balanced", "warning MIGChangeFailed", "could not be restored either")
		m.ask("all-3g.40gb", "ok", halves)
	})
}

func TestInstanceThatTheDriverCallsBusyIsNotDestroyed(t *testing.T) {
	onTwo(t, "", func(_ *testing.T, m *machine) {
		m.Cut("all-3g.40gb")
		m.Set("busy=1")
		m.ask("all-1g.10gb", "warning MIGChangeFailed", "In use by another client")
		m.has(halves, failed)
		m.did()
	})
}

func TestKillInMidChangeConvergesOrGoesAllTheWayBack(t *testing.T) {
	for _, c := range []struct{ words, verdict, want, state string }{
		{"", "ok", sevens, success},
		{"create_fails=0", "warning MIGChangeFailed", whole, failed},
	} {
		m := newMachine(t, 2, "", "slow 200")
		m.set(layout.ConfigLabel, "all-1g.10gb")
		ctx, kill := context.WithCancel(t.Context())
		m.Once(orderJob, func(argv []string) (string, error) { // the job dies together with the daemon
			go func() {
				for !strings.Contains(m.Text(fakegpu.StatePath+".mig"), "instance") && host.Sleep(ctx, time.Millisecond) {
					continue
				}
				kill()
			}()
			return "", exec.CommandContext(ctx, argv[0], argv[1:]...).Run()
		})
		m.restart()
		m.daemon.Pass(ctx)
		if got := layout.Summary(layout.Current(m.Order())); got == whole || got == sevens {
			t.Fatalf("the kill left %s", got)
		}
		m.Set(c.words)
		m.expect(m.PassOne(m.step(m.node)), c.verdict, "")
		m.has(c.want, c.state)
	}
}

func TestSpecOfVanishedDevicesGoesEvenIfNoNewOneCanBeMade(t *testing.T) {
	onTwo(t, "", func(t *testing.T, m *machine) {
		m.set(exporterLabel, "true")
		m.ask("all-3g.40gb", "ok", halves)
		m.On("nvidia-ctk cdi", fakehost.Exit(1, "broken"))
		m.ask("all-1g.10gb", "ok", sevens)
		if m.has(sevens, success); m.Exists(specs.DefaultPath) {
			t.Error("the spec is still there")
		}
	})
}

func TestSpecThatIsNotOursToManageStays(t *testing.T) {
	m := newMachine(t, 1, "")
	m.WriteFile(specs.DefaultPath, "theirs")
	m.set(layout.ConfigLabel, "all-3g.40gb")
	s := m.step(m.node)
	s.CDI.Managed = false
	if m.expect(m.PassOne(s), "ok", ""); m.Text(specs.DefaultPath) != "theirs" || len(m.Called("nvidia-ctk")) > 0 {
		t.Errorf("got %q after %q", m.Text(specs.DefaultPath), m.Changing)
	}
}

func TestNoServiceStopsUnderAJobThatBeganInMidChange(t *testing.T) {
	onTwo(t, a100, func(t *testing.T, m *machine) {
		m.startMonitor()
		m.needReset()
		m.process("python3", "/dev/nvidia-uvm")
		err := m.step(m.node).freeGPUs(t.Context(), &step.Machine{Host: m.Host.Host}, &situation{})
		if m.did(); err == nil || !strings.Contains(err.Error(), "python3 (pid 4242)") {
			t.Errorf("got %v", err)
		}
	})
}

func TestChangeThatLosesAGPUIsAFailure(t *testing.T) {
	onTwo(t, a100, func(t *testing.T, m *machine) {
		m.needReset()
		m.On("nvidia-smi", func([]string) (string, error) { m.Set("lost"); return "", nil })
		if m.ask("all-1g.10gb", "warning MIGChangeFailed", "could not be restored either"); m.labels()[layout.StateLabel] != failed {
			t.Errorf("got %q", m.labels())
		}
	})
}
