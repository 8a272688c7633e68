// Package leave is `okenode leave`, which takes a drained node out of its cluster.
package leave

import (
	"context"
	"sync"

	"okenode/agent/config"
	"okenode/agent/service"
	"okenode/bootstrap/hostsettings"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/slurm"
	"okenode/bootstrap/step"
	"okenode/bootstrap/storage"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Leave is one run of `okenode leave`. Run again, it goes on where it stopped.
type Leave struct {
	Config  *config.Config
	ToSlurm bool
	// Force goes on if the cluster cannot confirm the drain, but never if it says that the Node is not drained.
	// It also abandons an upgrade.
	Force bool
	// KeepMIG lets Slurm have GPUs that are partitioned.
	KeepMIG bool
	// By is the person who runs the command.
	By string
	// Checks runs the health checks once.
	Checks func(context.Context) []result.Result
}

// Runner is a dry run until it is given a Systemd.
func (l Leave) Runner(h *host.Host) *step.Runner {
	var faults []result.Result
	var once sync.Once // the step is planned again after each change, and checks are slow on a hung driver
	toSlurm := slurm.Return{Settings: l.Config.Slurm, Wanted: l.ToSlurm}
	toSlurm.Faults = func(ctx context.Context) []result.Result {
		once.Do(func() { faults = l.faults(ctx, h) })
		return faults
	}
	steps := []step.Step{
		{Name: "drain", Planner: step.PlanFunc(l.planDrain)},
		{Name: "daemon", Planner: step.PlanFunc(l.planDaemon)},
		{Name: "node", Planner: step.PlanFunc(l.planNode)},
		{Name: "kubelet", Planner: oke.Leave{Kubelet: l.Config.Kubelet(h)}},
		{Name: "mounts", Planner: storage.Leave{}},
		{Name: "host", Planner: step.PlanFunc(hostsettings.Restore)},
		{Name: "files", Planner: step.PlanFunc(planFiles)},
		{Name: "slurm", Planner: toSlurm},
	}
	return &step.Runner{Graph: step.Sequence(steps...), Host: h}
}

// hasBegun reports whether this run, or an earlier one, has turned the daemon off.
func hasBegun(h *host.Host) bool { return h.Exists(service.LeftFile.Path) }
