package gpu

import (
	"os/exec"
	"testing"
	"time"

	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

const customLayouts = `
version: v1
mig-configs:
  last-only: [{devices: [7], mig-enabled: true, mig-devices: {1g.10gb: 7}}]
  last-empty: [{devices: all, mig-enabled: true, mig-devices: {1g.10gb: 7}}, {devices: [7], mig-enabled: true}]
  shared: [{devices: all, mig-enabled: true, mig-devices: {1c.3g.40gb: 6}}]
`

// cut has the child apply a layout, as the mig step does.
func (m *machine) cut(name string) *machine {
	m.t.Helper()
	file, err := layout.Parse([]byte(customLayouts))
	probetest.Must(m.t, err)
	driver := NVML{Host: m.Host, Timeout: time.Minute, Program: m.Program}
	now, err := driver.Sample(m.t.Context())
	probetest.Must(m.t, err)
	layouts, err := file.Resolve(name, layout.OfSample(now))
	probetest.Must(m.t, err)
	var orders []sample.Order
	for i, l := range layouts {
		if l != nil {
			orders = append(orders, sample.Order{Address: now.GPUs[i].Address, Layout: *l})
		}
	}
	probetest.Write(m.t, m.Host, probetest.Files{LockPath: ""})
	argv := driver.OrderCommand(orders)
	probetest.Must(m.t, exec.Command(argv[0], argv[1:]...).Run())
	return m
}

var underMIG = verdicts{"nvlink": result.Skipped.Because(result.Reason{Code: "MIGEnabled"}, ""), "remap": unsupported}

func TestInstancesAreNotCountedAsGPUs(t *testing.T) {
	for name, c := range map[string]struct {
		summary string
		others  verdicts
	}{
		"all-disabled": {"MIG off on 8 GPUs", nil},
		"all-1g.10gb":  {"7 x 1g.10gb on 8 GPUs", underMIG},
		"last-only":    {"MIG off on 7 GPUs; 7 x 1g.10gb on 1 GPU", nil},
	} {
		t.Run(name, func(t *testing.T) {
			m := healthy(t, lastGPU("")).cut(name)
			for range 3 { // long enough for anything to have lasted
				f := m.want(c.others)
				probetest.Want(t, MIG(f), result.OK.Say("%s", c.summary))
				if devices, _ := f.Inventory(); len(devices) != 8 {
					t.Errorf("the inventory has %d GPUs", len(devices))
				}
				m.now += migGrace
			}
		})
	}
}

func TestAHalfMadeLayoutWarnsOnlyAfterTheGrace(t *testing.T) {
	for name, c := range map[string]struct {
		state, layout string
		want          result.Finding
	}{
		"no instances":         {lastGPU(""), "last-empty", warns("MIGWithoutInstances", "has MIG on and no instance", "").Fix("all-disabled")},
		"a mode that is stuck": {gpus(8, "model=a100-80", "held=1"), "last-only", warns("MIGModePending", "waits for a reset", result.ResetGPU)},
	} {
		t.Run(name, func(t *testing.T) {
			m := healthy(t, c.state).cut(c.layout)
			for range migGrace / time.Minute {
				probetest.Want(t, MIG(m.look()), ok)
			}
			f := m.look()
			probetest.Want(t, MIG(f), c.want)
			probetest.Want(t, Count(f), ok)

			single := *m
			single.restart()
			single.Keep = nil
			probetest.Want(t, MIG(single.look()), c.want)

			probetest.Want(t, MIG(m.set(lastGPU("")).cut("all-disabled").look()), ok)
		})
	}
}

func TestALayoutThatCannotBeToldIsNotCalledFine(t *testing.T) {
	for state, want := range map[string]result.Finding{
		gpus(8, "model=a10", ""): unsupported,
		lastGPU("mig=-999"):      result.Unknown.Because(result.Reason{Code: "QueryFailed"}, "code 999").On(last),
		"init 9":                 seeDriver,
	} {
		probetest.Want(t, MIG(healthy(t, state).look()), want)
	}
}

func (m *machine) pauseForChange(length time.Duration) {
	ChangePauseFile.Enqueue(m.Keep, Pause{Versioned: host.V1, Uptime: m.now + length, By: "a MIG change"})
}

func TestAChangeIsNoFaultAndItsOwnerAloneMayAskTheGPUs(t *testing.T) {
	m := healthy(t, lastGPU(""))
	m.want(nil)
	m.pauseForChange(20 * time.Minute)
	m.set(lastGPU("lost") + "log runs\n")
	for range failureLimit + 1 {
		f := m.want(verdicts{"driver": result.Unknown.Because(result.Reason{Code: "Paused"}, "a MIG change has paused").Fix("okenode mig status"), "*": seeDriver})
		for _, check := range []func(*Facts) result.Finding{MIG, Runtime, Module} {
			probetest.Want(t, check(f), seeDriver)
		}
		if labels := f.Labels(Labeller{Host: m.Host}); labels != nil || m.Host.Exists("/runs") {
			t.Errorf("the child ran, or there are labels: %v", labels)
		}
	}
	m.set(lastGPU("")).cut("all-1g.10gb").pauseForChange(0)
	m.want(underMIG)

	m.pause(time.Hour)
	_, err := (&NVML{Host: m.Host, Timeout: time.Minute, Program: m.Program}).Sample(t.Context())
	probetest.WantError(t, err, "ada has paused")
}

func TestLinksGetTimeToTrainAfterAChange(t *testing.T) {
	for name, during := range map[string]func(*machine){
		"that a look has met":    func(m *machine) { m.pauseForChange(time.Hour); m.look() },
		"that no look has met":   func(*machine) {},
		"that a restart follows": (*machine).restart,
	} {
		t.Run(name, func(t *testing.T) {
			m := healthy(t, lastGPU(""))
			m.want(nil)
			during(m)
			m.pauseForChange(0)
			m.set(lastGPU("links_up=6 replays=90000 link_errors=9"))
			m.want(verdicts{"nvlink": result.Waiting.Because(result.Reason{Code: "NVLinkDown"}, "may still be training").On(last)})
			m.now += settleTime
			m.want(verdicts{"nvlink": failed("NVLinkDown", "6 of its 18", result.Reboot)})
		})
	}
}
