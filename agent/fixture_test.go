package agent

import (
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"

	"okenode/agent/kube"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/bootstrap/step"
	"okenode/probes"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakenode"
)

func TestMain(m *testing.M) { fakenode.Main(m) }

var (
	fine = result.OK.Say("fine")
	lost = result.Failed.Because(result.Reason{Code: "GPULost"}, "it is gone").On("0000:0f:00.0").Needs(result.Reboot)
	hot  = result.Warning.Because(result.Reason{Code: "Hot"}, "it is hot")
	// blind is a check that another's fault blocks.
	blind = result.NotChecked("gpu.driver")
)

// stepped is a loop that the test turns by hand, with no goroutine.
type stepped struct {
	*loop
	t    *testing.T
	host *host.Host
}

func newStepped(t *testing.T, h *host.Host) stepped {
	s := stepped{newLoop(initialState(h), new(atomic.Pointer[snapshot])), t, h}
	s.publish()
	return s
}

// restart writes what the outputs would have, and starts the next daemon.
func (s stepped) restart() stepped {
	m := &step.Machine{Host: s.host}
	if err := report.StatusFile.Save(m, s.report()); err != nil {
		s.t.Fatal(err)
	}
	return s.reboot()
}

// reboot is restart without the status, which lies in /run.
func (s stepped) reboot() stepped {
	for path, content := range s.out.files.contents() {
		if err := (&step.Machine{Host: s.host}).WriteState(path, []byte(content)); err != nil {
			s.t.Fatal(err)
		}
	}
	return newStepped(s.t, s.host)
}

func (s stepped) report() report.Report { return s.latest.Load().report }

func (s stepped) step(name string, f result.Finding) {
	s.state.takeStep(result.Result{Name: name, Finding: f})
	s.publish()
}

func (s stepped) outcome(o probes.Outcome) {
	s.state.takeOutcome(o)
	s.publish()
}

func (s stepped) check(res result.Result) { s.outcome(probes.Outcome{Results: []result.Result{res}}) }

// see gives gpu.count a finding.
func (s stepped) see(f result.Finding) { s.check(result.Result{Name: "gpu.count", Finding: f}) }

func (s stepped) sight(f result.Finding, node *kube.SeenNode) {
	s.state.takeSighting(kube.Sighting{Finding: f, Node: node})
	s.publish()
}

func (s stepped) sightCordon(by string) {
	s.sight(fine, &kube.SeenNode{Name: "10.0.1.7", Cordon: lifecycle.Status{By: by}})
}

// events empties the queue, and returns the reasons.
func (s stepped) events() string {
	var all []string
	for len(s.out.events) > 0 {
		all = append(all, (<-s.out.events).Reason)
	}
	return strings.Join(all, " ")
}

// linesAbout empties the journal's queue, and returns the lines about one check or step.
func (s stepped) linesAbout(kind resultKind, name string) (lines []logLine) {
	for len(s.out.journal) > 0 {
		if line := <-s.out.journal; len(line.fields) > 0 && line.fields[0].Equals(zap.String(string(kind), name)) {
			lines = append(lines, line)
		}
	}
	return lines
}

// taken reports whether c had a value, and takes it.
func taken[T any](c chan T) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
