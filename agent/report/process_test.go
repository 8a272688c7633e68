package report_test

import (
	"os"
	"testing"

	"okenode/agent/report"
	"okenode/probes/host"
	"okenode/test/fakehost"
)

func TestAProcessNameCannotShiftTheFieldsOfItsStat(t *testing.T) {
	h := fakehost.New(t, map[string]string{
		"/proc/7/stat": "7 (a) Z (b c) T 1 7 7 0 -1 4194560 9 0 0 0 1 2 0 0 20 0 5 0 4711 1000 200\n",
		"/proc/8/stat": "8 (cut) S 1 8",
	}).Host
	if got, ok := report.ReadProcess(h, 7); !ok || got != (report.Process{State: "T", Start: 4711}) {
		t.Errorf("got %+v, %v", got, ok)
	}
	for _, pid := range []int{8, 9} {
		if got, ok := report.ReadProcess(h, pid); ok {
			t.Errorf("%d: got %+v", pid, got)
		}
	}
}

func TestThisProcessStartedAfterItsParent(t *testing.T) {
	self, ok := report.ReadProcess(host.Live(), os.Getpid())
	parent, _ := report.ReadProcess(host.Live(), os.Getppid())
	if !ok || self.Start == 0 || self.Start < parent.Start {
		t.Errorf("got %+v, and %+v for the parent", self, parent)
	}
}
