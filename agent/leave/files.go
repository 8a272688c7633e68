package leave

import (
	"context"
	"slices"
	"strings"

	"okenode/bootstrap/mig"
	"okenode/bootstrap/step"
	"okenode/bootstrap/tuning"
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

// planFiles undoes the files that okenode has written, and notes what stays.
func planFiles(_ context.Context, h *host.Host) (step.Plan, error) {
	plan := step.Plan{Finding: result.OK.Say("okenode's units, drop-ins and sources are undone")}
	err := plan.Undo(h)
	undoes := func(path string) bool {
		return slices.ContainsFunc(plan.Changes, func(c step.Change) bool { return strings.HasPrefix(c.Path, path) })
	}
	if undoes(step.UnitDir) {
		plan.Reload()
	}
	if undoes(step.UnitDir + "/" + tuning.IMEX) {
		plan.Add(result.Safe, "start "+tuning.IMEX+" if it is enabled: jobs across an NVLink domain need it", startIMEX)
	}

	packages, _ := distro.Packages(h) // it is only for a note
	if len(packages.NodeVersions) > 0 {
		plan.Note("Oracle's packages stay installed, with their own kernel settings; " +
			"okenode's, and pod networks, last until a reboot")
	}
	if partitions := mig.AppliedLayout(h); partitions != "" {
		plan.Note("the MIG layout %s stays, and on an A100 its mode outlasts a reboot; `nvidia-smi -mig 0` ends it",
			partitions)
	}
	if h.Exists(state.MIGRequest.Path) {
		plan.Add(result.Safe, "forget the Node's MIG labels", step.Removing(state.MIGRequest.Path))
	}
	return plan, err
}

func startIMEX(ctx context.Context, m *step.Machine) error {
	imex, err := m.Unit(ctx, tuning.IMEX)
	if err != nil || !imex.Enabled {
		return err
	}
	return m.Control(ctx, step.Enqueue, tuning.IMEX)
}
