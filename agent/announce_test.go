package agent

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

var (
	fine = result.OK.Say("fine")
	lost = result.Failed.Because(result.Reason{Code: "GPULost"}, "it is gone").On("0000:0f:00.0").Needs(result.Reboot)
	hot  = result.Warning.Because(result.Reason{Code: "Hot"}, "it is hot")
	echo = result.NotChecked("gpu.driver")
)

func quietBoard(h *host.Host) *board { return newBoard(h, zap.NewNop(), func(string) {}) }

func (b *board) see(f result.Finding) { b.setCheck(result.Result{Name: "gpu.count", Finding: f}) }

// reasons empties the queue of events.
func (b *board) reasons() string {
	var all []string
	for len(b.events) > 0 {
		all = append(all, (<-b.events).Reason)
	}
	return strings.Join(all, " ")
}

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
		"another's fault":            {"", []result.Finding{fine, echo, fine}, 0, ""},
		"a fault behind another's":   {"", []result.Finding{fine, echo, lost, echo, lost, echo, fine}, 2, "GPULost Recovered"},
		"not knowing is only logged": {"", []result.Finding{fine, timeout, timeout, fine}, 2, ""},
	} {
		core, logs := observer.New(zap.InfoLevel)
		b := newBoard(fakehost.New(t, nil).Host, zap.New(core), func(string) {})
		for _, f := range c.findings {
			b.setCheck(result.Result{Name: "gpu.count", Subject: c.subject, Finding: f})
		}
		if logged, events := logs.FilterFieldKey("check").Len(), b.reasons(); logged != c.logged || events != c.events {
			t.Errorf("%s: %d lines and the events %q, want %d and %q", name, logged, events, c.logged, c.events)
		}
	}
}

func TestAFaultsEventNamesTheDeviceOfTheSameLook(t *testing.T) {
	b := quietBoard(fakehost.New(t, map[string]string{"/sys/class/dmi/id/chassis_serial": "2400XL\n"}).Host)
	b.setOutcome(probes.Outcome{Group: "gpu", Devices: []result.Device{{ID: "0000:0f:00.0", UUID: "GPU-1"}}, Results: []result.Result{{Name: "gpu.count", Finding: lost}}})
	got := <-b.events
	for _, want := range []string{"uuid=GPU-1", "first-seen=", "action=reboot", "host-serial=2400XL"} {
		if !strings.Contains(got.Message, want) {
			t.Errorf("%q lacks %q", got.Message, want)
		}
	}
}

func TestAFloodLeavesRoomForAFaultAndDoesNotGrowTheBoard(t *testing.T) {
	b := quietBoard(fakehost.New(t, nil).Host)
	for i := range 3 * maxEvents {
		b.setOutcome(probes.Outcome{Group: "log", Notices: []result.Notice{{State: result.Skipped, Reason: "ApplicationError"}}})
		b.see(hot.On(fmt.Sprint(i)))
		b.see(result.Unknown.Because(result.Reason{Code: fmt.Sprint("Odd", i)}, "it varies"))
	}
	for i := range 3 * maxSaid {
		b.see(result.Unknown.Because(result.Reason{Code: fmt.Sprint("Odd", i)}, "it varies"))
	}
	b.see(lost)
	if got := b.reasons(); !strings.HasSuffix(got, " GPULost") || len(b.said["gpu.count"]) > maxSaid {
		t.Errorf("%d sayings are remembered, and the events are %s", len(b.said["gpu.count"]), got)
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
		"a pause":                   {[]result.Finding{lost, echo, lost}, 0},
		"it returns":                {[]result.Finding{lost, fine, lost}, 2},
		"it returns after restart":  {[]result.Finding{lost, restart, fine, lost}, 3},
		"another cause":             {[]result.Finding{hot, restart, lost}, 2},
		"the check knows better":    {[]result.Finding{lost, stamped}, 7},
	} {
		h := fakehost.New(t, nil).Host
		synctest.Test(t, func(t *testing.T) { // its clock starts at midnight
			b := quietBoard(h)
			for _, f := range c.hourly {
				if f.State == restart.State {
					b = quietBoard(h)
				} else {
					b.see(f)
				}
				time.Sleep(time.Hour)
			}
			if got := b.snapshot().Find("gpu.count").Since; got.IsZero() || got.Hour() != c.hour {
				t.Errorf("%s: first seen at %v, want hour %d", name, got, c.hour)
			}
		})
	}
}

func TestAFaultThatEndsDuringARestartIsTakenBack(t *testing.T) {
	h := fakehost.New(t, nil).Host
	quietBoard(h).see(lost)
	b := quietBoard(h)
	if b.see(fine); b.reasons() != "Recovered" {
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
		b := quietBoard(h)
		for cordon := range strings.SplitSeq(cordons, ",") {
			switch cordon {
			case "restart":
				b = quietBoard(h)
			case "outage":
				b.observeNode(result.Unknown.Because(result.Reason{Code: "APIUnreachable"}, "refused"), "", lifecycle.Status{})
			default:
				b.observeNode(fine, "10.0.1.7", lifecycle.Status{By: cordon})
			}
		}
		if got := b.reasons(); got != want {
			t.Errorf("%s: got %q, want %q", cordons, got, want)
		}
	}
}

func TestOnlyAChangeOfVerdictWakesTheReporter(t *testing.T) {
	b := quietBoard(fakehost.New(t, nil).Host)
	look := func(f result.Finding, celsius float64) (woken bool) {
		b.setOutcome(probes.Outcome{Group: "gpu", Results: []result.Result{{Name: "gpu.count", Finding: f}}, Readings: []result.Reading{{Value: celsius}}})
		if woken = len(b.changed) > 0; woken {
			<-b.changed
		}
		return woken
	}
	if !look(fine, 40) || look(fine, 41) || !look(lost, 42) || look(lost, 43) {
		t.Error("the reporter is not woken by each new verdict alone")
	}
	status, err := report.StatusFile.Load(b.host)
	if got := b.measurements(); err != nil || status.Find("gpu.count").Reason != "GPULost" || len(got) != 1 || got[0].Value != 43 {
		t.Errorf("the status is %+v, %v, and the readings are %v", status, err, got)
	}
}
