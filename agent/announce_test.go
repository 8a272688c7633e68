package agent

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"okenode/probes"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

func TestACheckIsLoggedAndBecomesAnEventOnceWhenItIsNews(t *testing.T) {
	timeout := result.Unknown.Because(result.Reason{Code: "NVMLTimeout"}, "no answer")
	reworded := lost
	reworded.Message = "it is gone, and it is hot"
	for name, c := range map[string]struct {
		subject  string
		findings []result.Finding
		logged   int
		events   string
	}{
		"a healthy start":            {"", []result.Finding{result.Unseen, fine, fine}, 0, ""},
		"a fault that lasts":         {"", []result.Finding{fine, lost, lost, lost}, 1, "GPULost"},
		"a fault that returns":       {"", []result.Finding{lost, fine, fine, lost}, 3, "GPULost Recovered GPULost"},
		"a fault that spreads":       {"", []result.Finding{lost, lost.On("a", "b")}, 2, "GPULost GPULost"},
		"a fault with more to say":   {"", []result.Finding{lost, reworded}, 2, "GPULost GPULost"},
		"a site's changing words":    {"gpu", []result.Finding{lost, reworded}, 1, "GPULost"},
		"a warning":                  {"", []result.Finding{hot, hot, fine}, 2, "Hot Recovered"},
		"another's fault":            {"", []result.Finding{fine, blind, fine}, 0, ""},
		"a fault behind another's":   {"", []result.Finding{fine, blind, lost, blind, lost, blind, fine}, 2, "GPULost Recovered"},
		"not knowing is only logged": {"", []result.Finding{fine, timeout, timeout, fine}, 2, ""},
	} {
		b := newStepped(t, fakehost.New(t, nil).Host)
		for _, f := range c.findings {
			b.check(result.Result{Name: "gpu.count", Subject: c.subject, Finding: f})
		}
		if logged, events := len(b.linesAbout(checkKind, "gpu.count")), b.events(); logged != c.logged || events != c.events {
			t.Errorf("%s: %d lines and the events %q, want %d and %q", name, logged, events, c.logged, c.events)
		}
	}
}

func TestAFaultsEventNamesTheDeviceOfTheSameLook(t *testing.T) {
	b := newStepped(t, fakehost.New(t, map[string]string{"/sys/class/dmi/id/chassis_serial": "2400XL\n"}).Host)
	b.outcome(probes.Outcome{Group: "gpu", Devices: []result.Device{{ID: "0000:0f:00.0", UUID: "GPU-1"}}, Results: []result.Result{{Name: "gpu.count", Finding: lost}}})
	got := <-b.out.events
	for _, want := range []string{"uuid=GPU-1", "first-seen=", "action=reboot", "host-serial=2400XL"} {
		if !strings.Contains(got.Message, want) {
			t.Errorf("%q lacks %q", got.Message, want)
		}
	}
}

func TestAFloodLeavesRoomForAFaultAndDoesNotGrowTheState(t *testing.T) {
	b := newStepped(t, fakehost.New(t, nil).Host)
	for i := range 3 * maxEvents {
		b.outcome(probes.Outcome{Group: "log", Notices: []result.Notice{{State: result.Skipped, Reason: "ApplicationError"}}})
		b.see(hot.On(fmt.Sprint(i)))
		b.see(result.Unknown.Because(result.Reason{Code: fmt.Sprint("Odd", i)}, "it varies"))
	}
	for i := range 3 * maxLogged {
		b.see(result.Unknown.Because(result.Reason{Code: fmt.Sprint("Odd", i)}, "it varies"))
	}
	b.see(lost)
	if got := b.events(); !strings.HasSuffix(got, " GPULost") || len(b.state.logged["gpu.count"]) > maxLogged {
		t.Errorf("%d lines are remembered, and the events are %s", len(b.state.logged["gpu.count"]), got)
	}
}

func TestFirstSeenLastsAsLongAsTheFault(t *testing.T) {
	restart, stamped := result.Finding{}, lost
	stamped.Since = time.Date(2000, 1, 1, 7, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		hourly []result.Finding
		hour   int
	}{
		"it lasts":                  {[]result.Finding{fine, lost, lost}, 1},
		"a restart":                 {[]result.Finding{lost, restart, result.Unseen, lost}, 0},
		"a restart and then a wait": {[]result.Finding{lost, restart, result.Waiting.Because(result.Reason{Code: "FirstRun"}, "it runs"), lost}, 0},
		"a pause":                   {[]result.Finding{lost, blind, lost}, 0},
		"it returns":                {[]result.Finding{lost, fine, lost}, 2},
		"it returns after restart":  {[]result.Finding{lost, restart, fine, lost}, 3},
		"another cause":             {[]result.Finding{hot, restart, lost}, 2},
		"the check knows better":    {[]result.Finding{lost, stamped}, 7},
	} {
		h := fakehost.New(t, nil).Host
		synctest.Test(t, func(t *testing.T) { // its clock starts at midnight
			b := newStepped(t, h)
			for _, f := range c.hourly {
				if f.State == restart.State {
					b = b.restart()
				} else {
					b.see(f)
				}
				time.Sleep(time.Hour)
			}
			if got := b.report().Find("gpu.count").Since; got.IsZero() || got.Hour() != c.hour {
				t.Errorf("%s: first seen at %v, want hour %d", name, got, c.hour)
			}
		})
	}
}

func TestAFaultThatEndsDuringARestartIsTakenBack(t *testing.T) {
	h := fakehost.New(t, nil).Host
	b := newStepped(t, h)
	b.see(lost)
	b = b.restart()
	if b.see(fine); b.events() != "Recovered" {
		t.Error("no recovery was told")
	}
}

func TestOnlyOurOwnCordonIsToldOfAndOnlyOnce(t *testing.T) {
	for cordons, want := range map[string]string{
		"join,join,":         "Cordoned CordonLifted",
		"join,mig,fault,":    "Cordoned CordonLifted",
		",other,":            "",
		"fault,other,":       "Cordoned CordonTakenOver",
		"join,outage,join":   "Cordoned",
		"join,restart,join,": "CordonLifted",
	} {
		h := fakehost.New(t, nil).Host
		b := newStepped(t, h)
		for cordon := range strings.SplitSeq(cordons, ",") {
			switch cordon {
			case "restart":
				b = b.restart()
			case "outage":
				b.sight(result.Unknown.Because(result.Reason{Code: "APIUnreachable"}, "refused"), nil)
			default:
				b.sightCordon(cordon)
			}
		}
		if got := b.events(); got != want {
			t.Errorf("%s: got %q, want %q", cordons, got, want)
		}
	}
}

func TestAFaultThatARebootCuresIsAnnouncedAsRecoveredOnce(t *testing.T) {
	b := newStepped(t, fakehost.New(t, nil).Host)
	b.see(lost)
	for _, want := range []string{"Recovered", ""} {
		b = b.reboot()
		b.see(blind)
		b.see(fine)
		if got := b.events(); got != want {
			t.Errorf("the events are %q, want %q", got, want)
		}
	}
}

func TestAFaultThatOutlastsARebootIsNoRecovery(t *testing.T) {
	b := newStepped(t, fakehost.New(t, nil).Host)
	b.see(lost)
	b = b.reboot()
	b.see(lost)
	if got := b.events(); got != "GPULost" || b.report().Find("gpu.count").Since.IsZero() {
		t.Errorf("the events are %q, and the check is %+v", got, b.report().Find("gpu.count"))
	}
}

func TestLinesThatTheJournalHasNoRoomForAreCountedAndBlockNothing(t *testing.T) {
	b := newStepped(t, fakehost.New(t, nil).Host)
	notice := probes.Outcome{Notices: []result.Notice{{Reason: "ApplicationError"}}}
	for range maxLogLines + 7 {
		b.outcome(notice)
	}
	b.linesAbout(checkKind, "")
	b.outcome(notice)
	if got := (<-b.out.journal).droppedBefore; got != 7 {
		t.Errorf("%d lines count as dropped, want 7", got)
	}
}
