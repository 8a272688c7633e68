package slurm

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

const (
	drained = "active enabled IDLE+DRAIN " + ourReason
	moved   = "inactive disabled IDLE+DRAIN " + ourReason
)

func later(mode step.Mode, plan func() (step.Plan, error)) []step.Step {
	return []step.Step{{Name: "storage", Mode: mode, Planner: step.PlanFunc(func(context.Context, *host.Host) (step.Plan, error) { return plan() })}}
}

func TestHandOverConverges(t *testing.T) {
	for name, enabled := range map[string]bool{"enabled": true, "started by hand": false} {
		t.Run(name, func(t *testing.T) {
			fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
				m := newMachine(t)
				m.enable(enabled)
				return m.Host, func() step.Planner { return m.step }
			})
		})
	}
}

func TestWaitsForAllThatRunsAndSaysWhenItEnds(t *testing.T) {
	for name, c := range map[string]struct{ state, queue, process, want string }{
		"a job":             {"MIXED", "7|COMPLETED|bo|2031-01-01T00:00:00|old\n" + training, "", "waits for job 41 (train of ada, ends by 2031-05-06 07:08:09)"},
		"no time limit":     {"ALLOCATED", "42|RUNNING|bo|NONE|a|b\n", "", "job 42 (a|b of bo, has no time limit)"},
		"a suspended job":   {"IDLE", "43|SUSPENDED|bo|2031-05-06T07:08:09|x\n", "", "job 43 (x of bo, suspended)"},
		"an unknown state":  {"IDLE", "44|NEW_STATE|bo|N/A|x\n", "", "job 44"},
		"a hidden job":      {"MIXED", "", "", "shows it as MIXED+DRAIN"},
		"an epilog":         {"IDLE+COMPLETING", "", "", "shows it as IDLE+COMPLETING+DRAIN"},
		"a step Slurm lost": {"IDLE", "", "slurmstepd", "slurmstepd (pid 77)"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.state, m.queue = c.state, c.queue
			m.process(77, c.process)
			m.process(78, "slurmstepd", "infinity")
			m.pass("waiting SlurmJobsRunning", c.want)
			m.stands("active enabled " + c.state + "+DRAIN " + ourReason)
			m.Unchanged("waiting", func() { m.pass("waiting SlurmJobsRunning", c.want) })

			m.state, m.queue = "IDLE+DRAIN", ""
			m.Remove("/proc/77")
			m.pass("ok", "drained gpu-1")
			m.stands(moved)
		})
	}
}

func TestPlanShowsTheJobsAndTheHealthBeforeTheDrain(t *testing.T) {
	m := newMachine(t)
	m.state, m.queue = "MIXED", training
	m.step.Health = func(context.Context) []result.Result {
		return []result.Result{{Name: "gpu.count", Finding: result.Failed.Because(result.Reason{Code: "GPUMissing"}, "7 of 8")}}
	}
	const baseline = "before the move, gpu.count failed (GPUMissing): 7 of 8"
	m.expect(m.PlanOne(m.step), "pending", "will wait for job 41", baseline)
	m.pass("waiting SlurmJobsRunning")
	m.state, m.queue, m.step.Health = "IDLE+DRAIN", "", nil
	m.pass("ok", baseline)
}

func TestSlurmKeepsTheNodeWhileALaterStepCannotFinish(t *testing.T) {
	for name, c := range map[string]struct {
		mode    step.Mode
		finding result.Finding
		err     error
		goesOn  bool
	}{
		"blocked":           {finding: result.Blocked.Because(result.Reason{Code: "DiskHasData"}, "")},
		"failed":            {finding: result.Failed.Because(result.Reason{Code: "APIPortClosed"}, "")},
		"waiting":           {finding: result.Waiting.Because(result.Reason{Code: "ArrayStarting"}, "")},
		"cannot tell":       {err: errors.New("no answer")},
		"in use for good":   {finding: result.Blocked.Because(result.Reason{Code: "DiskInUse"}, "")},
		"in use by the job": {finding: result.Waiting.Because(result.Reason{Code: "DiskInUse"}, ""), goesOn: true},
		"a warning":         {finding: result.Warning.Because(result.Reason{Code: "ToolkitMissing"}, ""), goesOn: true},
		"off":               {mode: step.Off, finding: result.Blocked.Because(result.Reason{Code: "DiskHasData"}, ""), goesOn: true},
	} {
		t.Run(name, func(t *testing.T) {
			for _, reason := range []string{"", ourReason} { // before the drain, and again before the stop
				m := newMachine(t)
				if m.reason = reason; reason != "" {
					m.state = "IDLE+DRAIN"
				}
				m.step.Later = later(c.mode, func() (step.Plan, error) { return step.Plan{Finding: c.finding}, c.err })
				if c.goesOn {
					m.pass("ok")
					m.stands(moved)
				} else {
					m.Unchanged("a failed preflight", func() { m.pass("waiting PreflightFailed", "storage") })
				}
			}
		})
	}
}

func TestUnreachableControllerIsNotIdle(t *testing.T) {
	for _, command := range []string{"scontrol --all", "squeue", "scontrol show config"} {
		m := newMachine(t)
		m.state, m.reason = "IDLE+DRAIN", ourReason
		m.On(command, fakehost.Exit(1, refused))
		m.Unchanged(command, func() { m.pass("failed SlurmUnreachable", "Unable to contact") })
	}
}

func TestConfiglessNodeGoesOnAfterACrashBehindTheStop(t *testing.T) {
	m := newMachine(t)
	m.queue = training
	m.pass("waiting SlurmJobsRunning")
	m.queue = ""
	m.SetUnit(Unit, func(u *host.Unit) { u.State = "inactive" })
	m.Once("scontrol --all", fakehost.Exit(1, "Could not establish a configuration source"))
	m.pass("ok", "stopped for good")
}

func TestDrainsThisMachineAndNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		hostname, address, given string
		args                     []string
		refusal                  string
	}{
		"by host name":         {hostname: "INST-A"},
		"by node name":         {hostname: "gpu-1"},
		"by address":           {hostname: "other", address: "10.0.0.7"},
		"by slurmd's flag":     {hostname: "inst-b", args: []string{"-D", "-N", "gpu-1"}},
		"by the joined flag":   {hostname: "inst-b", args: []string{"-Ngpu-1"}},
		"as given":             {hostname: "other", given: "gpu-1"},
		"given another's name": {hostname: "inst-a", given: "gpu-2", refusal: "knows this machine as gpu-1"},
		"given no node's name": {hostname: "other", given: "gpu-9", refusal: "no node gpu-9"},
		"not to be found":      {hostname: "other", refusal: "none of Slurm's nodes"},
		"two could be":         {hostname: "other", args: []string{"-Ngpu-1", "-Ngpu-2"}, refusal: "2 of Slurm's nodes"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.WriteFile("/proc/sys/kernel/hostname", c.hostname)
			m.WriteFile("/proc/net/fib_trie", "  |-- "+c.address+"\n     /32 host LOCAL\n")
			m.process(50, "slurmd", c.args...)
			m.step.Settings.Node, m.queue = c.given, training
			if c.refusal != "" {
				m.Unchanged("a refusal", func() { m.pass("blocked SlurmNodeUnknown", c.refusal) })
				return
			}
			m.pass("waiting SlurmJobsRunning")
			m.stands(drained)
		})
	}
}

func TestNodeSettingNamesOneNode(t *testing.T) {
	for text, valid := range map[string]bool{"gpu-017": true, "a.b_c": true, "gpu-[1-4]": false, "a,b": false, "ALL": false, "-a": false, "": false} {
		if _, err := ParseNode(text); (err == nil) != valid {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestNodeResumedDuringTheWaitIsDrainedAgain(t *testing.T) {
	m := newMachine(t)
	m.queue = training
	m.pass("waiting SlurmJobsRunning")
	m.state, m.reason = "IDLE", ""
	m.pass("waiting SlurmJobsRunning")
	m.stands(drained)
}

func TestSlurmdIsNotStoppedIfTheNodeChangedDuringThePreflight(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*machine)
		verdict   string
	}{
		"resumed":             {func(m *machine) { m.state, m.reason = "IDLE", "" }, "waiting SlurmJobsRunning"},
		"allocated":           {func(m *machine) { m.queue = training }, "waiting SlurmJobsRunning"},
		"a step began":        {func(m *machine) { m.process(77, "slurmstepd") }, "waiting SlurmJobsRunning"},
		"the controller fell": {func(m *machine) { m.On("squeue", fakehost.Exit(1, refused)) }, "failed SlurmUnreachable"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.state, m.reason = "IDLE+DRAIN", ourReason
			m.step.Later = later("", func() (step.Plan, error) {
				c.meanwhile(m)
				return step.Plan{}, nil
			})
			if m.pass(c.verdict); len(m.Changing) > 0 {
				t.Errorf("calls: %q", m.Changing)
			}
		})
	}
}

func TestJobThatSlipsInGetsItsSlurmdBack(t *testing.T) {
	for name, startFails := range map[string]bool{"at once": false, "after a failed start": true} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.Once(stopSlurmd, func([]string) (string, error) {
				m.process(77, "slurmstepd")
				return "", nil
			})
			if startFails {
				m.Once("systemctl start", fakehost.Exit(1, "no memory"))
				m.pass("failed ChangeFailed", "no memory")
			}
			m.pass("waiting SlurmJobsRunning", "slurmstepd (pid 77)")
			m.stands(drained)
			if m.Exists(stopPath) {
				t.Error("slurmd could not start after a reboot")
			}
			m.Remove("/proc/77")
			m.pass("ok")
			m.stands(moved)
		})
	}
}

func TestStoppedNodeNeedsNoControllerAndOutlastsBeingEnabled(t *testing.T) {
	m := newMachine(t)
	m.pass("ok")
	m.enable(true)
	m.On("s", fakehost.Exit(1, refused))
	m.Unchanged("a pass", func() { m.pass("ok", "stopped for good") })
	if !strings.Contains(m.Text(stopPath), "ConditionPathExists=!"+stopPath) {
		t.Errorf("slurmd can start: %q", m.Text(stopPath))
	}
}

func TestGPUProcessesHoldTheJoinBackUntilTheyArePods(t *testing.T) {
	for name, c := range map[string]struct {
		process, device string
		joined          bool
		verdict, text   string
	}{
		"CUDA":        {"python", "/dev/nvidia-uvm", false, "waiting GPUsBusy", "python (pid 90)"},
		"ROCm":        {"python", "/dev/kfd", false, "waiting GPUsBusy", "python (pid 90)"},
		"an exporter": {"dcgm-exporter", "/dev/nvidia-uvm", false, "ok", "MIG change: dcgm-exporter (pid 90)"},
		"a pod":       {"python", "/dev/nvidia-uvm", true, "ok", ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.process(90, c.process)
			m.WriteLink("/proc/90/fd/3", c.device)
			if c.joined {
				m.WriteFile(cluster.KubeletConfig, "{}")
			}
			m.pass(c.verdict, c.text)
			m.stands(moved)
		})
	}
}

func TestListsLeftoversAndRemovesNone(t *testing.T) {
	m := newMachine(t)
	for _, unit := range []string{"docker.service", "ufw.service"} {
		m.Units[unit] = host.Unit{Loaded: true, State: "active"}
	}
	m.process(60, "node_exporter")
	m.WriteLink("/proc/60/fd/3", "socket:[5150]")
	m.WriteFile("/proc/net/tcp6", "   0: 00000000000000000000000000000000:238C 00000000000000000000000000000000:0000 0A 00000000:00000000 00:00000000 00000000   998        0 5150 1 0 100 0\n")
	m.WriteFile("/proc/swaps", "Filename Type Size\n/swap.img file 8\n")
	m.WriteFile("/proc/self/mountinfo", "40 1 0:50 / /home rw - nfs4 head:/home rw\n")
	m.WriteFile("/etc/pam.d/sshd", "account required pam_slurm_adopt.so\n")
	m.WriteProgram("/usr/bin/enroot")
	m.pass("ok", "left running: docker.", "will turn off ufw,", "port 9100 by node_exporter (pid 60)", "swap is on (/swap.img)", "servers: /home", "pam_slurm", "Enroot")
	if want := []string{stopSlurmd}; !slices.Equal(m.Called("systemctl stop"), want) {
		t.Errorf("calls: %q", m.Changing)
	}
}
