package gate

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"okenode/agent/config"
	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/test/fakehost"
)

func TestByDefaultTheGateEndsNVIDIAAsTheDefaultRuntime(t *testing.T) {
	const dropIn = "/etc/crio/crio.conf.d/50-okenode.conf"
	for config, staysDefault := range map[string]bool{
		h100Config: false,
		h100Config + "runtime: {nvidia: default}\n": true,
		h100Config + "steps: {runtime: observe}\n":  true,
	} {
		h := fakehost.New(t, map[string]string{dropIn: "[crio.runtime]\ndefault_runtime = 'nvidia'\n" +
			"[crio.runtime.runtimes.nvidia]\nruntime_path = '/usr/bin/nvidia-container-runtime'\n" +
			"runtime_root = '/run/nvidia-container-runtime'\n"})
		h.WriteProgram("/usr/bin/nvidia-container-runtime", "/usr/bin/crun", "/usr/bin/conmon")
		h.On("crio --config-dir", fakehost.Say(""))
		err := Run(t.Context(), &step.Machine{Host: h.Host, Systemd: h}, configOf(h, config), zap.NewNop())
		if got := h.Text(dropIn); err != nil || strings.Contains(got, "default_runtime") != staysDefault {
			t.Errorf("with %q the drop-in is %q: %v", config, got, err)
		}
	}
}

func TestTheGateDoesOnlyItsOwnStepsAndOnlyBeforeKubelet(t *testing.T) {
	metadata := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the gate has asked the network") }))
	defer metadata.Close()
	t.Setenv(instance.URLVariable, metadata.URL)
	for name, c := range map[string]struct{ kubelet, process, want string }{
		"at boot":            {"inactive", "systemd", "cdi mig runtime"},
		"beside kubelet":     {"active", "systemd", ""},
		"beside a container": {"inactive", "conmon", ""},
	} {
		h := fakehost.New(t, map[string]string{"/proc/7/comm": c.process + "\n"})
		h.Units["kubelet.service"] = host.Unit{Loaded: true, State: c.kubelet}
		cfg := configOf(h, "gpu: {mig: {config: all-1g.10gb}}")
		core, logs := observer.New(zap.InfoLevel)
		gate := func() {
			if err := Run(t.Context(), &step.Machine{Host: h.Host, Systemd: h}, cfg, zap.New(core)); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		if c.want == "" {
			h.Unchanged("the gate "+name, gate)
		} else {
			gate()
		}
		var steps []string
		for _, line := range logs.All() {
			steps = append(steps, fmt.Sprint(line.ContextMap()["step"]))
		}
		slices.Sort(steps) // they run side by side
		if got := strings.Join(steps, " "); got != c.want {
			t.Errorf("%s: the steps are %q, want %q", name, got, c.want)
		}
	}
}

const h100Config = "instance: {shape: BM.GPU.H100.8}\n"

func configOf(h *fakehost.Host, text string) config.Sources {
	h.WriteFile(config.DefaultPath, text)
	return config.Sources{File: h.Path(config.DefaultPath)}
}
