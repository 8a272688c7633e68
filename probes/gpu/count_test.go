package gpu

import (
	"os"
	"testing"

	"okenode/probes/instance"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
	"okenode/test/standin/nvml"
)

func offTheBus(address string) files {
	return files{"/sys/devices/pci0000:00/" + address + "/config": "\xff\xff\xff\xff"}
}

var amd = instance.ShapeNamed("BM.GPU.MI300X.8")

func TestShapeBusAndNVMLMustAgree(t *testing.T) {
	all := nvml.H100State(8)
	for name, c := range map[string]struct {
		tree         files
		state, shape string
		expected     *int
		want         result.Finding
	}{
		"all agree":                   {tree: bus(8), state: all, want: result.OK.Say("8 GPUs expected; the PCI bus and NVML agree")},
		"missing from PCI":            {tree: bus(7), state: nvml.H100State(7), want: failed("GPUMissing", "7 of the 8 GPUs expected; missing: "+last, result.Reboot)},
		"missing, at other addresses": {tree: pci("0x10de", "0x030200", "0000:01:00.0"), state: "gpu 0000:01:00.0 GPU-1 1", want: result.Failed.Because(result.Reason{Code: "GPUMissing"}, "1 of the 8").Needs(result.Reboot)},
		"all missing":                 {tree: bus(0), want: result.Failed.Because(result.Reason{Code: "GPUMissing"}, "0 of the 8").On(h100.GPUAddresses...).Needs(result.Reboot)},
		"lost on the bus":             {tree: bus(8).With(offTheBus(last)), state: all, want: failed("GPULost", "1 of 8 GPUs no longer answer", result.Reboot)},
		"lost, and no driver":         {tree: bus(8).With(offTheBus(last)), state: "init 9", want: failed("GPULost", "1 of 8", result.Reboot)},
		"lost in NVML":                {tree: bus(8), state: lastGPU("lost"), want: failed("GPULost", "7 of the 8", result.Reboot)},
		"lost in mid-look":            {tree: bus(8), state: lastGPU("rows=-15"), want: failed("GPULost", "7 of the 8", result.Reboot)},
		"unseen by NVML":              {tree: bus(8), state: nvml.H100State(7), want: failed("GPULost", "7 of the 8", result.Reboot)},
		"no handle":                   {tree: bus(8), state: lastGPU("handle=-999"), want: failed("GPULost", "7 of the 8", result.Reboot)},
		"no handle for want of power": {tree: bus(8), state: lastGPU("handle=-8"), want: failed("HardwareFault", "too little power; NVML reaches 7", result.Service)},
		"no handle until a reset":     {tree: bus(8), state: lastGPU("handle=-16"), want: failed("ResetRequired", "needs a reset", result.ResetGPU)},
		"gone in three ways": {
			tree: bus(7).With(offTheBus(first)), state: nvml.H100State(6),
			want: result.Failed.Because(result.Reason{Code: "GPULost"}, "; NVML reaches 5 of the 7").On(first, last, h100.GPUAddresses[6]).Needs(result.Reboot),
		},
		"no driver":        {tree: bus(8), state: "init 9", want: result.NotChecked("gpu.driver")},
		"AMD, one missing": {tree: pci("0x1002", "0x120000", amd.GPUAddresses[1:]...), shape: amd.Name, want: result.Failed.Because(result.Reason{Code: "GPUMissing"}, "7 of the 8").On("0000:11:00.0").Needs(result.Reboot)},
		"AMD, one lost":    {tree: pci("0x1002", "0x038000", amd.GPUAddresses...).With(offTheBus("0000:11:00.0")), shape: amd.Name, want: result.Failed.Because(result.Reason{Code: "GPULost"}, "1 of 8").On("0000:11:00.0").Needs(result.Reboot)},
		"unknown shape":    {tree: bus(8), state: all, shape: "BM.GPU.NEW.8", want: result.Unknown.Because(result.Reason{Code: "ExpectedCountUnknown"}, "8 GPUs found").Fix("gpu.expected")},
		"unknown, no GPUs": {tree: bus(0), shape: "BM.GPU.NEW.8", want: result.Unknown.Because(result.Reason{Code: "ExpectedCountUnknown"}, "0 GPUs found")},
		"count overridden": {tree: bus(7), state: nvml.H100State(7), expected: new(7), want: result.OK.Say("7 GPUs expected")},
		"a single GPU":     {tree: bus(1), state: nvml.H100State(1), expected: new(1), want: result.OK.Say("1 GPU expected")},
		"more than wanted": {tree: bus(8), state: all, expected: new(4), want: result.Warning.Because(result.Reason{Code: "UnexpectedGPUs"}, "8 GPUs found where this machine should have 4")},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, c.tree, c.state)
			if m.Settings.Expected = c.expected; c.shape != "" {
				m.Shape = instance.ShapeNamed(c.shape)
			}
			probetest.Want(t, Count(m.look()), c.want)
		})
	}
}

func TestWithoutNVIDIAGPUsNVMLIsLeftAlone(t *testing.T) {
	m := newMachine(t, pci("0x1002", "0x120000", amd.GPUAddresses...), "log runs")
	m.Shape = amd
	m.want(verdicts{"count": result.OK.Say("the PCI bus agrees"), "*": result.Skipped.Because(result.Reason{Code: "NotNVIDIA"}, "does not apply")})
	if m.Host.Exists("/runs") {
		t.Error("the child ran")
	}
	m = newMachine(t, bus(0), "crash")
	m.Shape = instance.ShapeNamed("VM.Standard.E5.Flex")
	m.want(verdicts{"*": result.Skipped.Because(result.Reason{Code: "NoGPUs"}, "no GPUs")})
	newMachine(t, nil, "crash").want(verdicts{"driver": result.Unknown.Because(result.Reason{Code: "CannotProbe"}, "PCI bus"), "*": seeDriver})
}

func TestALostGPUIsToldOnceAndTheOthersAreStillJudged(t *testing.T) {
	healthy(t, gpus(8, "persistence=0", "lost")).want(verdicts{
		"count": failed("GPULost", last, result.Reboot), "driver": ok, "*": result.NotChecked("gpu.count").On(last),
		"persistence": result.Warning.Because(result.Reason{Code: "PersistenceOff"}, "and 4 more").On(h100.GPUAddresses[:7]...),
	})
}

func TestANamelessMissingGPUIsNotBlamedOnTheOthers(t *testing.T) {
	m := newMachine(t, bus(7), nvml.H100State(7))
	m.Shape = instance.ShapeNamed("BM.GPU.B300.8")
	if got := Count(m.look()); got.State != result.Failed || got.StateOf(first) != result.OK {
		t.Errorf("got %+v", got)
	}
}

func TestADeadGPUKeepsItsNameAcrossRestarts(t *testing.T) {
	const serialPath = "/sys/class/dmi/id/chassis_serial"
	named := result.Device{ID: last, Model: "NVIDIA H100 80GB HBM3 (stand-in)", UUID: "GPU-00000000-0000-4000-8000-000000000007", Serial: "1650000000007"}
	for name, c := range map[string]struct {
		shape, state, reason string
		unplug               bool
		change               files
		want                 result.Device
	}{
		"lost":                       {state: lastGPU("lost"), reason: "GPULost", want: named},
		"missing":                    {unplug: true, reason: "GPUMissing", want: named},
		"a shape with no addresses":  {shape: "BM.GPU.B300.8", unplug: true, reason: "GPUMissing", want: named},
		"an unknown shape":           {shape: "BM.GPU.NEW.8", unplug: true, reason: "GPUMissing", want: named},
		"the disk moved to new host": {change: files{serialPath: "B"}, unplug: true, reason: "GPUMissing", want: result.Device{ID: last}},
		"the file is damaged":        {change: files{identitiesFile.Path: "{"}, unplug: true, reason: "GPUMissing", want: result.Device{ID: last}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, bus(8).With(files{serialPath: "A"}), nvml.H100State(8))
			if c.shape != "" {
				m.Shape = instance.ShapeNamed(c.shape)
			}
			m.look()
			if m.set(c.state); c.unplug {
				probetest.Must(t, os.Remove(m.Host.LinkPath(pciDir+"/"+last)))
				m.set(nvml.H100State(7))
			}
			probetest.Write(t, m.Host, c.change)
			for range 2 {
				m.restart()
				f := m.look()
				probetest.Want(t, Count(f), failed(c.reason, last, result.Reboot))
				if devices, _ := f.Inventory(); len(devices) != 8 || devices[7] != c.want {
					t.Errorf("got %+v, want %+v last", devices, c.want)
				}
			}
		})
	}
}

func TestNamesAreSavedOnlyWhenAGPUChanges(t *testing.T) {
	m, saves := newMachine(t, bus(1), nvml.H100State(1)), 0
	m.Keep = func(path string, _ []byte) {
		if path == identitiesFile.Path {
			saves++
		}
	}
	m.look()
	m.look()
	m.set("init 9").look()
	devices, _ := m.set("gpu " + first + " GPU-new 42 name=new").look().Inventory()
	if want := (result.Device{ID: first, Model: "new", UUID: "GPU-new", Serial: "42"}); saves != 2 || devices[0] != want {
		t.Errorf("got %+v after %d saves", devices[0], saves)
	}
}
