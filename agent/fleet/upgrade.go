package fleet

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/agent/request"
	"okenode/probes/cluster"
	"okenode/probes/result"
)

// This file is what a roll needs to know of a Kubernetes upgrade.

// Upgrade asks each daemon for a Kubernetes version, once its node is drained. order must be valid.
// Asking twice does no harm, so a run that continues another one simply asks again.
func Upgrade(order request.Upgrade) Action {
	isDone := func(m Machine) bool {
		return cluster.Runs(m.KubeletVersion(), order.Version) && !m.Report.Holds.Has(lifecycle.Upgrade)
	}
	stepHasFailed := func(step result.Result) bool { return step.State.Bad() }
	return Action{
		Command: "upgrade " + order.Version, Upgrade: order, Drains: true, Returns: true,
		begun: isDone,
		ended: func(m Machine) bool { return isDone(m) || slices.ContainsFunc(m.Report.Steps, stepHasFailed) },
	}
}

// KubeletVersion is as the Node shows it, such as v1.34.2.
func (m Machine) KubeletVersion() string {
	if m.Node == nil {
		return ""
	}
	return Clean(m.Node.Status.NodeInfo.KubeletVersion)
}

// CheckSkew fails for a kubelet that cannot work with the control plane.
func CheckSkew(kubelet, controlPlane string) error {
	oldest, newest := cluster.Minors(controlPlane)
	if newest == 0 {
		return fmt.Errorf("the control plane gives its version as %.40q, so the skew cannot be checked", controlPlane)
	}
	if minor := cluster.Minor(kubelet); minor < oldest || minor > newest {
		return fmt.Errorf("kubelet %s cannot work with a control plane at %s; choose a version from 1.%d to 1.%d, "+
			"or upgrade the control plane first", kubelet, Clean(controlPlane), oldest, newest)
	}
	return nil
}

// upgradeRefusal has what the daemon would refuse and the Node already shows, so that no pod is evicted in vain.
func (r Roll) upgradeRefusal(m Machine) string {
	order, edit := r.Action.Upgrade, m.Report.Find(report.AppliedCheck)
	switch {
	case r.Action.begun(m):
		return ""
	case !m.DaemonIsUp():
		return "its daemon cannot be asked: " + m.Why()
	case m.Report.Phase == report.Blocked && len(m.Report.Steps) == 0:
		return "its daemon has no valid config: " + m.Message
	case m.Report.Versions.Config == "": // which came with the request
		return "its okenode is too old to be asked for an upgrade; install a newer one there"
	case edit.State == result.Warning:
		return "its config has an edit that is not applied; `kubectl okenode describe` says what to do"
	case m.Report.NoUpgrade != "":
		return fmt.Sprintf("its daemon would refuse with %s, as its config or its image keeps it from installing "+
			"a version; %s says more", Clean(m.Report.NoUpgrade),
			m.ForLaptop("`okenode upgrade --dry-run --kubernetes-version "+order.Version+"` on the machine"))
	case cluster.Older(order.Version, m.KubeletVersion()) && !order.AllowDowngrade:
		return fmt.Sprintf("%s is older than its kubelet %s; if that is meant, give --allow-downgrade",
			order.Version, m.KubeletVersion())
	}
	return ""
}

// AskForUpgrade writes the request. by says who asks.
func (t Task) AskForUpgrade(by string, now time.Time) Edit {
	asked := NewRequest(t.Action.Upgrade, by, now)
	asked.ID = t.requestID
	return func(node *corev1.Node, m *Machine) error {
		isEarlierRuns := requestOn(*m).Verb == asked.Verb
		if err := m.CheckNoOtherRequest(asked.ID, now); err != nil && !isEarlierRuns {
			return err
		}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, request.Key, asked.Encode())
		return t.CheckClaim(*m)
	}
}

// upgradeOutcome believes no report from before the daemon's answer: kubelet's version may be ahead of it.
func (t Task) upgradeOutcome(m Machine, now time.Time) Act {
	answer, _ := m.Report.AnswerTo(t.requestID)
	if answer.Stage == request.Refused || answer.Stage == request.Stopped {
		return fail(fmt.Sprintf("its daemon has not begun the upgrade (%s): %s", answer.Reason, answer.Message))
	}
	if t.awaitsAnswer && answer.Stage != request.Done {
		return waitFor("its daemon has not answered")
	}
	act := waitFor("kubelet is " + m.KubeletVersion() + "; " + m.Why())
	if t.Action.ended(m) {
		act = t.afterReturn(m, now)
	}
	act.answered = true
	return act
}

// dropUpgradeRequest takes an answered request off the Node.
func dropUpgradeRequest(node *corev1.Node, m Machine) {
	if requestOn(m).Verb == (request.Upgrade{}).Verb() {
		delete(node.Annotations, request.Key)
	}
}

func (a Action) upgrades() bool { return a.Upgrade.Version != "" }
