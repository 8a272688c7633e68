package gpu

import (
	"os"
	"os/exec"
	"testing"

	"okenode/probes/crioconf"
	"okenode/probes/gpu/cdi"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
	"okenode/test/standin/nvml"
)

const (
	dropIn  = crioconf.DropInDir + "/99-nvidia.conf"
	wrapper = "/usr/bin/nvidia-container-runtime"
	conmon  = "/usr/libexec/crio/conmon"

	handler   = "[crio.runtime.runtimes.nvidia]\nruntime_path = '" + wrapper + "'\nmonitor_path = '" + conmon + "'\n"
	asDefault = "[crio.runtime]\ndefault_runtime = 'nvidia'\n"
)

func TestTheHandlerMustHaveItsPrograms(t *testing.T) {
	gone := func(state result.State, program string) result.Finding {
		return state.Because(result.Reason{Code: "RuntimePathMissing"}, "%s gives the runtime nvidia the program %s", dropIn, program)
	}
	for name, c := range map[string]struct {
		tree        files
		gone, state string
		want        result.Finding
	}{
		"all there":                   {tree: files{dropIn: asDefault + handler}, want: result.OK.Say("%s has its programs", dropIn)},
		"no handler":                  {want: result.Skipped.Because(result.Reason{Code: "NoGPURuntime"}, "")},
		"the default's program gone":  {tree: files{dropIn: asDefault + handler}, gone: wrapper, want: gone(result.Failed, wrapper)},
		"a second one's program gone": {tree: files{dropIn: handler}, gone: wrapper, want: gone(result.Warning, wrapper)},
		"the monitor gone":            {tree: files{dropIn: handler}, gone: conmon, want: gone(result.Failed, conmon)},
		"and the driver too":          {tree: files{dropIn: handler}, gone: conmon, state: "init 9", want: gone(result.Failed, conmon)},
		"only the driver gone":        {tree: files{dropIn: handler}, state: "init 9", want: seeDriver},
		"a GPU lost":                  {tree: files{dropIn: handler}, state: "gpu " + first + " GPU-0 0", want: result.NotChecked("gpu.count")},
		"the old hook beside it":      {tree: files{dropIn: handler, OldHook: "{}"}, want: result.Warning.Because(result.Reason{Code: "OldHook"}, OldHook)},
		"the old hook alone":          {tree: files{OldHook: "{}"}, want: result.Skipped.Because(result.Reason{Code: "NoGPURuntime"}, "")},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, bus(8).With(c.tree), lastGPU(""))
			for _, program := range []string{"/usr/bin/crio", wrapper, conmon} {
				if program != c.gone {
					probetest.Write(t, m.Host, files{program: ""})
					probetest.Must(t, os.Chmod(m.Host.Path(program), 0o755))
				}
			}
			if c.state != "" {
				m.set(c.state)
			}
			probetest.Want(t, Runtime(m.look()), c.want)
		})
	}
}

func TestASpecIsStaleAfterEachChangeUntilItIsRenewed(t *testing.T) {
	const library = "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so."
	m := newMachine(t, bus(8).With(files{library + "570.148.08": "", library + "580.65.06": ""}), lastGPU(""))
	probetest.Must(t, nvml.BuildTools(t.Context(), built, m.Host.Path("/tools")))
	renew := func() {
		toolkit := exec.CommandContext(t.Context(), m.Host.Path("/tools/nvidia-ctk"), "cdi", "generate", "--output="+cdi.DefaultPath)
		toolkit.Env = append(os.Environ(), nvml.RootVariable+"="+m.Host.Root)
		if out, err := toolkit.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		probetest.Want(t, Runtime(m.look()), result.OK.Say("%s agrees with the driver", cdi.DefaultPath))
	}
	const boot = "boot one\n" // or the tool, on its own root, would take it for another
	m.set(lastGPU("") + boot)
	renew()
	for _, c := range []struct {
		change func()
		why    string
	}{
		{func() { m.cut("all-3g.40gb") }, "names the device 0, which is gone"},
		{func() { m.cut("all-1g.10gb") }, "names the device MIG-"},
		{func() { m.set(lastGPU("") + "boot two\n") }, "names the device 0:0, which is gone"},
		{func() { m.set(lastGPU("") + "boot two\ndriver 580.65.06\n") }, "is for driver 570.148.08, and 580.65.06 is loaded"},
		{func() { probetest.Must(t, os.Remove(m.Host.Path("/dev/nvidia3"))) }, "names /dev/nvidia3, which is gone"},
	} {
		c.change()
		probetest.Want(t, Runtime(m.look()), result.Warning.Because(result.Reason{Code: "CDISpecStale"}, "%s %s", cdi.DefaultPath, c.why).Fix("cdi generate --output=%s", cdi.DefaultPath))
		renew()
	}
}

func TestTheModuleIsJudgedAtOnceWhenTheDriverComesAndOtherwiseSeldom(t *testing.T) {
	m := newMachine(t, bus(8).With(files{
		"/proc/sys/kernel/osrelease": "6.8.0\n", "/lib/modules/6.8.0/modules.dep": "updates/dkms/nvidia.ko.zst:\n", "/sys/module/nouveau/refcnt": "0",
	}), "init 9")
	probetest.Want(t, Module(m.look()), result.Warning.Because(result.Reason{Code: "NouveauLoaded"}, ""))
	loaded := result.OK.Say("module is loaded")
	probetest.Want(t, Module(m.set(lastGPU("")).look()), loaded)
	probetest.Write(t, m.Host, files{"/boot/vmlinuz": "-> vmlinuz-6.9.0"})
	probetest.Want(t, Module(m.look()), loaded)
	m.now += moduleInterval
	probetest.Want(t, Module(m.look()), result.Warning.Because(result.Reason{Code: "NextKernelNoModule"}, "6.9.0"))
}

func TestOnlyNVIDIAsGPUsHaveAModuleARuntimeAndMIG(t *testing.T) {
	for reason, tree := range map[string]files{"NotNVIDIA": pci("0x1002", "0x120000", first), "NoGPUs": bus(0)} {
		m := newMachine(t, tree.With(files{dropIn: asDefault + handler, "/sys/module/nouveau/refcnt": "0"}), "")
		m.Settings.Expected = new(0)
		f := m.look()
		for _, check := range []func(*Facts) result.Finding{Module, Runtime, MIG} {
			probetest.Want(t, check(f), result.Skipped.Because(result.Reason{Code: reason}, ""))
		}
	}
}
