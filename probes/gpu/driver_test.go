package gpu

import (
	"context"
	"errors"
	"os"
	"regexp"
	"syscall"
	"testing"
	"time"

	"okenode/probes/host"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
	"okenode/test/standin/nvml"
)

// wantDriver also wants every other check to point at the driver's.
func (m *machine) wantDriver(finding result.Finding) {
	m.t.Helper()
	m.want(verdicts{"driver": finding, "*": seeDriver})
}

func TestNVMLThatCannotStartIsToldOnce(t *testing.T) {
	for state, want := range map[string]result.Finding{
		"init 9":  result.Waiting.Because(result.Reason{Code: "DriverNotLoaded"}, "code 9"),
		"init 27": result.Waiting.Because(result.Reason{Code: "DriverNotLoaded"}, "code 27"),
		"init 4":  result.Unknown.Because(result.Reason{Code: "NVMLUnavailable"}, "code 4"),
		"init 15": result.Failed.Because(result.Reason{Code: "GPULost"}, "cannot start").Needs(result.Reboot),
		"init 8":  result.Failed.Because(result.Reason{Code: "HardwareFault"}, "too little power").Needs(result.Service),
	} {
		t.Run(state, func(t *testing.T) { healthy(t, state).wantDriver(want) })
	}
}

func TestADriverHasTheWindowToLoadWheneverItIsFirstMissed(t *testing.T) {
	m := healthy(t, "init 9")
	for range 3 {
		m.wantDriver(result.Waiting.Because(result.Reason{Code: "DriverNotLoaded"}, "code 9"))
		m.now += 9 * time.Minute
	}
	m.wantDriver(result.Failed.Because(result.Reason{Code: "DriverNotLoaded"}, "code 9"))
}

func TestASingleLookGivesADriverOnlyTheBootWindow(t *testing.T) {
	m := healthy(t, "init 9")
	m.now, m.Keep = 29*time.Minute, nil
	m.wantDriver(result.Waiting.Because(result.Reason{Code: "DriverNotLoaded"}, "code 9"))
	m.wantDriver(result.Failed.Because(result.Reason{Code: "DriverNotLoaded"}, "code 9"))
}

func TestAQueryThatKeepsFailingHoldsTheNodeAndBecomesAFault(t *testing.T) {
	m, unanswered := healthy(t, lastGPU("uncorrected=-999")), result.Unknown.Because(result.Reason{Code: "QueryFailed"}, "code 999").On(last)
	for range 2 {
		if f := m.want(verdicts{"ecc": unanswered}); !ECC(f).Holds() {
			t.Error("a GPU that does not answer would get pods")
		}
	}
	m.want(verdicts{"ecc": failed("QueryFailed", "code 999", result.Reboot)})
}

func TestWithoutALibraryTheDriverIsNotLoadedUntilTheOperatorBringsOne(t *testing.T) {
	// An unloadable file ends the search, so a real driver on this machine is not found either.
	m := newMachine(t, bus(8).With(managerRuns, files{"/lib/libnvidia-ml.so.1": ""}), nvml.H100State(8))
	t.Setenv("LD_LIBRARY_PATH", m.Host.Path("/lib"))
	m.wantDriver(result.Waiting.Because(result.Reason{Code: "DriverNotLoaded"}, "code 12"))
	_, err := nvml.Build(t.Context(), m.Host.Path("/run/nvidia/driver/usr/lib64"))
	probetest.Must(t, err)
	m.want(nil)
}

func TestAMissingSymbolCostsOnlyItsValue(t *testing.T) {
	m := healthy(t, lastGPU("")).omit("nvmlDeviceGetSerial")
	want := result.Device{ID: first, Model: "NVIDIA H100 80GB HBM3 (stand-in)", UUID: "GPU-00000000-0000-4000-8000-000000000000"}
	if devices, _ := m.want(verdicts{"driver": result.OK.Say("570.148.08")}).Inventory(); devices[0] != want {
		t.Errorf("got %+v, want %+v", devices[0], want)
	}
}

func TestAnOlderDriverIsAskedInTheOlderWay(t *testing.T) {
	m := healthy(t, lastGPU("fabric_health=0x9a")).omit("nvmlDeviceGetGpuFabricInfoV")
	m.want(nil)
	m.set(lastGPU("fabric=1")).want(verdicts{"fabric": failed("FabricNotReady", "", "")})
	m.omit("nvmlDeviceGetCurrentClocksEventReasons").Keep = nil
	m.set(lastGPU("clock_events=0x80")).want(verdicts{"thermal": warns("Slowdown", "power brake", "")})
}

func TestTheChildNeedsNoOptionalSymbol(t *testing.T) {
	source, err := os.ReadFile("../../test/standin/nvml/library/nvml.c")
	probetest.Must(t, err)
	var optional []string
	required := regexp.MustCompile(`GetCount|GetHandle|GetPciInfo`)
	for _, match := range regexp.MustCompile(`(?m)^int (nvml(?:Device|System)\w+)\(`).FindAllStringSubmatch(string(source), -1) {
		if !required.MatchString(match[1]) {
			optional = append(optional, match[1])
		}
	}
	m := healthy(t, lastGPU("pages=2 link_field=0"))
	m.omit(optional...).want(verdicts{"count": ok, "driver": ok, "fabric": ok, "*": unsupported})
	// These are called only once another has answered.
	m.omit("nvmlDeviceGetRetiredPages", "nvmlDeviceGetNvLinkErrorCounter").want(nil)
}

func TestAMismatchAsksForARebootOnlyIfThatWouldHelp(t *testing.T) {
	const running, next = "modinfo --field version nvidia", "modinfo -k 6.8.0-2 --field version nvidia"
	const newer, older = "550.127.05", "550.90.07"
	ubuntu := files{"/boot/vmlinuz": "-> vmlinuz-6.8.0-2"}
	for name, c := range map[string]struct {
		tree   files
		output probetest.Output
		onDisk string
	}{
		"aligned":                        {nil, probetest.Output{running: newer + "\n"}, newer},
		"differs":                        {nil, probetest.Output{running: older + "\n"}, older},
		"missing":                        {nil, nil, "missing"},
		"built only for the next kernel": {ubuntu, probetest.Output{running: older, next: newer}, newer},
		"missing for the next kernel":    {ubuntu, probetest.Output{running: newer}, "missing"},
		"differs for grubby's kernel":    {nil, probetest.Output{"grubby --default-kernel": "/boot/vmlinuz-6.8.0-2\n", running: newer, next: older}, older},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, bus(8).With(c.tree, files{
				"/sys/module/nvidia/version": older + "\n", "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1": "-> libnvidia-ml.so." + newer,
			}), "init 18")
			m.Host.System = c.output
			want := result.Failed.Because(result.Reason{Code: "DriverMismatch"}, "loaded module %s, module on disk %s, library %s", older, c.onDisk, newer).Fix("A reboot alone would not")
			if c.onDisk == newer {
				want = want.Needs(result.Reboot).Fix("Drain and reboot")
			}
			m.wantDriver(want)
		})
	}
}

func TestACapturedTreeIsNeverCalledHealthy(t *testing.T) {
	m := newMachine(t, nil, nvml.H100State(8))
	m.Host, m.Keep = probetest.Captured(t, bus(8)), nil
	for range failureLimit {
		m.wantDriver(result.Unknown.Because(result.Reason{Code: "NVMLUnavailable"}, "NVML was not asked"))
	}
	m.Host = probetest.Captured(t, bus(7))
	probetest.Want(t, Count(m.look()), failed("GPUMissing", "7 of the 8", result.Reboot))
}

func TestNVMLThatKeepsFailingBecomesAFault(t *testing.T) {
	for message, c := range map[string]struct{ state, program string }{
		"code 999": {state: "init 999"}, "segmentation fault": {state: "crash"}, "cannot run": {program: "./missing"}, "cannot read": {program: "true"},
	} {
		t.Run(message, func(t *testing.T) {
			m := healthy(t, c.state)
			if c.program != "" {
				m.Program = c.program
			}
			for _, state := range []result.State{result.Unknown, result.Unknown, result.Failed} {
				m.wantDriver(state.Because(result.Reason{Code: "NVMLUnavailable"}, "%s", message))
			}
		})
	}
}

var (
	timedOut     = result.Unknown.Because(result.Reason{Code: "NVMLTimeout"}, "does not answer")
	unresponsive = result.Failed.Because(result.Reason{Code: "DriverUnresponsive"}, "does not answer").Needs(result.Reboot)
)

func (m *machine) awaitChild() {
	for m.nvml.child.Busy() {
		time.Sleep(time.Millisecond)
	}
}

func TestAHungDriverFailsOnTheThirdTryAndCanRecover(t *testing.T) {
	m := healthy(t, lastGPU(""))
	m.want(nil)
	m.set("hang").Settings.Timeout = 200 * time.Millisecond
	for _, want := range []result.Finding{timedOut, timedOut, unresponsive} {
		m.wantDriver(want)
	}
	m.awaitChild()
	m.set(lastGPU("")).Settings.Timeout = time.Minute
	m.want(nil)
}

func TestNoSecondChildStartsWhileOneIsStuck(t *testing.T) {
	// Like a child stuck in the kernel, this one outlives SIGTERM: until the pipe is closed.
	m := newMachine(t, bus(8).With(managerRuns, files{"/stuck": "#!/bin/sh\ntrap '' TERM\nread -r _ <pipe\n"}), lastGPU("")+"log runs\n")
	successor := *m
	successor.restart()
	m.Program = m.Host.Path("/stuck")
	probetest.Must(t, errors.Join(os.Chmod(m.Program, 0o755), syscall.Mkfifo("pipe", 0o600)))

	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	stuck := make(chan *Facts)
	go func() { stuck <- m.Look(ctx) }()
	pipe, err := os.OpenFile("pipe", os.O_WRONLY, 0) // returns once the child reads
	probetest.Must(t, err)
	giveUp()
	probetest.Want(t, Driver(<-stuck), timedOut)

	m.Program = successor.Program
	m.wantDriver(timedOut)
	m.wantDriver(unresponsive)
	successor.Settings.Timeout = 200 * time.Millisecond
	if successor.wantDriver(timedOut); m.Host.Exists("/runs") {
		t.Error("a child started beside the stuck one")
	}

	probetest.Must(t, pipe.Close())
	m.awaitChild()
	m.want(nil)
}

func (m *machine) pause(length time.Duration) {
	PauseFile.Enqueue(m.Keep, Pause{Versioned: host.V1, Uptime: m.now + length, By: "ada\n"})
}

func TestAPauseKeepsAwayFromTheGPUsAndEndsByItself(t *testing.T) {
	m := healthy(t, lastGPU(""))
	m.want(nil)
	m.pause(4 * time.Minute)
	m.set(lastGPU("replays=90000 link_errors=9") + "log runs\n")
	probetest.Write(t, m.Host, offTheBus(last)) // as during a reset
	for range 4 {
		m.wantDriver(result.Unknown.Because(result.Reason{Code: "Paused"}, "ada has paused").Fix("--end"))
	}
	if m.Host.Exists("/runs") {
		t.Error("the child ran")
	}
	probetest.Write(t, m.Host, files{"/sys/devices/pci0000:00/" + last + "/config": "\xde\x10"})
	m.want(nil)
	probetest.Write(t, m.Host, files{PauseFile.Path: "{"})
	m.want(nil)
}
