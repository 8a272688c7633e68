package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/cmd/kubectl-okenode/internal/compute"
	"okenode/probes/result"
)

// State is how a machine stands.
type State string

// The states.
const (
	Ready    State = "Ready"
	Cordoned State = "Cordoned"
	// NotOffering is a healthy node on which pods cannot get the GPUs.
	NotOffering State = "NotOffering"
	Starting    State = "Starting"
	// Held is a node on which nothing has failed, and which a step or a change still holds.
	Held      State = "Held"
	Unhealthy State = "Unhealthy"
	Blocked   State = "Blocked"
	NotReady  State = "NotReady"
	Unknown   State = "Unknown"
	Stale     State = "Stale"
	Stopped   State = "Stopped"
	NotJoined State = "NotJoined"
	Unmanaged State = "Unmanaged"
)

var states = []State{Ready, Cordoned, NotOffering, Starting, Held, Unhealthy, Blocked, NotReady, Unknown, Stale, Stopped, NotJoined, Unmanaged}

// patience is how long a machine may be on its way before it needs a person, as in the alert OkenodeNotReady.
const patience = 45 * time.Minute

// Verdict is a state with its cause.
type Verdict struct {
	State       State     `json:"state"`
	Reason      string    `json:"reason,omitempty"`
	Message     string    `json:"message,omitempty"`
	Remedy      string    `json:"remedy,omitempty"`
	Since       time.Time `json:"since,omitzero"`
	NeedsPerson bool      `json:"needsPerson"`
}

// Healthy reports whether kubelet is ready and the checks pass, whoever has cordoned it and whatever it offers.
func (v Verdict) Healthy() bool {
	return v.State == Ready || v.State == Cordoned || v.State == NotOffering
}

// Why is the verdict in a line.
func (v Verdict) Why() string {
	return strings.TrimSuffix(strings.TrimSpace(string(v.State)+" "+v.Reason)+": "+v.Message, ": ")
}

// Judged returns the machine with its verdict.
func (m Machine) Judged(now time.Time) Machine {
	m.Verdict = m.judge(now)
	m.Reason, m.Message = result.Shorten(Clean(m.Reason), 64), Clean(m.Message)
	return m
}

func (m Machine) judge(now time.Time) Verdict {
	switch state := m.InstanceState; {
	case state == compute.Stopped || state == compute.Stopping:
		if m.Mark.Verb() != "stop" || m.Mark.Stage == Queued {
			return Verdict{Stopped, "InstanceStopped", "the instance is " + state, "`kubectl okenode start`.", time.Time{}, m.Mark.Stage != Out}
		}
		return parked(m.Mark)
	case strings.HasPrefix(state, "TERMINAT"):
		return Verdict{Stopped, "InstanceTerminated", "the instance is " + state + ", and its Node is still there", "`kubectl delete node`.", time.Time{}, true}
	case state != "" && state != compute.Running:
		return Verdict{State: Starting, Reason: "InstanceStarting", Message: "the instance is " + state}
	case m.Node == nil:
		return Verdict{NotJoined, "NoNode", "the instance runs, and this cluster has no Node for it", "See its serial console, or `okenode status` on the machine.", m.created, now.Sub(m.created) > patience}
	case !m.Managed():
		return Verdict{State: Unmanaged, Message: "okenode has never reported on this Node"}
	}
	v, kubelet := m.reported(now), condition(m.Node, corev1.NodeReady)
	switch {
	case m.stillParked() && m.InstanceState == "" && (v.State == Stale || kubelet.Status != corev1.ConditionTrue):
		return parked(m.Mark)
	case v.State == Unhealthy || v.State == Blocked: // it may be why kubelet is down
	case kubelet.Status == corev1.ConditionUnknown:
		v = Verdict{NotReady, "KubeletSilent", "kubelet does not report: the machine is down or cut off", "See whether the instance runs (--compartment), and its serial console.", kubelet.LastTransitionTime.Time, true}
	case v.State == Stale || v.State == Starting:
	case kubelet.Status != corev1.ConditionTrue:
		v = Verdict{NotReady, kubelet.Reason, kubelet.Message, "See `journalctl -u kubelet` on the machine.", kubelet.LastTransitionTime.Time, true}
	case m.Report.BootID != "" && m.Node.Status.NodeInfo.BootID != "" && m.Report.BootID != m.Node.Status.NodeInfo.BootID:
		v = Verdict{Stale, "EarlierBoot", "the report is from before the last boot", daemonRemedy, m.Heartbeat, true}
	case v.State == Ready && m.Cordon != "":
		v = m.cordoned(now)
	case v.State == Ready && !m.OffersGPUs():
		since := cmp.Or(m.Offer.Since, kubelet.LastTransitionTime.Time)
		v = Verdict{NotOffering, m.Offer.Reason, m.Offer.Message, m.Offer.Remedy, since, true}
	}
	if m.Mark.Stage == Out && !v.Healthy() {
		v.Message += "; `" + m.Mark.Command + "` has it out"
	}
	return v
}

const daemonRemedy = "See `systemctl status okenode` on the machine."

// stillParked is false once someone has started or uncordoned it by hand, so that the mark hides no later crash.
func (m Machine) stillParked() bool {
	return m.Mark.Stage == Parked && m.Cordon != "" && slices.Contains(m.Mark.Boots, m.Node.Status.NodeInfo.BootID)
}

func parked(mark Mark) Verdict {
	return Verdict{State: Stopped, Reason: "OnPurpose", Message: "stopped by `kubectl okenode stop`", Remedy: "`kubectl okenode start`.", Since: mark.Began}
}

// reported is the daemon's own verdict. It is Ready only if the phase and every condition agree.
func (m Machine) reported(now time.Time) Verdict {
	phase := report.Phase(m.Node.Annotations[report.PhaseKey])
	switch {
	case phase == report.Stopped:
		return Verdict{Stale, "DaemonStopped", "the daemon has stopped, so nothing is known", daemonRemedy, m.Heartbeat, true}
	case now.Sub(m.Heartbeat).Abs() > report.StaleAfter && phase != "":
		return Verdict{Stale, "NoHeartbeat", fmt.Sprintf("the last report said %.40s, and is out of date or from a wrong clock", phase), daemonRemedy, m.Heartbeat, true}
	}
	v := Verdict{State: Ready, Reason: m.Unread.Reason, Message: m.Unread.Message, Remedy: m.Unread.Remedy, Since: m.Node.CreationTimestamp.Time}
	if n := len(m.Report.Timeline); n > 0 {
		v.Since = m.Report.Timeline[n-1].At
	}
	cause, explained := m.Report.Cause()
	if explained {
		v.Reason, v.Message, v.Remedy = cause.Reason, strings.TrimSuffix(cause.Name+": "+cause.Message, ": "), cause.Remedy
	}
	worst, joined := m.worstCondition(), phase == report.Ready || phase == report.Held
	showsAFault := worst.Status == corev1.ConditionFalse || cause.State.Bad()
	switch {
	case phase == report.Blocked:
		v.State = Blocked
	case phase == report.Unhealthy || joined && showsAFault:
		v.State = Unhealthy
	case slices.Contains([]report.Phase{"", report.Starting, report.Preparing, report.Joining}, phase):
		v.State, v.Reason = Starting, cmp.Or(v.Reason, string(phase))
	case !joined:
		v.State, v.Reason, v.Message = Unknown, "UnknownPhase", fmt.Sprintf("the phase is %.40s, which this kubectl-okenode does not know", phase)
	case worst.Status != corev1.ConditionTrue || m.Unread.State.Bad():
		v.State = Unknown
	case phase == report.Held && !m.heldOnlyByCordon():
		v = m.held(v.Since)
		cause = result.Result{}
	}
	conditionDisagrees := joined && cause.Reason != worst.Reason
	reportLacksTheCause := phase == report.Unhealthy && !explained
	conditionSaysMore := conditionDisagrees || reportLacksTheCause
	if worst.Status != corev1.ConditionTrue && conditionSaysMore {
		v.Reason, v.Message, v.Remedy = worst.Reason, worst.Message, ""
	}
	if v.State == Unknown && worst.Status != corev1.ConditionTrue {
		v.Since = worst.LastTransitionTime.Time
	} else if !cause.Since.IsZero() {
		v.Since = cause.Since
	}
	mayEndByItself := v.State == Starting || v.State == Held
	overdue := now.Sub(v.Since) > patience
	onItsWay := mayEndByItself && !overdue && !cause.State.Bad()
	v.NeedsPerson = v.State != Ready && !onItsWay
	return v
}

// heldOnlyByCordon is true for a healthy node that is still under the daemon's cordon.
func (m Machine) heldOnlyByCordon() bool {
	checksPass := !m.Report.Bad() && !m.Report.LacksVerdict() // the first release's reports list no holds
	nothingHolds := m.Unread.State == "" && len(m.Report.Holds) == 0
	return lifecycle.IsOurs(m.Cordon) && nothingHolds && checksPass
}

// held names the first hold, as a warning beside it is not why.
func (m Machine) held(since time.Time) Verdict {
	holds := m.Report.Holds
	if len(holds) == 0 { // the daemon has yet to see that its cordon is gone, or the report cannot be read
		return Verdict{State: Held, Message: m.Unread.Message, Remedy: m.Unread.Remedy, Since: since}
	}
	owner := m.Report.Find(holds[0].Owner)
	return Verdict{State: Held, Reason: holds[0].Cause, Message: report.Describe(owner), Remedy: owner.Remedy, Since: since}
}

func (m Machine) worstCondition() corev1.NodeCondition {
	worst := corev1.NodeCondition{Status: corev1.ConditionTrue}
	for _, name := range report.ConditionNames() {
		if c := condition(m.Node, corev1.NodeConditionType(name)); c.Status == corev1.ConditionFalse {
			return c
		} else if worst.Status == corev1.ConditionTrue {
			worst = c
		}
	}
	return worst
}

// cordoned is for a node that is otherwise Ready.
func (m Machine) cordoned(now time.Time) Verdict {
	switch m.Cordon {
	case report.CordonOther:
		return Verdict{State: Cordoned, Reason: "ByOther", Message: "the cordon is not okenode's"}
	case CordonKept:
		return Verdict{State: Cordoned, Reason: "Kept", Message: m.KeptNote(), Remedy: m.uncordon() + ".", NeedsPerson: true}
	case CordonRoll:
		remedy := "If that no longer runs, run it again."
		if m.Mark.Stage == Parked {
			remedy = "`kubectl okenode start` lifts it."
		}
		return Verdict{Cordoned, "ByRoll", "`kubectl okenode " + m.Mark.Command + "` has cordoned it", remedy, m.Mark.Began, now.Sub(m.Mark.Began) > patience}
	}
	cause, _ := m.Report.Cause()
	reason := map[string]string{lifecycle.Join: "ForJoin", lifecycle.Fault: "ForFault", lifecycle.MIG: "ForMIG"}[m.Cordon]
	return Verdict{State: Cordoned, Reason: reason, Message: cmp.Or(m.Report.CordonNote, cause.Message), Remedy: cause.Remedy, NeedsPerson: m.Cordon == lifecycle.Fault}
}
