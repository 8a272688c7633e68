package fleet

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"okenode/agent/fleet/codes"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes/result"
)

// startingReasons has the phases before the join. The daemon writes its version a moment before its first phase.
var startingReasons = map[report.Phase]result.Reason{
	"":               {},
	report.Starting:  codes.ReasonStarting,
	report.Preparing: codes.ReasonPreparing,
	report.Joining:   codes.ReasonJoining,
}

// judgeReport returns the daemon's own verdict. It is Ready only if the phase and every condition agree.
func (m Machine) judgeReport(now time.Time) Verdict {
	phase := report.Phase(m.Node.Annotations[report.PhaseKey])
	if phase == report.Stopped {
		v := problem(Stale, report.ReasonDaemonStopped, m.Heartbeat, "the daemon has stopped, so nothing is known")
		v.Remedy = "See `systemctl status okenode` on the machine."
		return v
	}
	if phase != "" && now.Sub(m.Heartbeat).Abs() > report.StaleAfter {
		return problem(Stale, codes.ReasonNoHeartbeat, m.Heartbeat,
			fmt.Sprintf("the last report said %.40s, and is out of date or from a wrong clock", phase))
	}

	cause, hasCause := m.Report.Cause()
	worst := m.worstCondition()
	v := m.judgePhase(phase, cause, worst)
	if v.State == Held { // its hold is the cause; a warning beside that is not
		cause = result.Result{}
	}

	conditionFails := worst.Status != corev1.ConditionTrue
	conditionDisagrees := hasJoined(phase) && cause.Reason != worst.Reason
	reportLacksTheCause := phase == report.Unhealthy && !hasCause
	conditionSaysMore := conditionDisagrees || reportLacksTheCause
	if conditionFails && conditionSaysMore {
		v.Reason, v.Message, v.Remedy = worst.Reason, worst.Message, ""
	}
	if v.State == Unknown && conditionFails {
		v.Since = worst.LastTransitionTime.Time
	} else if !cause.Since.IsZero() {
		v.Since = cause.Since
	}

	switch v.State {
	case Ready:
	case Starting, Held: // these may end by themselves
		v.NeedsPerson = cause.State.Bad() || now.Sub(v.Since) > overdueAfter
	default:
		v.NeedsPerson = true
	}
	return v
}

func hasJoined(phase report.Phase) bool { return phase == report.Ready || phase == report.Held }

// judgePhase returns the state, explained by the report's cause if it has one.
func (m Machine) judgePhase(phase report.Phase, cause result.Result, worst corev1.NodeCondition) Verdict {
	v := Verdict{
		State:   Ready,
		Reason:  m.ReportProblem.Reason,
		Message: m.ReportProblem.Message,
		Remedy:  m.ReportProblem.Remedy,
		Since:   m.phaseSince(),
	}
	if cause.State != "" {
		v.Reason, v.Remedy = cause.Reason, cause.Remedy
		v.Message = strings.TrimSuffix(cause.Name+": "+cause.Message, ": ")
	}
	startingReason, isStarting := startingReasons[phase]
	switch {
	case phase == report.Blocked:
		v.State = Blocked
	case phase == report.Unhealthy:
		v.State = Unhealthy
	case isStarting:
		v.State, v.Reason = Starting, cmp.Or(v.Reason, startingReason.Code)
	case !hasJoined(phase):
		v.State, v.Reason, v.Remedy = Unknown, codes.ReasonUnknownPhase.Code, codes.ReasonUnknownPhase.Remedy
		v.Message = fmt.Sprintf("the phase is %.40s, which this kubectl-okenode does not know", phase)
	case worst.Status == corev1.ConditionFalse || cause.State.Bad():
		v.State = Unhealthy
	case worst.Status != corev1.ConditionTrue || m.ReportProblem.State.Bad():
		v.State = Unknown
	case phase == report.Held && !m.heldOnlyByCordon():
		return m.judgeHold()
	}
	return v
}

func (m Machine) phaseSince() time.Time {
	if timeline := m.Report.Timeline; len(timeline) > 0 {
		return timeline[len(timeline)-1].At
	}
	return m.Node.CreationTimestamp.Time
}

// heldOnlyByCordon is true for a healthy node that is still under the daemon's cordon.
func (m Machine) heldOnlyByCordon() bool {
	hasNoHolds := m.ReportProblem.State == "" && len(m.Report.Holds) == 0
	return hasNoHolds && lifecycle.IsOurs(m.Cordon)
}

// judgeHold names the first hold.
func (m Machine) judgeHold() Verdict {
	v := Verdict{State: Held, Since: m.phaseSince()}
	if len(m.Report.Holds) == 0 { // the daemon has yet to see that its cordon is gone, or the report cannot be read
		v.Message, v.Remedy = m.ReportProblem.Message, m.ReportProblem.Remedy
		return v
	}
	hold := m.Report.Holds[0]
	v.Reason, v.Message = hold.Cause, "held by "+hold.String()
	if owner := m.Report.Find(hold.Owner); owner.Name != "" {
		v.Message, v.Remedy = report.Describe(owner), owner.Remedy
	}
	return v
}

// worstCondition returns the first of okenode's conditions that is False, or else the first that is not True.
func (m Machine) worstCondition() corev1.NodeCondition {
	worst := corev1.NodeCondition{Status: corev1.ConditionTrue}
	for _, name := range report.ConditionNames() {
		c := condition(m.Node, corev1.NodeConditionType(name))
		if c.Status == corev1.ConditionFalse {
			return c
		}
		if worst.Status == corev1.ConditionTrue {
			worst = c
		}
	}
	return worst
}
