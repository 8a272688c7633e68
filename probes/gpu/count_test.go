package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"okenode/probes/gpu/sample"
	"okenode/probes/instance"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
	"okenode/test/standin/nvml"
)

type files = probetest.Files

// built holds okenode-nvml and the stand-in for NVIDIA's library.
var built string

var h100 = instance.ShapeNamed("BM.GPU.H100.8")

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	if built, err = os.MkdirTemp("", "okenode-nvml"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(built)) }()
	build := exec.Command("go", "build", "-buildvcs=false", "-o", built, "okenode/cmd/okenode-nvml")
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	if _, err := nvml.Build(context.Background(), built); err != nil {
		return err
	}
	m.Run()
	return nil
}

func pci(vendor, class string, addresses ...string) files {
	f := files{}
	for _, a := range addresses {
		dir := "/sys/devices/pci0000:00/" + a
		f[pciDir+"/"+a], f[dir+"/vendor"], f[dir+"/class"], f[dir+"/config"] = "-> ../../../devices/pci0000:00/"+a, vendor+"\n", class+"\n", "\xde\x10"
	}
	return f
}

// bus has the first n GPUs of an H100, an NVSwitch, the board's display and a virtual function.
func bus(n int) files {
	return pci("0x10de", "0x030200", h100.GPUAddresses[:n]...).With(
		pci("0x10de", "0x068000", "0000:07:00.0"), pci("0x1a03", "0x030000", "0000:02:00.0"),
		pci("0x10de", "0x030200", "0000:0f:00.4"), files{"/sys/devices/pci0000:00/0000:0f:00.4/physfn": "-> ../0000:0f:00.0"})
}

func counter(t *testing.T, tree files, state string) *Counter {
	t.Helper()
	h := probetest.Host(t, tree.With(files{"/state": state, LockPath: ""}))
	t.Setenv("LD_LIBRARY_PATH", built)
	t.Setenv(nvml.StateVariable, h.Path("/state"))
	t.Chdir(h.Root) // where a crash would leave its core
	return &Counter{Host: h, Shape: h100, Program: filepath.Join(built, "okenode-nvml"), Settings: Settings{BootWindow: 30 * time.Minute, Timeout: time.Minute}}
}

func TestShapeBusAndNVMLMustAgree(t *testing.T) {
	const last = "0000:d8:00.0"
	all := nvml.H100State(8)
	amd := instance.ShapeNamed("BM.GPU.MI300X.8")
	for name, c := range map[string]struct {
		tree         files
		state, shape string
		expected     *int
		want         result.Finding
	}{
		"all agree":                   {tree: bus(8), state: all, want: result.OK.Say("8 GPUs expected; the PCI bus and NVML agree")},
		"missing from PCI":            {tree: bus(7), state: nvml.H100State(7), want: result.Failed.Because("GPUMissing", "7 of the 8").On(last).Needs(result.Reboot)},
		"missing, at other addresses": {tree: pci("0x10de", "0x030200", "0000:01:00.0"), want: result.Failed.Because("GPUMissing", "1 of the 8").Needs(result.Reboot)},
		"lost on the bus": {
			tree: bus(8).With(files{"/sys/devices/pci0000:00/" + last + "/config": "\xff\xff\xff\xff"}), state: all,
			want: result.Failed.Because("GPULost", "1 of 8 GPUs no longer answer").On(last).Needs(result.Reboot),
		},
		"lost in NVML":      {tree: bus(8), state: strings.TrimSpace(all) + " lost\n", want: result.Failed.Because("GPULost", "7 of the 8").On(last).Needs(result.Reboot)},
		"unseen by NVML":    {tree: bus(8), state: nvml.H100State(7), want: result.Failed.Because("GPULost", "7 of the 8").On(last).Needs(result.Reboot)},
		"no driver":         {tree: bus(8), state: "init 9", want: result.Failed.Because("DriverNotLoaded", "code 9")},
		"no driver yet":     {tree: bus(8).With(files{"/proc/uptime": "60 0"}), state: "init 9", want: result.Waiting.Because("DriverNotLoaded", "code 9")},
		"no permission":     {tree: bus(8), state: "init 4", want: result.Unknown.Because("NVMLUnavailable", "code 4")},
		"crash":             {tree: bus(8), state: all + "crash", want: result.Unknown.Because("NVMLUnavailable", "segmentation fault")},
		"AMD":               {tree: pci("0x1002", "0x120000", amd.GPUAddresses...), state: "crash", shape: amd.Name, want: result.OK.Say("AMD GPUs are only counted")},
		"AMD, one missing":  {tree: pci("0x1002", "0x120000", amd.GPUAddresses[1:]...), shape: amd.Name, want: result.Failed.Because("GPUMissing", "7 of the 8").On("0000:11:00.0").Needs(result.Reboot)},
		"unknown shape":     {tree: bus(8), state: all, shape: "BM.GPU.NEW.8", want: result.Unknown.Because("ExpectedCountUnknown", "8 GPUs found").Fix("gpu.expected")},
		"unknown, no GPUs":  {tree: bus(0), shape: "BM.GPU.NEW.8", want: result.Unknown.Because("ExpectedCountUnknown", "0 GPUs found")},
		"not a GPU shape":   {tree: bus(0), shape: "VM.Standard.E5.Flex", want: result.Skipped.Because("NoGPUs", "no GPUs")},
		"count overridden":  {tree: bus(7), state: nvml.H100State(7), expected: new(7), want: result.OK.Say("7 GPUs expected")},
		"more than wanted":  {tree: bus(8), state: all, expected: new(4), want: result.Warning.Because("UnexpectedGPUs", "8 GPUs found where 4")},
		"no PCI bus to see": {want: result.Unknown.Because("CannotProbe", "PCI bus")},
	} {
		t.Run(name, func(t *testing.T) {
			check := counter(t, c.tree, c.state)
			check.Settings.Expected = c.expected
			if c.shape != "" {
				check.Shape = instance.ShapeNamed(c.shape)
			}
			probetest.Want(t, check.Check(t.Context()), c.want)
		})
	}
}

func TestWithoutALibraryTheDriverIsNotLoaded(t *testing.T) {
	// An unloadable file ends the search, so a real driver on this machine is not found either.
	c := counter(t, bus(8).With(files{"/lib/libnvidia-ml.so.1": ""}), nvml.H100State(8))
	t.Setenv("LD_LIBRARY_PATH", c.Host.Path("/lib"))
	probetest.Want(t, c.Check(t.Context()), result.Failed.Because("DriverNotLoaded", "code 12"))
}

func TestAMissingOptionalSymbolCostsOnlyItsValue(t *testing.T) {
	c := counter(t, nil, nvml.H100State(1))
	_, err := nvml.Build(t.Context(), c.Host.Root, "nvmlDeviceGetSerial")
	probetest.Must(t, err)
	for dir, serial := range map[string]string{built: "1650000000000", c.Host.Root: ""} {
		t.Setenv("LD_LIBRARY_PATH", dir)
		out, err := exec.Command(c.Program).Output()
		probetest.Must(t, err)
		var got sample.Sample
		probetest.Must(t, json.Unmarshal(out, &got))
		want := sample.GPU{Address: "0000:0f:00.0", Name: "NVIDIA H100 80GB HBM3 (stand-in)", UUID: "GPU-00000000-0000-4000-8000-000000000000", Serial: serial}
		if got.Driver != "570.148.08" || len(got.GPUs) != 1 || got.GPUs[0] != want {
			t.Errorf("got %s, want %+v", out, want)
		}
	}
}

func TestAMismatchAsksForARebootOnlyIfThatWouldHelp(t *testing.T) {
	mismatch := func(onDisk string) result.Finding {
		return result.Failed.Because("DriverMismatch", "loaded module 550.90.07, module on disk %s, library 550.127.05", onDisk)
	}
	for onDisk, want := range map[string]result.Finding{
		"550.127.05": mismatch("550.127.05").Needs(result.Reboot),
		"550.90.07":  mismatch("550.90.07").Fix("A reboot alone would not"),
		"":           mismatch("missing").Fix("A reboot alone would not"),
	} {
		t.Run(onDisk, func(t *testing.T) {
			c := counter(t, bus(8).With(files{
				"/sys/module/nvidia/version": "550.90.07\n", "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1": "-> libnvidia-ml.so.550.127.05",
			}), "init 18")
			if onDisk != "" {
				c.Host.System = probetest.Output{"modinfo --field version nvidia": onDisk + "\n"}
			}
			probetest.Want(t, c.Check(t.Context()), want)
		})
	}
}

func TestACapturedTreeIsNeverCalledHealthy(t *testing.T) {
	c := counter(t, nil, nvml.H100State(8))
	c.Host = probetest.Captured(t, bus(8))
	probetest.Want(t, c.Check(t.Context()), result.Unknown.Because("NVMLUnavailable", "has 8 GPUs; NVML was not asked"))
	c.Host = probetest.Captured(t, bus(7))
	probetest.Want(t, c.Check(t.Context()), result.Failed.Because("GPUMissing", "7 of the 8").On("0000:d8:00.0").Needs(result.Reboot))
}

func TestNVMLThatKeepsFailingBecomesAFault(t *testing.T) {
	probetest.Want(t, counter(t, bus(8), "init 15").Check(t.Context()), result.Failed.Because("GPULost", "cannot start").Needs(result.Reboot))
	for _, state := range []string{"init 999", "crash"} {
		c := counter(t, bus(8), state)
		for _, want := range []result.State{result.Unknown, result.Unknown, result.Failed} {
			probetest.Want(t, c.Check(t.Context()), want.Because("NVMLUnavailable", "has 8 GPUs"))
		}
	}
}

var timedOut = result.Unknown.Because("NVMLTimeout", "does not answer")

func TestAHungDriverFailsOnTheThirdTryAndCanRecover(t *testing.T) {
	c := counter(t, bus(8), "hang")
	c.Settings.Timeout = 200 * time.Millisecond
	for _, want := range []result.Finding{timedOut, timedOut, result.Failed.Because("DriverUnresponsive", "does not answer").Needs(result.Reboot)} {
		probetest.Want(t, c.Check(t.Context()), want)
	}
	if c.child.exited != nil {
		<-c.child.exited
	}
	probetest.Write(t, c.Host, files{"/state": nvml.H100State(8)})
	c.Settings.Timeout = time.Minute
	probetest.Want(t, c.Check(t.Context()), result.OK.Say("agree"))
}

func TestNoSecondChildStartsWhileOneIsStuck(t *testing.T) {
	// Like a child stuck in the kernel, this one outlives SIGTERM: until the pipe is closed.
	c := counter(t, bus(8).With(files{"/stuck": "#!/bin/sh\ntrap '' TERM\nread -r _ <pipe\n"}), nvml.H100State(8))
	healthy, successor := c.Program, *c
	c.Program = c.Host.Path("/stuck")
	probetest.Must(t, errors.Join(os.Chmod(c.Program, 0o755), syscall.Mkfifo("pipe", 0o600)))

	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	first := make(chan result.Finding)
	go func() { first <- c.Check(ctx) }()
	pipe, err := os.OpenFile("pipe", os.O_WRONLY, 0) // returns once the child reads
	probetest.Must(t, err)
	giveUp()
	probetest.Want(t, <-first, timedOut)

	c.Program = healthy
	probetest.Want(t, c.Check(t.Context()), timedOut)
	successor.Settings.Timeout = 200 * time.Millisecond
	probetest.Want(t, successor.Check(t.Context()), timedOut)
	if successor.child.exited != nil {
		t.Error("another daemon started a child beside the stuck one")
	}

	probetest.Must(t, pipe.Close())
	<-c.child.exited
	probetest.Want(t, c.Check(t.Context()), result.OK.Say("agree"))
}
