// Package slurm keeps okenode's hands off a machine that Slurm still owns.
package slurm

import (
	"context"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Step blocks while slurmd runs or would start again, and while any job does.
type Step struct{}

// Plan never has a change.
func (Step) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	const remedy = "Drain the node in Slurm, let its jobs end, then `systemctl disable --now slurmd`. okenode changes nothing until then."
	slurmd, err := h.Unit(ctx, "slurmd.service")
	if err != nil {
		return step.Plan{}, err
	}
	// A job step outlives its slurmd.
	switch running := h.Processes("slurmd", "slurmstepd"); {
	case slurmd.Live():
		return step.Only(result.Blocked.Because("SlurmActive", "slurmd is active, so Slurm can start a job here at any time").Fix(remedy))
	case len(running) > 0:
		return step.Only(result.Blocked.Because("SlurmActive", "Slurm still runs %s", running[0]).Fix(remedy))
	case slurmd.Enabled: // Otherwise a mere restart of slurmd could let the join begin.
		return step.Only(result.Blocked.Because("SlurmEnabled", "slurmd is enabled, so it would share the GPUs with kubelet after a reboot").Fix(remedy))
	case slurmd.State == "" || h.Captured && !h.Exists("/etc"):
		return step.Only(result.Unknown.Because("CannotPlan", "the captured tree does not tell whether slurmd runs"))
	}
	return step.Only(result.Skipped.Because("NoSlurm", "Slurm does not run here"))
}
