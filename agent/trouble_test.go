package agent

import (
	"context"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"okenode/agent/report"
	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
	"okenode/test/fakehost"
)

func TestStatusOnAFullDiskSaysSoAndIsNeverAnOldOne(t *testing.T) {
	fakehost.WithOwnMounts(t, func(t *testing.T) {
		h := fakehost.New(t, nil)
		core, logs := observer.New(zap.InfoLevel)
		disk, file := h.SmallDisk(host.RunDir), statusFile{host: h.Host, log: zap.New(core)}
		b := newStepped(t, h.Host)
		status := func(f result.Finding) report.Report {
			b.see(f)
			file.write(b.report())
			r, err := report.StatusFile.Load(h.Host)
			if err != nil || r.PID == 0 {
				t.Fatalf("the status is %+v: %v", r, err)
			}
			return r
		}
		lost := result.Failed.Because(result.Reason{Code: "GPULost"}, "gone")
		status(result.OK.Say("all there"))
		disk.Fill()
		for range 2 {
			if r := status(lost); len(r.Checks) != 1 || r.Checks[0].Reason != "StatusNotWritten" || !strings.Contains(r.Checks[0].Message, "no space left") {
				t.Errorf("got %+v", r)
			}
		}
		if b.report().Find("gpu.count").Reason != "GPULost" || logs.FilterMessageSnippet("cannot write").Len() != 1 {
			t.Errorf("the Node is given %+v, and the journal %v", b.report(), logs.All())
		}
		if disk.Mend(); status(lost).Find("gpu.count").Reason != "GPULost" {
			t.Error("the status is not written once there is room")
		}
	})
}

func TestReadOnlyRunDirectoryIsNotBlamedOnTheUser(t *testing.T) {
	fakehost.WithOwnMounts(t, func(t *testing.T) {
		h := fakehost.New(t, nil)
		h.SmallDisk(host.RunDir).Freeze()
		if _, err := lockMachine(h.Host); err == nil || !strings.Contains(err.Error(), "read-only file system; the daemon must be able to write") {
			t.Errorf("got %v", err)
		}
	})
}

func TestDamagedFileIsNamedAndOutlastsItsReplacement(t *testing.T) {
	for name, damage := range map[string]string{
		host.StateDir + "/kmsg.json": `{"version": 1, "entr`, host.StateDir + "/gpus.json": "", host.StateDir + "/upgrade.json": "\x00\x00\x00",
		host.StateDir + "/acks.json": `{"version": 2}`, host.RunDir + "/pause.json": "null",
	} {
		h := fakehost.New(t, map[string]string{name: damage, name + ".damaged": "an older one", host.StateDir + "/sound.json": `{"version": 1}`})
		messages := preserveDamagedFiles(h.Host)
		if err := state.Of[state.Marker](state.Install).At(name).Save(&step.Machine{Host: h.Host}, host.V1); err != nil {
			t.Fatal(err)
		}
		if kept, err := h.Read(name + ".damaged"); err != nil || string(kept) != damage {
			t.Errorf("%s is kept as %q: %v", name, kept, err)
		}
		if len(messages) != 1 || !strings.HasPrefix(messages[0], name+" is damaged") {
			t.Errorf("%s is announced as %q", name, messages)
		}
	}
}

func TestADamagedListOfStartsIsKeptBeforeTheDaemonAddsItsOwn(t *testing.T) {
	h := fakehost.New(t, map[string]string{state.DaemonStarts.Path: "{"})
	ctx, stop := context.WithCancel(t.Context())
	stop()
	d := &Daemon{Machine: &step.Machine{Host: h.Host}, Log: zap.NewNop()}
	if err := d.Run(ctx); err != nil {
		t.Fatal(err)
	}
	if kept := h.Text(state.DaemonStarts.Path + ".damaged"); kept != "{" {
		t.Errorf("it is kept as %q", kept)
	}
}

func TestAPanicAtTheStartEndsTheDaemonThoughItFeedsAWatchdog(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", "")
	t.Setenv("WATCHDOG_PID", "")
	t.Setenv("WATCHDOG_USEC", "40000000")
	d := &Daemon{Machine: &step.Machine{Host: fakehost.New(t, nil).Host}, Log: zap.NewNop()}
	d.Prepare = func(context.Context, Sinks) (Work, result.Finding) { panic("a bug") }
	defer func() {
		if got := recover(); got != "a bug" {
			t.Errorf("Run has ended with %v", got)
		}
	}()
	_ = d.Run(t.Context())
}
