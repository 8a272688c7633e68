package fleet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"okenode/agent/fleet/codes"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes/result"
)

// State is a machine's overall condition.
type State string

// The states.
const (
	Ready    State = "Ready"
	Cordoned State = "Cordoned"
	// Unproven is what Machine.Strictly makes of a Ready node that has passed no diag, or has a warning.
	Unproven State = "Unproven"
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

var stateOrder = []State{
	Ready, Unproven, Cordoned, NotOffering, Starting, Held, Unhealthy, Blocked,
	NotReady, Unknown, Stale, Stopped, NotJoined, Unmanaged,
}

// Compare orders states as a table lists them.
func (s State) Compare(other State) int {
	return slices.Index(stateOrder, s) - slices.Index(stateOrder, other)
}

const (
	// overdueAfter is how long a machine may be on its way before it needs a person, as in the alert OkenodeNotReady.
	overdueAfter = 45 * time.Minute
	// maxReason bounds a code that comes from the Node.
	maxReason = 64
)

// Verdict is a state with its cause.
type Verdict struct {
	State       State     `json:"state"`
	Reason      string    `json:"reason,omitempty"`
	Message     string    `json:"message,omitempty"`
	Remedy      string    `json:"remedy,omitempty"`
	Since       time.Time `json:"since,omitzero"`
	NeedsPerson bool      `json:"needsPerson"`
}

// problem returns a verdict that needs a person, with the reason's remedy.
func problem(state State, reason result.Reason, since time.Time, message string) Verdict {
	return Verdict{
		State: state, Reason: reason.Code, Message: message, Remedy: reason.Remedy, Since: since, NeedsPerson: true,
	}
}

// Healthy reports whether kubelet is ready and the checks pass, whoever has cordoned it and whatever it offers.
func (v Verdict) Healthy() bool {
	return slices.Contains([]State{Ready, Cordoned, NotOffering}, v.State)
}

// faulty reports whether a check has failed or a step cannot go on.
func (v Verdict) faulty() bool { return v.State == Unhealthy || v.State == Blocked }

// Why is the verdict in a line.
func (v Verdict) Why() string {
	return strings.TrimSuffix(strings.TrimSpace(string(v.State)+" "+v.Reason)+": "+v.Message, ": ")
}

// Judged returns the machine with its verdict.
func (m Machine) Judged(now time.Time) Machine {
	m.Verdict = m.withRepair(m.judge(now), now)
	m.Reason = result.Shorten(Clean(m.Reason), maxReason)
	m.Message, m.Remedy = Clean(m.Message), m.ForLaptop(m.Remedy)
	return m
}

func (m Machine) judge(now time.Time) Verdict {
	switch {
	case m.InstanceState != "" && m.InstanceState != InstanceRunning:
		return m.judgeInstance()
	case m.Node == nil:
		v := problem(NotJoined, codes.ReasonNoNode, m.created, "the instance runs, and this cluster has no Node for it")
		v.NeedsPerson = now.Sub(m.created) > overdueAfter
		return v
	case !m.Managed():
		return Verdict{State: Unmanaged, Message: "okenode has never reported on this Node"}
	}
	v := m.judgeNode(now)
	if m.Mark.Stage == Out && !v.Healthy() {
		v.Message += "; taken out of service by the `" + m.Mark.Command + "` roll"
	}
	return v
}

// judgeInstance is for an instance that is not running.
func (m Machine) judgeInstance() Verdict {
	message := "the instance is " + m.InstanceState
	if isTerminated(m.InstanceState) {
		return problem(Stopped, codes.ReasonInstanceTerminated, time.Time{}, message+", and its Node is still there")
	}
	if !isStopped(m.InstanceState) {
		return Verdict{State: Starting, Reason: codes.ReasonInstanceStarting.Code, Message: message}
	}
	if m.Mark.Verb() == stopCommand && m.Mark.Stage != Queued {
		return m.stoppedOnPurpose()
	}
	v := problem(Stopped, codes.ReasonInstanceStopped, time.Time{}, message)
	v.NeedsPerson = m.Mark.Stage != Out // a reboot passes through STOPPING
	return v
}

// judgeNode weighs the daemon's verdict against what kubelet and the Node say.
func (m Machine) judgeNode(now time.Time) Verdict {
	reported, kubelet := m.judgeReport(now), m.kubelet()
	kubeletReady, kubeletSince := kubelet.Status == corev1.ConditionTrue, kubelet.LastTransitionTime.Time
	seemsOff := m.InstanceState == "" && !m.seemsUp(reported)
	switch {
	case seemsOff && m.stillParked():
		return m.stoppedOnPurpose()
	case reported.faulty(): // it may be why kubelet is down
		return reported
	case m.KubeletSilent():
		return problem(NotReady, codes.ReasonKubeletSilent, kubeletSince,
			"kubelet does not report: the machine is down or cut off")
	case reported.State == Stale || reported.State == Starting:
		return reported
	case !kubeletReady:
		v := problem(NotReady, codes.ReasonKubeletNotReady, kubeletSince, kubelet.Message)
		v.Reason = kubelet.Reason
		return v
	case isAnotherBoot(m.Report.BootID, m.kubeletBoot()):
		return problem(Stale, codes.ReasonEarlierBoot, m.Heartbeat, "the report is from before the last boot")
	case reported.State != Ready:
		return reported
	case m.Cordon != "":
		return m.judgeCordon(now)
	case !m.OffersGPUs():
		return Verdict{
			State: NotOffering, Reason: m.Offer.Reason, Message: m.Offer.Message, Remedy: m.Offer.Remedy,
			Since: cmp.Or(m.Offer.Since, kubeletSince), NeedsPerson: true,
		}
	}
	return reported
}

// seemsUp reports whether both the daemon and kubelet show signs of life.
func (m Machine) seemsUp(reported Verdict) bool {
	return reported.State != Stale && m.KubeletReady()
}

// isAnotherBoot is false if either boot ID is not known.
func isAnotherBoot(a, b string) bool {
	bothKnown := a != "" && b != ""
	return bothKnown && a != b
}

// stillParked is false once someone has started or uncordoned it by hand, so that the mark hides no later crash.
func (m Machine) stillParked() bool {
	sameBoot := slices.Contains(m.Mark.Boots, m.kubeletBoot())
	untouched := sameBoot && m.Cordon != ""
	return m.Mark.Stage == Parked && untouched
}

func (m Machine) stoppedOnPurpose() Verdict {
	v := problem(Stopped, codes.ReasonOnPurpose, m.Mark.Began, "stopped by `kubectl okenode stop`")
	v.NeedsPerson = false
	return v
}

var daemonCordonReasons = map[string]result.Reason{
	lifecycle.Join:  codes.ReasonForJoin,
	lifecycle.Fault: codes.ReasonForFault,
	lifecycle.MIG:   codes.ReasonForMIG,
	lifecycle.Diag:  codes.ReasonForDiag,
}

// judgeCordon is for a cordoned node that is otherwise Ready.
func (m Machine) judgeCordon(now time.Time) Verdict {
	switch m.Cordon {
	case report.CordonOther:
		return Verdict{State: Cordoned, Reason: codes.ReasonByOther.Code, Message: "the cordon is not okenode's"}
	case CordonKept:
		v := problem(Cordoned, codes.ReasonKept, time.Time{}, m.KeptNote())
		v.Remedy = m.uncordonCommand() + "."
		return v
	case CordonRoll:
		v := problem(Cordoned, codes.ReasonByRoll, m.Mark.Began, m.Mark.Typed()+" has cordoned it")
		v.NeedsPerson = now.Sub(m.Mark.Began) > overdueAfter
		if m.Mark.Stage == Parked {
			v.Remedy = "`kubectl okenode start` lifts it."
		}
		return v
	}
	cause, _ := m.Report.Cause()
	return Verdict{
		State:       Cordoned,
		Reason:      daemonCordonReasons[m.Cordon].Code,
		Message:     cmp.Or(m.Report.CordonNote, cause.Message),
		Remedy:      cause.Remedy,
		NeedsPerson: m.Cordon == lifecycle.Fault,
	}
}
