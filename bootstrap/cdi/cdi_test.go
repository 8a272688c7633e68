package cdi

import (
	"slices"
	"strings"
	"testing"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/gpu"
	"okenode/probes/gpu/cdi"
	"okenode/probes/result"
	"okenode/test/fakegpu"
	"okenode/test/fakehost"
)

func TestMain(m *testing.M) { fakegpu.Main(m) }

const (
	nodes    = "nvidia-ctk system create-device-nodes"
	links    = "nvidia-ctk system create-dev-char-symlinks"
	generate = "nvidia-ctk cdi generate --output=" + cdi.DefaultPath
)

type machine struct {
	*fakehost.Host
	*fakegpu.GPUs
	t *testing.T
}

func newMachine(t *testing.T) machine {
	h := fakehost.New(t, nil)
	return machine{h, fakegpu.New(t, h, 1, ""), t}
}

func (m machine) step() Step { return Step{NVML: m.NVML(), Wanted: true, Managed: true} }

// pass takes the state and reason as in "skipped Paused", and the start of each call that it should make.
func (m machine) pass(verdict string, calls ...string) result.Result {
	m.t.Helper()
	m.Changing = nil
	res := m.PassOne(m.step())
	if strings.TrimSpace(string(res.State)+" "+res.Reason) != verdict || !slices.EqualFunc(m.Changing, calls, strings.HasPrefix) {
		m.t.Fatalf("got %+v after %q, want %s after %q", res, m.Changing, verdict, calls)
	}
	return res
}

func TestConverges(t *testing.T) {
	fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
		m := newMachine(t)
		return m.Host, func() step.Planner { return m.step() }
	})
}

func TestMakesAgainOnlyWhatHasGoneStale(t *testing.T) {
	for name, c := range map[string]struct {
		change func(machine)
		calls  []string
		inSpec string
	}{
		"nothing":  {func(machine) {}, nil, "/dev/nvidia-uvm"},
		"a reboot": {machine.Reboot, []string{nodes, links, generate}, "/dev/nvidia-uvm"},
		"the driver": {func(m machine) {
			m.Set("", "driver 580.65.06")
			m.WriteFile(fakegpu.Library+"580.65.06", "stand-in")
		}, []string{generate}, "libnvidia-ml.so.580.65.06"},
		"the layout": {func(m machine) { m.Cut("all-1g.10gb") }, []string{generate}, `"0:6"`},
		"the links":  {func(m machine) { m.Remove("/dev/char") }, []string{links}, `"0"`},
		"damage":     {func(m machine) { m.WriteFile(cdi.DefaultPath, "{") }, []string{generate}, `"0"`},
		"a spec from before UVM": {func(m machine) {
			m.Remove("/dev/nvidia-uvm")
			_, _ = m.Tool(strings.Fields(generate))
		}, []string{nodes, links, generate}, "/dev/nvidia-uvm\n"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.pass("ok", nodes, links, generate)
			c.change(m)
			if m.pass("ok", c.calls...); !strings.Contains(m.Text(cdi.DefaultPath), c.inSpec) || m.Link("/dev/char/195:0") != "/dev/nvidia0" {
				t.Errorf("the links are %q, and the spec is:\n%s", m.Glob("/dev/char/195:*"), m.Text(cdi.DefaultPath))
			}
		})
	}
}

func TestCrashAfterTheDeviceNodesLeavesNoSpecWithoutUVM(t *testing.T) {
	m := newMachine(t)
	if _, err := m.Tool(strings.Fields(generate)); err != nil { // as nvidia-cdi-refresh may at boot
		t.Fatal(err)
	}
	m.Once(links, fakehost.Exit(1, "no space"))
	m.pass("failed ChangeFailed", nodes)
	m.pass("ok", links, generate)
	if !strings.Contains(m.Text(cdi.DefaultPath), "/dev/nvidia-uvm\n") {
		t.Errorf("CUDA would not start with:\n%s", m.Text(cdi.DefaultPath))
	}
}

func TestSpecGoesWhileMIGIsOnWithoutInstances(t *testing.T) {
	m := newMachine(t)
	m.pass("ok", nodes, links, generate)
	m.Cut("all-enabled")
	if res := m.pass("ok"); m.Exists(cdi.DefaultPath) || res.Message != "there is no device for a spec" {
		t.Errorf("got %+v and %q", res, m.Text(cdi.DefaultPath))
	}
}

func TestSpecUnderAnotherNameIsRenewedInPlace(t *testing.T) {
	const theirs = cdi.RunDir + "/site.yaml"
	m := newMachine(t)
	m.WriteFile(theirs, "{kind: nvidia.com/gpu, devices: [{name: '7'}]}")
	m.WriteFile(cdi.RunDir+"/plugin.json", `{"kind": "k8s.device-plugin.nvidia.com/gpu"}`)
	m.pass("ok", nodes, links, "nvidia-ctk cdi generate --output="+theirs)
}

func TestStandsAside(t *testing.T) {
	for verdict, prepare := range map[string]func(machine){
		"skipped NotOurs":         func(m machine) { m.WriteFile(gpu.OperatorRoot+"/usr/lib64/libnvidia-ml.so.1", "") },
		"skipped ToolkitMissing":  func(m machine) { m.Remove("/usr/bin/nvidia-ctk") },
		"skipped DriverNotLoaded": func(m machine) { m.Remove(fakegpu.StatePath) },
		"skipped Paused": func(m machine) {
			if err := gpu.ChangePauseFile.Save(&step.Machine{Host: m.Host.Host}, gpu.NewPause(m.Host.Host, time.Hour, "the Operator")); err != nil {
				t.Error(err)
			}
		},
	} {
		m := newMachine(t)
		prepare(m)
		m.Unchanged(verdict, func() { m.pass(verdict) })
	}
}

func TestALostGPUCostsTheSpecButNotTheLinks(t *testing.T) {
	m := newMachine(t)
	m.Set("lost")
	if m.pass("skipped GPUsUnwell", nodes, links); !linked(m.Host.Host) {
		t.Errorf("the calls are %q", m.Calls)
	}
}
