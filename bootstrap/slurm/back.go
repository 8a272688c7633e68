package slurm

import (
	"cmp"
	"context"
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
}

// stillOurs allows for what the controller appends to the reason of a node without slurmd.
var stillOurs = regexp.MustCompile(`^` + ourReason + `( : (Not responding|Node unexpectedly rebooted))*$`)

// Plan resumes the node only if nobody else has wanted it out of service, before or since.
func (r Return) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	slurmd, unitErr := h.Unit(ctx, Unit)
	stored, err := host.Load[record](h, recordPath)
	switch err = cmp.Or(unitErr, err); {
	case err != nil:
		return step.Plan{}, err
	case !r.Wanted && stored.Node != "":
		return step.Only(result.Skipped.Because("NotAsked", "%s stays drained in Slurm; `okenode leave --to-slurm` gives it back", stored.Node))
	case !r.Wanted:
		return step.Only(result.Skipped.Because("NotAsked", "slurmd is left as it is"))
	case !slurmd.Loaded:
		return step.Only(NotInstalled)
	}
	var plan step.Plan
	// Without a record, a slurmd that runs has been given back already, or was never taken.
	if !slurmd.Enabled && !stored.Disabled && (stored.Node != "" || !slurmd.Live()) {
		plan.Add(result.Safe, "enable slurmd", func(ctx context.Context, m *step.Machine) error { return m.Enable(ctx, Unit) })
		plan.Reload()
	}
	if !slurmd.Live() {
		plan.Unit(step.Start, Unit)
	}
	var n node
	if stored.Node != "" {
		n, err = showNode(ctx, h, stored.Node)
	} else {
		n, err = findNode(ctx, h, r.Settings.Node)
	}
	if err != nil && len(plan.Changes) > 0 { // Without a config file, scontrol has only what slurmd fetches.
		plan.Note("Slurm's controller cannot be asked yet: %v", err)
		return plan, nil
	} else if err != nil {
		finding := result.Of(err, result.Unknown, "CannotPlan")
		return step.Only(finding.Fix("slurmd runs. Once `scontrol show node` works here, run `okenode leave --to-slurm` again, or resume the node yourself."))
	}
	planResume(&plan, n, stored)
	if len(plan.Changes) == 0 && stored.Node != "" {
		plan.Add(result.Safe, "forget the hand-over", step.Removing(recordPath))
	}
	return plan, nil
}

// NotInstalled is the verdict on a return to a Slurm that is not there.
var NotInstalled = result.Blocked.Because("NoSlurm", "%s is not installed, or is masked", Unit).Fix("Install or unmask it, or leave without --to-slurm.")

func planResume(plan *step.Plan, n node, stored record) {
	switch {
	case n.is("DRAIN") && stillOurs.MatchString(n.reason):
		plan.Add(result.Safe, "resume "+n.name+" in Slurm", func(ctx context.Context, m *step.Machine) error {
			_, err := ask(ctx, m.Host, "scontrol", "update", "NodeName="+n.name, "State=RESUME")
			return err
		})
	case strings.HasPrefix(n.reason, theirReason) && stored.Reason != "":
		plan.Add(result.Safe, "give "+n.name+" its earlier reason back: "+result.Plain(stored.Reason, 200), func(ctx context.Context, m *step.Machine) error {
			return drain(ctx, m.Host, n.name, stored.Reason)
		})
	case n.is("DRAIN", "DOWN", "FAIL"):
		plan.Finding = result.Warning.Because("DrainNotOurs", "slurmd runs, and %s stays out of service for a reason that is not okenode's alone: %s", n.name, result.Plain(n.reason, 200)).
			Fix("When that is dealt with, `scontrol update NodeName=%s State=RESUME`.", n.name)
	default:
		plan.Finding = result.OK.Say("slurmd runs, and %s takes jobs", n.name)
	}
}
