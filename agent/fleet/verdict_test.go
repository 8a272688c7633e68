package fleet

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes/result"
	"okenode/test/nodetest"
)

func judged(instance string, changes ...nodetest.Change) Machine {
	m := Read(nodetest.NewNode("n", changes...))
	if instance != "" {
		m = m.With(Instance{ID: m.Instance, State: instance})
	}
	return m.Judged(nodetest.Now)
}

func TestEachStandingHasItsVerdict(t *testing.T) {
	for _, c := range nodetest.Verdicts {
		m := judged(c.Instance, c.Changes...)
		got := strings.TrimSpace(string(m.State) + " " + m.Reason)
		if m.NeedsPerson {
			got += "!"
		}
		if got != c.Want {
			t.Errorf("%s: got %s (%s), want %s", c.Name, got, m.Message, c.Want)
		}
	}
}

func TestANewInstanceHasTimeToJoin(t *testing.T) {
	for age, want := range map[time.Duration]bool{time.Minute: false, time.Hour: true} {
		if m := (Machine{}).With(Instance{State: InstanceRunning, Created: nodetest.Now.Add(-age)}).Judged(nodetest.Now); m.State != NotJoined || m.NeedsPerson != want {
			t.Errorf("after %v: got %+v", age, m.Verdict)
		}
	}
}

func TestTwoTroublesNeverMakeAHealthyNode(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		a, b := nodetest.Verdicts[random.IntN(len(nodetest.Verdicts))], nodetest.Verdicts[random.IntN(len(nodetest.Verdicts))]
		if judged(b.Instance, b.Changes...).Healthy() {
			continue
		}
		if m := judged(b.Instance, slices.Concat(a.Changes, b.Changes)...); m.Healthy() && !judged("", a.Changes...).Healthy() {
			t.Fatalf("%s and then %s is %s", a.Name, b.Name, m.Why())
		}
	}
}

func TestAHeldNodeIsExplainedByItsStoredHolds(t *testing.T) {
	r := nodetest.Healthy("n", nil)
	r.Phase, r.Holds = report.Held, lifecycle.Holds{{Owner: "upgrade", Kind: lifecycle.Upgrade, Cause: "under way"}}
	m := judged("", nodetest.CordonedAs("okenode"), nodetest.Annotated(report.CordonKey, "fault"),
		nodetest.Annotated(report.PhaseKey, "Held"), nodetest.Annotated(report.ReportKey, r.Annotation()))
	if m.State != Held || m.Message != "held by upgrade (under way)" {
		t.Errorf("got %s", m.Why())
	}
}

func TestEveryCodeOfAVerdictIsDeclared(t *testing.T) {
	// These come from the fixtures' own reports and conditions.
	fromTheNode := strings.Fields("Hot Xid79 ArrayLost LinkDown DiskInUse NVMLTimeout Odd NodeNotSeen ToolkitBusy " +
		"NoGPUsOffered TooFewGPUsOffered DaemonStopped")
	for _, c := range nodetest.Verdicts {
		code := judged(c.Instance, c.Changes...).Reason
		declared := slices.ContainsFunc(Reasons, func(r result.Reason) bool { return r.Code == code })
		if code != "" && !declared && !slices.Contains(fromTheNode, code) {
			t.Errorf("%s: %s is not in Reasons", c.Name, code)
		}
	}
}

func TestARollsMarkNamesACommandThatCanBeTyped(t *testing.T) {
	for command, want := range map[string]string{
		"upgrade 1.35.1":  "`kubectl okenode upgrade --kubernetes-version 1.35.1`",
		"mig all-1g.10gb": "`kubectl okenode mig all-1g.10gb`",
	} {
		if got := (Mark{Command: command}).Typed(); got != want {
			t.Errorf("%s is shown as %s", command, got)
		}
	}
}
