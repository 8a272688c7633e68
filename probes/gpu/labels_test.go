package gpu

import (
	"maps"
	"strings"
	"testing"

	"okenode/bootstrap/oke"
	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/probes/instance"
	"okenode/probes/internal/probetest"
)

func (m *machine) labeller(strategy string) Labeller {
	return Labeller{Host: m.Host, Shape: m.Shape, Settings: Settings{MIG: layout.Settings{Strategy: strategy}}}
}

// wantLabels reads key=value words, where a key without a prefix is NVIDIA's and an empty value is no label.
func wantLabels(t *testing.T, got map[string]string, words string) (want map[string]string) {
	t.Helper()
	want = map[string]string{}
	for _, word := range strings.Fields(words) {
		key, value, _ := strings.Cut(word, "=")
		if !strings.Contains(key, "/") {
			key = "nvidia.com/" + key
		}
		if have, set := got[key]; have != value || set != (value != "") {
			t.Errorf("%s is %q, want %q", key, have, value)
		}
		want[key] = value
	}
	for key, value := range got {
		probetest.Must(t, oke.CheckLabel(key, value))
	}
	return want
}

func wantOnlyLabels(t *testing.T, got map[string]string, words string) {
	t.Helper()
	if !maps.Equal(got, wantLabels(t, got, words)) {
		t.Errorf("got %v, want only %s", got, words)
	}
}

const present = "feature.node.kubernetes.io/pci-10de.present=true gpu.present=true gpu=true "

func TestAnH100HasTheLabelsOfFeatureDiscoveryAndOfOracle(t *testing.T) {
	m := newMachine(t, bus(8).With(files{"/sys/class/dmi/id/product_name": "ORACLE SERVER  E5-2c (GPU)\n"}), lastGPU(""))
	l := m.labeller("single")
	l.Topology = instance.Topology{Island: "i", NetworkBlock: "n", LocalBlock: "l"}
	wantOnlyLabels(t, m.look().Labels(l), present+`
		gpu.product=NVIDIA-H100-80GB-HBM3-stand-in gpu.count=8 gpu.memory=81559 gpu.family=hopper gpu.compute.major=9 gpu.compute.minor=0
		gpu.machine=ORACLE-SERVER-E5-2c-GPU mig.capable=true mig.strategy=single
		cuda.driver-version.full=570.148.08 cuda.driver-version.major=570 cuda.driver-version.minor=148 cuda.driver-version.revision=08
		cuda.runtime-version.full=12.8 cuda.runtime-version.major=12 cuda.runtime-version.minor=8
		oci.oraclecloud.com/rdma.hpc_island_id=i oci.oraclecloud.com/rdma.network_block_id=n
		oci.oraclecloud.com/rdma.local_block_id=l oci.oraclecloud.com/rdma.host_id=no-imds-data`)
}

func TestLabelsFollowTheModelAndLeaveOutWhatKubeletWouldRefuse(t *testing.T) {
	for name, c := range map[string]struct{ state, want string }{
		"A100":                {gpus(8, "model=a100-40", ""), "gpu.product=NVIDIA-A100-SXM4-40GB-stand-in gpu.memory=40960 gpu.family=ampere gpu.compute.major=8 gpu.compute.minor=0 mig.capable=true"},
		"A10":                 {gpus(8, "model=a10", ""), "gpu.product=NVIDIA-A10-stand-in gpu.memory=23028 gpu.family=ampere gpu.compute.minor=6 mig.capable=false"},
		"no revision":         {lastGPU("") + "driver 535.98\n", "cuda.driver-version.full=535.98 cuda.driver-version.minor=98 cuda.driver-version.revision="},
		"odd characters":      {gpus(8, "name=H100/PCIe(R)", ""), "gpu.product=H100PCIeR"},
		"a name ending badly": {gpus(8, "name=H100-", ""), "gpu.product= gpu.count=8"},
		"the longest name":    {gpus(8, "name="+strings.Repeat("x", 63), ""), "gpu.product=" + strings.Repeat("x", 63)},
		"a name too long":     {gpus(8, "name="+strings.Repeat("x", 64), ""), "gpu.product= gpu.count=8"},
	} {
		t.Run(name, func(t *testing.T) {
			m := healthy(t, c.state)
			wantLabels(t, m.look().Labels(m.labeller("single")), present+"gpu.machine= "+c.want)
		})
	}
	for capability, want := range map[[2]int]string{
		{6, 0}: "pascal", {7, 0}: "volta", {7, 5}: "turing", {8, 7}: "ampere", {8, 9}: "ada-lovelace", {10, 3}: "blackwell", {12, 0}: "blackwell", {99, 0}: "",
	} {
		if got := family(capability); got != want {
			t.Errorf("%v is %q, want %q", capability, got, want)
		}
	}
}

func TestTheStrategyDecidesWhatTheLabelsCount(t *testing.T) {
	const product = "gpu.product=NVIDIA-H100-80GB-HBM3-stand-in"
	const whole, invalid = product + " gpu.count=8 gpu.memory=81559 ", product + "-MIG-INVALID gpu.count=0 gpu.memory=0"
	for name, c := range map[string]struct{ single, mixed string }{
		"all-disabled":   {whole, ""},
		"all-1g.10gb":    {product + "-MIG-1g.10gb gpu.count=56 gpu.memory=9984", "mig-1g.10gb.count=56"},
		"all-1g.10gb.me": {product + "-MIG-1g.10gb.me gpu.count=8 gpu.memory=9984", "mig-1g.10gb.me.count=8"},
		"shared":         {product + "-MIG-1c.3g.40gb gpu.count=48 gpu.memory=40448", "mig-1c.3g.40gb.count=48"},
		"all-balanced":   {invalid, "mig-1g.10gb.count=16 mig-2g.20gb.count=8 mig-3g.40gb.count=8"},
		"all-enabled":    {invalid, ""},
		"last-only":      {invalid, "mig-1g.10gb.count=7"},
		"last-empty":     {invalid, "mig-1g.10gb.count=49"},
	} {
		t.Run(name, func(t *testing.T) {
			m := healthy(t, lastGPU("")).cut(name)
			f := m.look()
			for strategy, want := range map[string]string{"single": c.single + " mig.strategy=single", "mixed": whole + c.mixed + " mig.strategy=mixed", "none": whole + "mig.strategy="} {
				got := f.Labels(m.labeller(strategy))
				wanted := wantLabels(t, got, want)
				for key := range got {
					if strings.HasPrefix(key, "nvidia.com/mig-") && wanted[key] == "" {
						t.Errorf("the strategy %s gives %s", strategy, key)
					}
				}
			}
		})
	}
}

func TestWithoutADriverTheBusOrTheShapeGivesTheVendorsLabelsAndTaint(t *testing.T) {
	const amd = "amd.com/gpu=true feature.node.kubernetes.io/amd-gpu=true"
	for name, c := range map[string]struct {
		tree                 files
		shape, labels, taint string
	}{
		"NVIDIA":             {bus(8), "", present, "nvidia.com/gpu=present:NoSchedule"},
		"NVIDIA, all fallen": {bus(0), h100.Name, present, "nvidia.com/gpu=present:NoSchedule"},
		"AMD":                {pci("0x1002", "0x120000", first), "", amd, "amd.com/gpu=present:NoSchedule"},
		"AMD, all fallen":    {bus(0), "BM.GPU.MI300X.8", amd, "amd.com/gpu=present:NoSchedule"},
		"no GPUs":            {bus(0), "VM.Standard.E5.Flex", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			l := Labeller{Host: probetest.Host(t, c.tree), Shape: instance.ShapeNamed(c.shape)}
			onBus, err := OnBus(l.Host)
			probetest.Must(t, err)
			resource, noDriver := Resource(onBus, l.Shape), sample.Sample{Code: sample.DriverNotLoaded}
			wantOnlyLabels(t, l.Labels(onBus, noDriver), c.labels)
			if got := l.Settings.DefaultTaint(resource); got != c.taint {
				t.Errorf("the taint is %q", got)
			}
			l.Settings = Settings{Labels: "off", Taint: "off"}
			if labels, taint := l.Labels(onBus, noDriver), l.Settings.DefaultTaint(resource); labels != nil || taint != "" {
				t.Errorf("turned off, there are %v and %q", labels, taint)
			}
		})
	}
}

func TestASickLookLeavesTheLabelsAsTheyAre(t *testing.T) {
	for name, c := range map[string]struct {
		onBus int
		state string
	}{
		"no driver": {8, "init 9"}, "a crash": {8, "crash"}, "a lost GPU": {8, lastGPU("lost")},
		"a missing GPU": {7, gpus(7, "", "")}, "an unanswered query": {8, lastGPU("mig=-999")},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, bus(c.onBus), c.state)
			if got := m.look().Labels(m.labeller("single")); got != nil {
				t.Errorf("got %v", got)
			}
		})
	}
}
