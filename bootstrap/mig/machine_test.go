package mig

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"okenode/bootstrap/cdi"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/gpu"
	specs "okenode/probes/gpu/cdi"
	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakegpu"
	"okenode/test/fakehost"
	"okenode/test/standin/kubelet"
)

func TestMain(m *testing.M) { fakegpu.Main(m) }

const (
	// The layouts of two GPUs, in words.
	whole  = "MIG off on 2 GPUs"
	sevens = "7 x 1g.10gb on 2 GPUs"
	halves = "2 x 3g.40gb on 2 GPUs"

	pending, success, failed = "pending", "success", "failed"

	a100 = "model=a100-80"

	monitor       = "nvidia-dcgm.service"
	exporterLabel = layout.DeployPrefix + "dcgm-exporter"
)

var (
	job      = Pod{Namespace: "ml", Name: "train", HasGPU: true}
	plugin   = Pod{Namespace: "kube-system", Name: "plugin", DaemonSet: "nvidia-device-plugin-daemonset"}
	exporter = Pod{Namespace: "gpu-operator", Name: "exporter", DaemonSet: "nvidia-dcgm-exporter", Selector: map[string]string{exporterLabel: "true"}}
)

// node is a Cluster. Its labels lie in a file and its deletions among the calls, where the host's tests for changes see them.
type node struct {
	h    *fakehost.Host
	pods []Pod
	away error
	// states has each value that the step has given the state label.
	states []string
	// stuck keeps the pods that their selector no longer allows.
	stuck bool
	// onPoll runs whenever the labels are read.
	onPoll func()
	// allocatable is asked only where a test has had kubelet offer devices.
	allocatable func() int
}

const labelsPath = "/cluster/labels"

func (n *node) labels() map[string]string { return host.Pairs(n.h.Text(labelsPath)) }

func (n *node) set(key, value string) {
	labels := n.labels()
	if labels[key] = value; value == "" {
		delete(labels, key)
	}
	n.h.WriteFile(labelsPath, strings.Join(oke.Pairs(labels), "\n"))
}

func (n *node) Labels(context.Context) (map[string]string, bool, error) {
	if n.onPoll != nil {
		n.onPoll()
	}
	if n.away != nil {
		return nil, false, n.away
	}
	return n.labels(), n.labels()[layout.StateLabel] == pending, nil
}

func (n *node) Label(_ context.Context, labels map[string]string) error {
	if n.away != nil {
		return n.away
	}
	for key, value := range labels {
		if n.set(key, value); key == layout.StateLabel {
			n.states = append(n.states, value)
		}
	}
	return nil
}

func (n *node) Pods(context.Context) ([]Pod, error) {
	return slices.DeleteFunc(slices.Clone(n.pods), func(p Pod) bool {
		return !n.stuck && slices.ContainsFunc(slices.Collect(maps.Keys(p.Selector)), func(key string) bool { return n.labels()[key] != p.Selector[key] })
	}), n.away
}

func (n *node) Delete(_ context.Context, p Pod) error {
	n.h.Changing = append(n.h.Changing, "delete "+p.String())
	return n.away
}

// machine is a node of ours whose kubelet runs.
type machine struct {
	*fakehost.Host
	*fakegpu.GPUs
	*node
	t        *testing.T
	settings layout.Settings
	daemon   *step.Runner
}

func newMachine(t *testing.T, count int, words string, lines ...string) *machine {
	h := fakehost.New(t, map[string]string{labelsPath: layout.ManagerLabel + "=false"})
	kubelet.Join(t, h)
	h.Units["kubelet.service"] = host.Unit{State: "active"}
	return &machine{t: t, Host: h, node: &node{h: h}, GPUs: fakegpu.New(t, h, count, words, lines...), settings: layout.Settings{Owner: "okenode", Strategy: "single"}}
}

// onTwo runs a test with two GPUs, and a clock that skips the step's waits.
func onTwo(t *testing.T, words string, test func(*testing.T, *machine)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newMachine(t, 2, words)) })
}

func (m *machine) step(c Cluster) *Step {
	nvml := m.NVML()
	return &Step{Settings: m.settings, NVML: nvml, CDI: cdi.Step{NVML: nvml, Wanted: true, Managed: true}, Kubelet: cluster.Kubelet{Host: m.Host.Host}, Cluster: c, NVIDIA: true}
}

func (m *machine) restart() { m.daemon = m.Runner(step.Step{Name: "mig", Planner: m.step(m.node)}) }

// pass is the daemon's next, a minute on.
func (m *machine) pass(verdict, text string) result.Result {
	m.t.Helper()
	if time.Sleep(time.Minute); m.daemon == nil {
		m.restart()
	}
	return m.expect(m.daemon.Pass(m.t.Context())[0], verdict, text)
}

func (m *machine) ask(name, verdict, text string) result.Result {
	m.t.Helper()
	m.set(layout.ConfigLabel, name)
	return m.pass(verdict, text)
}

// expect takes the state and reason as in "waiting GPUsInUse", and a part of the message, remedy or notes.
func (m *machine) expect(res result.Result, verdict, text string) result.Result {
	m.t.Helper()
	if strings.TrimSpace(string(res.State)+" "+res.Reason) != verdict || !strings.Contains(fmt.Sprint(res.Message, res.Remedy, res.Notes), text) {
		m.t.Fatalf("got %+v, want %s with %q", res, verdict, text)
	}
	return res
}

// has checks the GPUs and the state label, and that no change has left anything behind.
func (m *machine) has(summary, state string) {
	m.t.Helper()
	now := m.Order()
	if got := layout.Summary(layout.Current(now)); got != summary || m.labels()[layout.StateLabel] != state {
		m.t.Errorf("got %s and the state %q, want %s and %q", got, m.labels()[layout.StateLabel], summary, state)
	}
	if slices.ContainsFunc(now.GPUs, func(g sample.GPU) bool { return g.MIG.Value != g.MIGAfterReset }) {
		m.t.Error("the next reset would change a mode")
	}
	if err := gpu.Paused(m.Host.Host); err != nil || m.Exists(progressFile.Path) || strings.Contains(m.Text(labelsPath), pausedValue) {
		m.t.Errorf("the change has not ended: %v, %s, %s", err, m.Text(progressFile.Path), m.Text(labelsPath))
	}
	for _, spec := range specs.Read(m.Host.Host) {
		if why := spec.Stale(now); why != "" {
			m.t.Error("the spec", why)
		}
	}
}

// did compares the start of each changing call since the last time, but for nvidia-ctk's and the NVML child's.
func (m *machine) did(want ...string) {
	m.t.Helper()
	got := slices.DeleteFunc(m.Changing, func(call string) bool {
		return strings.HasPrefix(call, "nvidia-ctk") || strings.HasPrefix(call, orderJob)
	})
	if m.Changing = nil; !slices.EqualFunc(got, want, strings.HasPrefix) {
		m.t.Errorf("the calls are %q, want %q", got, want)
	}
}

func (m *machine) process(name, file string) {
	m.WriteFile("/proc/4242/comm", name)
	m.WriteLink("/proc/4242/fd/3", file)
}

// startMonitor starts a service that holds the GPUs if the state has the line "holder /held".
func (m *machine) startMonitor() {
	m.Units[monitor] = host.Unit{State: "active"}
	m.WriteFile("/held", "")
	m.On("systemctl stop "+monitor, func([]string) (string, error) { m.Remove("/held"); return "", nil })
	m.On("systemctl start "+monitor, func([]string) (string, error) { m.WriteFile("/held", ""); return "", nil })
}

// needReset has A100s keep a new mode pending, held or not, until nvidia-smi resets them.
func (m *machine) needReset() {
	m.Set(a100, "holder /held", "noreset")
	m.On("nvidia-smi", func(argv []string) (string, error) {
		m.Set(a100, "holder /held")
		return m.Tool(argv)
	})
}
