package repair

import (
	"errors"
	"fmt"
	"time"

	"okenode/agent/fleet"
	"okenode/agent/fleet/codes"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes/gpu/offered"
)

// presentFault returns what the machine needs repair for now. A silent machine's last report does not count.
func (d decision) presentFault() (_ fleet.Fault, found bool) {
	if fault, isSilent := d.silence(); isSilent {
		return fault, true
	}
	return worst(failures(d.Machine))
}

// awaitSilence waits for a machine that has not been silent for long enough.
func (d decision) awaitSilence(fault fleet.Fault) (_ Step, waits bool) {
	watch := d.Watch
	watch.Started = time.Time{} // the cluster itself has timed the silence
	patience := d.SilentAfter
	if wasShutDown(d.Machine) { // someone is probably rebooting it, which takes bare metal longer than that
		patience = max(patience, d.BootTimeout)
	}
	due := watch.deadline(fault.Since, patience)
	if !isSilence(fault) || !d.now.Before(due) {
		return Step{}, false
	}
	return waitUntil(due, fmt.Sprintf("it is silent, and has %v to come back by itself", patience)), true
}

// wasShutDown is true if the daemon has been stopped in order, which neither a crash nor a hang does.
func wasShutDown(m fleet.Machine) bool {
	return report.Phase(m.Node.Annotations[report.PhaseKey]) == report.Stopped
}

// consider is for a node without a repair.
func (d decision) consider() Step {
	m := d.Machine
	fault, found := d.presentFault()
	if !found {
		return leave("%s", whyNoFault(m))
	}
	if why := d.whyHandsOff(fault); why != "" {
		return leave("%s", why)
	}
	if step, waits := d.awaitSilence(fault); waits {
		return step
	}
	if d.Budget == nil {
		return Step{Verb: AskBudget}
	}
	// A node that is out already may wait for its jobs while the budget is full. One that takes pods stays in.
	isOnlyFull := !d.Budget.isHalted() && !d.Budget.IsUnknown
	mayWaitInLine := isOnlyFull && !m.TakesPods()
	if !d.Budget.Granted && !mayWaitInLine {
		return d.awaitBudget()
	}
	if isSilence(fault) {
		if d.OCI == nil {
			return Step{Verb: ReadInstance}
		}
		if d.OCI.Problem != "" && d.OCI.ProblemKind != Refused {
			return Step{Verb: Wait, Why: d.OCI.Problem, Awaits: AwaitsOutside}
		}
		if why := d.whyNotSilentAndRunning(); why != "" {
			return Step{Verb: Wait, Why: why, Awaits: AwaitsPerson}
		}
	}
	return d.begin(fault, "")
}

// Outlook says whether a repair would take a machine that has none, for a fault in its report. whyNot is "" if it
// would, or if there is no such fault. A pause or a storm may still hold it back.
func Outlook(m fleet.Machine) (wouldRepair bool, whyNot string) {
	if !m.Managed() || m.Repair.Stage != "" {
		return false, ""
	}
	fault, found := worst(failures(m))
	if !found {
		return false, ""
	}
	whyNot = decision{Seen: Seen{Machine: m}}.whyHandsOff(fault)
	return whyNot == "", whyNot
}

func whyNoFault(m fleet.Machine) string {
	switch {
	case m.Healthy():
		return ""
	case isPausedByHand(m):
		return pausedByHand
	case !reportIsCurrent(m):
		return "its report is not current, so it is not repaired: " + m.Why()
	}
	return "no finding names a repair: " + m.Why()
}

// whyHandsOff says whose the node is, if it is not a repair's to take.
func (d decision) whyHandsOff(fault fleet.Fault) string {
	m := d.Machine
	cordon, _ := lifecycle.Read(m.Node.Spec.Unschedulable, m.Node.Annotations)
	if why := whyNotOurs(m); why != "" {
		return why
	}
	switch {
	case fault.Drill && !d.Drills:
		return "its fault is a drill; --drills repairs those too"
	case isPausedByHand(m): // it has gone silent since, perhaps for new firmware
		return pausedByHand + "; " + retryHint
	case m.Cordon == fleet.CordonKept:
		return "someone else has worked on it under okenode's cordon; " + retryHint
	case !cordon.On && cordon.Mark != "":
		return "someone has uncordoned it in spite of its fault; " + retryHint
	case m.Report.Diag.Running != nil && !isSilence(fault):
		return "a test is running: " + m.Report.Diag.Running.What
	}
	return ""
}

const (
	pausedByHand = "someone has taken its GPUs with `okenode pause`"
	retryHint    = "`kubectl okenode repair --retry` repairs it anyway"
)

// whyNotOurs has the causes that no order overrules.
func whyNotOurs(m fleet.Machine) string {
	isTooOld := reportIsCurrent(m) && m.Report.Find(report.DiagCheck).Name == ""
	switch {
	case isExcluded(m):
		return excluded
	case m.Mark.Stage != "" && !m.Mark.OnlyWaits():
		return m.Mark.Typed() + " has not finished with it"
	case m.Cordon == report.CordonOther:
		return "someone else has cordoned it"
	case isTooOld:
		return "its okenode " + m.Version + " has no diag with which to prove it; upgrade that"
	}
	return ""
}

// whyNotSilentAndRunning keeps a repair from a machine that someone has stopped.
func (d decision) whyNotSilentAndRunning() string {
	switch {
	case d.OCI.Problem != "":
		return d.OCI.Problem
	case d.OCI.Instance.State != fleet.InstanceRunning:
		return "the instance is " + fleet.Clean(d.OCI.Instance.State)
	}
	return d.whyNotItsInstance()
}

func (d decision) begin(fault fleet.Fault, order fleet.RepairOrder) Step {
	m := d.Machine
	d.repair = fleet.Repair{
		ID: d.Random, Stage: fleet.RepairWaiting, Instance: m.Instance, Fault: fault, Began: d.now, Since: d.now,
		Boot: presentBoot(m), Cordoned: true, OfferedNone: offered.OffersNone(m.Offer),
		Consent: d.consent(fleet.Consent{}, d.now), Order: order, Attempts: d.repair.Attempts,
	}
	d.repair.Rung = d.rungFor(fault)
	why := describe(fault) + "; next: " + string(d.repair.Rung)
	if earlier := d.attemptsThatCount(fault); len(earlier) > 0 {
		why += fmt.Sprintf(", as it has had %s within %v", rungNames(earlier), d.RepeatWindow)
	}
	return write(d.repair).as(codes.EventRepairStarted, "%s", why)
}

// Order begins a repair at a person's word, on a node that is parked or that someone has worked on.
// Its error says why the order does not apply.
func Order(order fleet.RepairOrder, seen Seen, policy Policy, now time.Time) (Step, error) {
	m := seen.Machine
	if !m.Managed() {
		return Step{}, errors.New("okenode does not report on it")
	}
	d := decision{Seen: seen, Policy: policy, repair: m.Repair, now: now.UTC()}
	fault, hasFault := d.presentFault()
	switch {
	case whyNotOurs(m) != "":
		return Step{}, errors.New(whyNotOurs(m))
	case m.UnderRepair():
		return Step{}, fleet.ErrUnderRepair
	case m.Repair.Stage == fleet.RepairUnreadable:
		return Step{}, errors.New(Next(seen, policy, now).Why)
	case m.IsParked():
	case order == fleet.Release:
		return Step{}, errors.New("it is not parked")
	case !hasFault:
		return Step{}, errors.New("it is not parked, and has no fault that names a repair")
	}
	if !hasFault || order == fleet.Release {
		fault = m.Repair.Fault
	}
	if order == fleet.Retry {
		d.repair.Attempts = nil
	}
	step := d.begin(fault, order)
	if !hasFault || order == fleet.Release {
		step.Change.Repair.Rung, step.Why = "", "next: the checks and a diag"
		step.Change.Repair.HostAtFault = m.Repair.HostAtFault
	}
	return step.as(codes.EventRepairStarted, "%s by %s; %s", order, d.By, step.Why), nil
}
