package slurm

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

const (
	update     = "scontrol update"
	stopSlurmd = "systemctl stop " + Unit
	wantsLink  = step.UnitDir + "/multi-user.target.wants/" + Unit
	training   = "41|RUNNING|ada|2031-05-06T07:08:09|train\n"
	refused    = "slurm_load_node error: Unable to contact slurm controller (connect failure)\n"
)

// machine is the idle node gpu-1, whose host name is inst-a, and its controller. Any command that
// is not recorded here, such as scancel, fails the test.
type machine struct {
	*fakehost.Host
	t                            *testing.T
	state, reason, queue, config string
	partitions                   string
	step                         Step
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, state: "IDLE", config: "SuspendProgram          = (null)\n"}
	m.Host = fakehost.New(t, map[string]string{"/proc/sys/kernel/hostname": "inst-a.example\n", wantsLink: ""})
	m.step = Step{Settings: Settings{HandOver: true}, Health: func(context.Context) []result.Result { return nil }}
	m.step.DiskInUse = result.Reason{Code: "DiskInUse"}
	m.Units[Unit] = host.Unit{Loaded: true, Enabled: true, State: "active"}
	ours := func() string {
		line := "NodeName=gpu-1 Arch=x86_64 NodeAddr=10.0.0.7 NodeHostName=inst-a OS=Linux 6.8.0 #1 SMP State=" + m.state + " ThreadsPerCore=1 Partitions=gpu,all "
		if m.reason != "" {
			line += " Reason=" + m.reason + " [root@2031-05-06T01:02:03]"
		}
		return line + "\n"
	}
	m.On("scontrol --all --oneliner show node gpu-1", func([]string) (string, error) { return ours(), nil })
	m.On("scontrol --all --oneliner show nodes", func([]string) (string, error) {
		return "NodeName=gpu-2 NodeAddr=10.0.0.8 NodeHostName=inst-b State=MIXED\n" + ours(), nil
	})
	m.On("scontrol show config", func([]string) (string, error) { return m.config, nil })
	m.On("scontrol --all --oneliner show partitions", func([]string) (string, error) { return m.partitions, nil })
	m.On("scontrol show hostnames", func(argv []string) (string, error) { return strings.ReplaceAll(argv[3], ",", "\n"), nil })
	m.On("squeue --all --noheader --states=all --nodelist=gpu-1 ", func([]string) (string, error) { return m.queue, nil })
	m.OnChange(update+" NodeName=gpu-1 State=DRAIN Reason=", func(argv []string) (string, error) {
		m.state, m.reason = strings.TrimSuffix(m.state, "+DRAIN")+"+DRAIN", strings.TrimPrefix(argv[4], "Reason=")
		return "", nil
	})
	m.OnChange(update+" NodeName=gpu-1 State=RESUME", func([]string) (string, error) {
		m.state, m.reason = "IDLE", ""
		return "", nil
	})
	m.OnChange("systemctl enable", func([]string) (string, error) {
		m.enable(true)
		return "", nil
	})
	m.OnChange("systemctl disable", func([]string) (string, error) {
		m.enable(false)
		return "", m.Reload(t.Context())
	})
	return m
}

func (m *machine) enable(on bool) {
	m.SetUnit(Unit, func(u *host.Unit) { u.Enabled = on })
	if m.Remove(wantsLink); on {
		m.WriteFile(wantsLink, "")
	}
}

func (m *machine) process(pid int, name string, args ...string) {
	m.WriteFile(fmt.Sprintf("/proc/%d/comm", pid), name+"\n")
	m.WriteFile(fmt.Sprintf("/proc/%d/cmdline", pid), strings.Join(append([]string{name}, args...), "\x00")+"\x00")
}

// expect takes the state and reason as in "waiting GPUsBusy", and parts of the message or the notes.
func (m *machine) expect(res result.Result, verdict string, texts ...string) {
	m.t.Helper()
	if strings.TrimSpace(string(res.State)+" "+res.Reason) != verdict {
		m.t.Fatalf("got %+v, want %s", res, verdict)
	}
	for _, text := range texts {
		if !strings.Contains(res.Message+"\n"+strings.Join(res.Notes, "\n"), text) {
			m.t.Errorf("got %+v, want it to say %q", res, text)
		}
	}
}

func (m *machine) pass(verdict string, texts ...string) {
	m.t.Helper()
	m.expect(m.PassOne(m.step), verdict, texts...)
}

// stands compares slurmd and the controller's view, as in "active enabled IDLE".
func (m *machine) stands(want string) {
	m.t.Helper()
	u := m.Units[Unit]
	boot := map[bool]string{true: "enabled", false: "disabled"}[u.Enabled]
	if got := strings.TrimSpace(fmt.Sprint(cmp.Or(u.State, "inactive"), " ", boot, " ", m.state, " ", m.reason)); got != want {
		m.t.Errorf("the node is %q, want %q", got, want)
	}
}

// undo is what `okenode leave` does before its last step.
func (m *machine) undo() {
	m.t.Helper()
	m.expect(m.PassOne(step.PlanFunc(func(_ context.Context, h *host.Host) (plan step.Plan, err error) {
		if err = plan.Undo(h); len(plan.Changes) > 0 {
			plan.Reload()
		}
		return plan, err
	})), "ok")
}
