package bootstrap

import (
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"okenode/bootstrap/mig"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/gpu"
	"okenode/probes/gpu/cdi"
	"okenode/probes/gpu/layout"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/test/fakegpu"
	"okenode/test/fakehost"
	"okenode/test/standin/kubelet"
)

func TestMain(m *testing.M) { fakegpu.Main(m) }

// gpuMachine has two H100s and a cluster that answers, and only the steps that concern them.
type gpuMachine struct {
	*machine
	gpus  *fakegpu.GPUs
	shape instance.Shape
}

func newGPUMachine(t *testing.T) *gpuMachine {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"gitVersion": "v1.33.4"}`)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)

	m := &gpuMachine{machine: newMachine(t)}
	m.gpus = fakegpu.New(t, m.Host, 2, "")
	c, port := &m.settings.Cluster, server.Listener.Addr().(*net.TCPAddr).Port
	c.Port, c.BootstrapPort, c.CA = port, port, cluster.CA{server.Certificate()}.Base64()
	m.settings.GPU.MIG = layout.Settings{Owner: "okenode", Strategy: "single"}
	for _, name := range []string{"repos", "download", "packages", "tuning", "runtime"} {
		m.settings.Steps[name] = step.Off
	}
	m.WriteProgram("/usr/bin/oke")
	m.On("oke bootstrap", func([]string) (string, error) {
		kubelet.Join(t, m.Host)
		return "", nil
	})
	return m
}

func (m *gpuMachine) pass(want ...string) {
	m.t.Helper()
	steps := Steps(m.Host.Host, m.settings, instance.Instance{Topology: instance.Topology{LocalBlock: "block7"}}, m.shape, Observers{}).Steps()
	for _, s := range steps {
		if cut, ok := s.Planner.(*mig.Step); ok {
			*cut.NVML = *m.gpus.NVML()
		}
	}
	m.expect(m.Runner(steps...).Pass(m.t.Context()), want...)
}

// registered returns the labels and the taints of the one bootstrap.
func (m *gpuMachine) registered() (labels map[string]string, taints string) {
	m.t.Helper()
	calls := m.Called("oke bootstrap")
	if len(calls) != 1 {
		m.t.Fatalf("the bootstraps are %q", calls)
	}
	pairs, _ := oke.TakeFlag(strings.Fields(calls[0]), "--node-labels")
	all, _ := oke.TakeFlag(strings.Fields(calls[0]), "--register-with-taints")
	return oke.ParsePairs(strings.Join(pairs, ",")), strings.Join(all, " ")
}

func TestNodeRegistersWithItsLabelsAndTaint(t *testing.T) {
	const taint, toolkit, count = "nvidia.com/gpu=present:NoSchedule", "nvidia.com/gpu.deploy.container-toolkit", "nvidia.com/gpu.count"
	type labels = map[string]string // "" for one that must not be there
	for name, c := range map[string]struct {
		prepare func(*gpuMachine)
		taints  string
		labels  labels
	}{
		"by default": {func(*gpuMachine) {}, taint,
			labels{count: "2", "nvidia.com/gpu.present": "true", "oci.oraclecloud.com/rdma.local_block_id": "block7", layout.ManagerLabel: "false", toolkit: "", layout.ConfigLabel: ""}},
		"with a layout":      {func(m *gpuMachine) { m.settings.GPU.MIG.Config = "all-1g.10gb" }, taint, labels{count: "14", layout.ConfigLabel: "all-1g.10gb"}},
		"with both off":      {func(m *gpuMachine) { m.settings.GPU.Taint, m.settings.GPU.Labels = "off", "off" }, "", labels{count: "", layout.ManagerLabel: "false"}},
		"owning the runtime": {func(m *gpuMachine) { m.settings.Runtime.Owner = "okenode" }, taint, labels{toolkit: "false"}},
		"leaving MIG to the Operator": {func(m *gpuMachine) { m.settings.GPU.MIG = layout.Settings{Owner: "operator", Config: "all-1g.10gb"} }, taint,
			labels{count: "2", layout.ManagerLabel: "", layout.ConfigLabel: "all-1g.10gb"}},
		"with the mig step off": {func(m *gpuMachine) { m.settings.Steps["mig"] = step.Off }, taint, labels{count: "2", layout.ManagerLabel: ""}},
		"on AMD": {func(m *gpuMachine) {
			for _, dir := range m.Glob("/sys/bus/pci/devices/*") {
				m.WriteFile(dir+"/vendor", "0x1002")
			}
		}, "amd.com/gpu=present:NoSchedule", labels{gpu.AMD: "true", gpu.NVIDIA: "", layout.ManagerLabel: ""}},
		"with GPUs that have left the bus": {func(m *gpuMachine) {
			m.Remove("/sys/bus/pci/devices")
			m.Remove(fakegpu.StatePath)
			m.shape = instance.ShapeNamed("BM.GPU.H100.8")
		}, taint, labels{gpu.NVIDIA: "true", count: ""}},
		"with no GPU": {func(m *gpuMachine) { m.Remove("/sys/bus/pci/devices") }, "", labels{gpu.NVIDIA: "", layout.ManagerLabel: ""}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newGPUMachine(t)
			c.prepare(m)
			m.pass()
			got, taints := m.registered()
			for key, value := range c.labels {
				if got[key] != value || taints != c.taints {
					t.Fatalf("got %q and %q, want %s=%s and %q", got, taints, key, value, c.taints)
				}
			}
		})
	}
}

func TestLayoutAndSpecAreThereBeforeTheBootstrap(t *testing.T) {
	for owner, spec := range map[string]bool{"shared": true, "operator": false} {
		m := newGPUMachine(t)
		m.settings.GPU.MIG.Config, m.settings.Runtime.Owner = "all-3g.40gb", owner
		var seen string
		m.Once("oke bootstrap", func([]string) (string, error) {
			listed, err := m.gpus.Tool([]string{"nvidia-smi", "-L"})
			seen = fmt.Sprint(strings.Count(listed, "MIG 3g.40gb"), m.Exists(cdi.DefaultPath))
			kubelet.Join(t, m.Host)
			return "", err
		})
		if m.pass(); seen != fmt.Sprint(4, spec) {
			t.Errorf("%s: the bootstrap saw the instances and spec %q", owner, seen)
		}
	}
}

func TestTroubleWithTheGPUsDoesNotHoldTheJoin(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*gpuMachine)
		want    []string
	}{
		"a late driver":    {func(m *gpuMachine) { m.Remove(fakegpu.StatePath) }, nil},
		"a lost GPU":       {func(m *gpuMachine) { m.gpus.Set("lost") }, []string{"mig warning GPUsUnwell"}},
		"NVML crashes":     {func(m *gpuMachine) { m.gpus.Set("", "crash") }, []string{"mig warning GPUsUnwell", "cdi warning CannotPlan"}},
		"a refused layout": {func(m *gpuMachine) { m.gpus.Set("model=h200") }, []string{"mig warning MIGConfigRefused"}},
		"a failed layout":  {func(m *gpuMachine) { m.gpus.Set("create_fails=0") }, []string{"mig warning MIGChangeFailed"}},
		"a broken toolkit": {func(m *gpuMachine) { m.On("nvidia-ctk", fakehost.Exit(1, "broken")) }, []string{"cdi warning ChangeFailed"}},
		"an idle toolkit":  {func(m *gpuMachine) { m.On("nvidia-ctk", fakehost.Say("")) }, []string{"cdi warning NoEffect"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newGPUMachine(t)
			t.Chdir(m.Root) // where a crash would leave its core
			m.settings.GPU.MIG.Config = "all-1g.10gb"
			c.prepare(m)
			m.pass(c.want...)
			if labels, taints := m.registered(); labels["nvidia.com/gpu.present"] != "true" || taints == "" {
				t.Errorf("got %q and %q", labels, taints)
			}
		})
	}
}

func TestFlagsStayAsAtTheJoinWhateverTheDriverDoes(t *testing.T) {
	m := newGPUMachine(t)
	m.pass()
	m.Units["kubelet.service"] = host.Unit{State: "active"}
	labels, _ := m.registered()
	if delete(labels, layout.ManagerLabel); !maps.Equal(oke.Registered(m.Host.Host), labels) {
		t.Errorf("kubelet got %q, and we noted %q", labels, oke.Registered(m.Host.Host))
	}
	m.Remove(fakegpu.StatePath)
	m.Unchanged("the driver's absence", func() { m.pass() })
}
