package slurm

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Return is the last step of `okenode leave`.
type Return struct {
	Settings Settings
	// Wanted is set by --to-slurm.
	Wanted bool
	// Faults returns the checks that have failed or have no verdict, the most serious first.
	Faults func(context.Context) []result.Result
}

// faultReasonPattern matches what faultReason returns. Slurm stores that text, so its form must not change.
const faultReasonPattern = `okenode: \w* \(\S+ \w+\)`

var (
	// stillOurs matches a reason that is okenode's alone, with what the controller appends for a node without slurmd.
	stillOurs = regexp.MustCompile(
		`^(` + ourReason + `|` + faultReasonPattern + `)( : (Not responding|Node unexpectedly rebooted))*$`)
	// addedFault matches a fault that okenode has appended to someone else's reason.
	addedFault = regexp.MustCompile(`; ` + faultReasonPattern)
)

// faultReason starts with the reason code, as `sinfo -R` shows only 20 characters.
func faultReason(fault result.Result) string {
	return fmt.Sprintf("okenode: %s (%s %s)", fault.Reason, fault.Name, fault.State)
}

// NotInstalled is the finding for a return to Slurm on a machine that has no slurmd.
var NotInstalled = result.Blocked.Because(ReasonNoSlurm, "%s is not installed, or is masked", Unit).
	Fix("Install or unmask it, or leave without --to-slurm.")

// Plan resumes the node only if its checks pass, and nobody else took it out of service, before or since.
func (r Return) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	slurmd, unitErr := h.Unit(ctx, Unit)
	stored, loadErr := recordFile.Load(h)
	if err := cmp.Or(unitErr, loadErr); err != nil {
		return step.Plan{}, err
	}
	switch {
	case !r.Wanted && stored.Node != "":
		return step.Only(result.Skipped.Because(ReasonNotAsked,
			"%s stays drained in Slurm; `okenode leave --to-slurm` gives it back", stored.Node))
	case !r.Wanted:
		return step.Only(result.Skipped.Because(ReasonNotAsked, "slurmd is left as it is"))
	case !slurmd.Loaded:
		return step.Only(NotInstalled)
	}

	n, err := r.thisNode(ctx, h, stored)
	if err != nil {
		return r.planWithoutController(ctx, slurmd, stored, err), nil
	}
	// okenode does not drain a node that is already Slurm's again.
	if !givenBack(slurmd, stored) || stillOurs.MatchString(n.reason) {
		if faults := r.Faults(ctx); len(faults) > 0 {
			return planKeepDrained(n, slurmd, stored, faults), nil
		}
	}
	var plan step.Plan
	planStart(&plan, slurmd, stored)
	planResume(&plan, n, stored)
	if len(plan.Changes) == 0 && stored.Node != "" {
		plan.Add(result.Safe, "remove the record of the hand-over", step.Removing(recordFile.Path))
	}
	return plan, nil
}

func (r Return) thisNode(ctx context.Context, h *host.Host, stored record) (node, error) {
	if stored.Node != "" {
		return showNode(ctx, h, stored.Node)
	}
	return findNode(ctx, h, r.Settings.Node)
}

// givenBack reports whether slurmd runs with no hand-over on record: it has been given back, or was never taken.
func givenBack(slurmd host.Unit, stored record) bool { return stored.Node == "" && slurmd.Live() }

// planStart starts slurmd, and enables it unless it was disabled before the hand-over.
func planStart(plan *step.Plan, slurmd host.Unit, stored record) {
	shouldBeEnabled := !stored.Disabled && !givenBack(slurmd, stored)
	if shouldBeEnabled && !slurmd.Enabled {
		plan.Add(result.Safe, "enable slurmd", func(ctx context.Context, m *step.Machine) error {
			return m.Enable(ctx, Unit)
		})
		plan.Reload()
	}
	if !slurmd.Live() {
		plan.Unit(step.Start, Unit)
	}
}

// planWithoutController starts slurmd, because in a configless cluster scontrol needs what slurmd fetches.
func (r Return) planWithoutController(ctx context.Context, slurmd host.Unit, stored record, askErr error) step.Plan {
	var plan step.Plan
	if mayBeUndrained := stored.Node == "" && !slurmd.Live(); mayBeUndrained {
		if faults := r.Faults(ctx); len(faults) > 0 {
			plan.Finding = result.Failed.Because(ReasonNodeUnfit,
				"slurmd is not started, as %s, and the node cannot be drained: %v", describe(faults[0]), askErr).
				Fix("Repair that, or make `scontrol show node` work here; " +
					"then run `okenode leave --to-slurm` again.")
			return plan
		}
	}
	planStart(&plan, slurmd, stored)
	if len(plan.Changes) > 0 {
		plan.Note("Slurm's controller cannot be asked yet: %v", askErr)
		return plan
	}
	plan.Finding = result.Of(askErr, result.Unknown, result.ReasonCannotPlan).
		Fix("slurmd runs. Once `scontrol show node` works here, run `okenode leave --to-slurm` again, " +
			"or resume the node yourself.")
	return plan
}

func describe(fault result.Result) string {
	verdict := "has no verdict"
	if fault.State.Bad() {
		verdict = "has failed"
	}
	return fmt.Sprintf("%s %s (%s: %s)", fault.Name, verdict, fault.Reason, fault.Message)
}

// planKeepDrained gives Slurm a node that takes no job. The drain comes first, as a node that is
// only down can return to service the moment that slurmd starts.
func planKeepDrained(n node, slurmd host.Unit, stored record, faults []result.Result) step.Plan {
	reason, theirs := faultReason(faults[0]), othersReason(n, stored)
	next := "Then run `okenode leave --to-slurm` again, which resumes the node if its checks pass."
	if theirs != "" {
		reason = theirs + "; " + reason
		next = "The node is also out of service for a reason that is not okenode's, so okenode will not resume it."
	}
	var plan step.Plan
	if !n.is("DRAIN") || !strings.HasPrefix(n.reason, reason) {
		plan.Add(result.Safe, "keep "+n.name+" drained in Slurm: "+result.Plain(reason, maxQuoted),
			func(ctx context.Context, m *step.Machine) error { return drain(ctx, m.Host, n.name, reason) })
	}
	planStart(&plan, slurmd, stored)

	plan.Finding = result.Failed.
		Because(ReasonNodeUnfit, "%s stays drained in Slurm, as %s", n.name, describe(faults[0])).
		Fix("%s %s To overrule okenode, `scontrol update NodeName=%s State=RESUME`.",
			cmp.Or(faults[0].Remedy, "See `okenode check`."), next, n.name)
	if len(plan.Changes) > 0 { // the runner would not apply the changes of a failed plan
		plan.State = result.Warning
	}
	for _, fault := range faults[1:] {
		plan.Note("also, %s", describe(fault))
	}
	return plan
}

// othersReason returns why someone other than okenode has the node out of service, or "".
func othersReason(n node, stored record) string {
	reason := n.reason
	if strings.HasPrefix(reason, theirReason) && stored.Reason != "" {
		reason = stored.Reason
	}
	if !n.outOfService() {
		return ""
	}
	// "Not responding" is Slurm's own reason for a node without slurmd.
	if reason == "Not responding" || stillOurs.MatchString(reason) {
		return ""
	}
	return addedFault.ReplaceAllString(reason, "")
}

// planResume lifts okenode's drain, or restores the reason that someone else had given.
func planResume(plan *step.Plan, n node, stored record) {
	restoreReason := func(reason string) {
		plan.Add(result.Safe, "give "+n.name+" its earlier reason back: "+result.Plain(reason, maxQuoted),
			func(ctx context.Context, m *step.Machine) error { return drain(ctx, m.Host, n.name, reason) })
	}
	switch {
	case n.is("DRAIN") && stillOurs.MatchString(n.reason):
		plan.Add(result.Safe, "resume "+n.name+" in Slurm", func(ctx context.Context, m *step.Machine) error {
			_, err := runSlurm(ctx, m.Host, "scontrol", "update", "NodeName="+n.name, "State=RESUME")
			return err
		})
	case strings.HasPrefix(n.reason, theirReason) && stored.Reason != "":
		restoreReason(stored.Reason)
	case addedFault.MatchString(n.reason) && stored.Node != "":
		restoreReason(othersReason(n, stored))
	case n.outOfService():
		plan.Finding = result.Warning.Because(ReasonDrainNotOurs,
			"slurmd runs, and %s stays out of service for a reason that is not okenode's alone: %s",
			n.name, result.Plain(n.reason, maxQuoted)).
			Fix("When that is dealt with, `scontrol update NodeName=%s State=RESUME`.", n.name)
	default:
		plan.Finding = result.OK.Say("slurmd runs, and %s takes jobs", n.name)
	}
}
