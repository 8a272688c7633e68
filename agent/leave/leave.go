// Package leave is `okenode leave`, which takes a drained node out of its cluster.
package leave

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"okenode/agent/config"
	"okenode/agent/drain"
	"okenode/agent/kube"
	"okenode/agent/oneshot"
	"okenode/agent/service"
	"okenode/agent/upgrade"
	"okenode/bootstrap"
	"okenode/bootstrap/hostsettings"
	"okenode/bootstrap/mig"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/slurm"
	"okenode/bootstrap/step"
	"okenode/bootstrap/storage"
	"okenode/bootstrap/tuning"
	"okenode/probes/cluster"
	"okenode/probes/distro"
	"okenode/probes/gpu/layout"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

var notANode = result.Skipped.Because(cluster.ReasonNotJoined, "the machine is not a node")

// Leave is `okenode leave`. Run again, it goes on where it stopped.
type Leave struct {
	Config  *config.Config
	ToSlurm bool
	// Force stands in for a drain that the cluster cannot confirm, never for one that it denies.
	// It also gives up an upgrade.
	Force bool
	// KeepMIG lets Slurm have GPUs that are cut.
	KeepMIG bool
	By      string
	// Checks runs the health checks once.
	Checks func(context.Context) []result.Result
}

// Runner is a dry run until it is given a Systemd.
func (l Leave) Runner(h *host.Host) *step.Runner {
	var faults []result.Result
	var look sync.Once // the step is planned again after each change, and a hung driver takes its time
	toSlurm := slurm.Return{Settings: l.Config.Slurm, Wanted: l.ToSlurm}
	toSlurm.Faults = func(ctx context.Context) []result.Result {
		look.Do(func() { faults = l.faults(ctx, h) })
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

func (l Leave) planDrain(ctx context.Context, h *host.Host) (step.Plan, error) {
	if to := upgrade.UnderWay(ctx, h); to != "" && !l.Force {
		return step.Only(result.Blocked.Because(ReasonUpgradeUnderWay, "the daemon is upgrading the node to %s", to).
			Fix("`okenode status --wait` follows that to its end. " +
				"To leave without finishing it, add --force. Nothing was changed."))
	}
	standing, lookErr := oneshot.Node(h, l.Config).Look(ctx)
	plan, err := l.judge(ctx, h, standing, lookErr)
	// Once the daemon has stopped, the label could no longer make them whole.
	if cut := mig.Cut(h); err == nil && plan.State.Passes() && cut != "" && l.ToSlurm && !l.KeepMIG && !h.Exists(service.LeftFile.Path) {
		return step.Only(result.Blocked.Because(ReasonGPUsCut, "the GPUs have the MIG layout %s, and Slurm's jobs would find them so", cut).
			Fix("`kubectl label node %s %s=%s --overwrite` and wait for the change, or give --keep-mig. Nothing was changed.", cmp.Or(standing.Name, "NAME"), layout.ConfigLabel, layout.Disabled))
	}
	return plan, err
}

// judge passes if stopping the node would end no pod but those that a drain leaves.
func (l Leave) judge(ctx context.Context, h *host.Host, standing kube.Standing, lookErr error) (step.Plan, error) {
	slurmd, slurmErr := h.Unit(ctx, slurm.Unit)
	pods, podsErr := h.Unit(ctx, oke.PodSlice)
	kubelet, err := h.Unit(ctx, "kubelet.service")
	if err = errors.Join(err, slurmErr, podsErr); err != nil {
		return step.Plan{}, err
	}
	running := h.Containers()
	if pods.Live() { // stopping it ends any runtime's pods
		running = len(h.Monitors())
	}
	switch {
	case l.ToSlurm && !slurmd.Loaded:
		return step.Only(slurm.NotInstalled)
	case mig.UnderWay(h):
		return step.Only(result.Blocked.Because(ReasonMIGChangeUnderWay, "a MIG change has not ended, and would leave the GPUs half cut and their services stopped").
			Fix("Let the daemon finish it (`okenode mig status`), or reboot. Nothing was changed."))
	case errors.Is(lookErr, cluster.ErrNotJoined) && (running == 0 || !kubelet.Live() && !pods.Live()):
		return step.Only(notANode)
	case !kubelet.Live() && running == 0:
		return step.Only(result.OK.Say("neither kubelet nor any container runs"))
	case lookErr != nil && l.Force:
		return step.Only(result.Warning.Because(drain.ReasonDrainUnconfirmed, "going on as --force says, with %d containers running: %v", running, lookErr))
	case lookErr != nil:
		return step.Only(result.Blocked.Because(drain.ReasonDrainUnconfirmed, "the cluster cannot say whether the Node is drained, and %d containers run: %v", running, lookErr).
			Fix("Try again when it answers. If it is gone for good, --force ends those containers. Nothing was changed."))
	case !standing.Exists && len(standing.Pods) == 0:
		return step.Only(result.OK.Say("the Node %s has been deleted, and has no pods", standing.Name))
	case !standing.Empty(): // a cordon of the daemon's will do, as planNode looks again once that has stopped
		return step.Only(drain.NotDrained(standing))
	default:
		return step.Only(result.OK.Say("the Node %s is drained", standing.Name))
	}
}

func (l Leave) planDaemon(ctx context.Context, h *host.Host) (step.Plan, error) {
	plan := step.Plan{Finding: result.OK.Say("the daemon is stopped, and stays off after a reboot")}
	if !h.Exists(service.LeftFile.Path) {
		plan.Add(result.Safe, "write "+service.LeftFile.Path+": the daemon stays off until `okenode join`", func(ctx context.Context, m *step.Machine) error {
			if err := l.saveDaemonFaults(ctx, m); err != nil {
				return err
			}
			return service.LeftFile.Save(m, service.Departure{Versioned: host.V1, By: l.By, At: time.Now().UTC().Truncate(time.Second)})
		})
	}
	unit, err := h.Unit(ctx, service.Unit)
	if unit.Live() {
		plan.Unit(step.Stop, service.Unit)
	}
	for _, name := range bootstrap.Names() { // dpkg or a bootstrap outlives the daemon, and must not be cut short
		atWork := func(ctx context.Context) bool {
			job, _ := h.Unit(ctx, step.JobUnit(name))
			return job.Live()
		}
		if atWork(ctx) {
			plan.Add(result.Safe, "wait for "+step.JobUnit(name), func(ctx context.Context, _ *step.Machine) error {
				for atWork(ctx) && host.Sleep(ctx, time.Second) {
					continue
				}
				return ctx.Err()
			})
		}
	}
	if textfile := l.Config.Metrics.Textfile; strings.HasPrefix(textfile, "/") && h.Exists(textfile) {
		plan.Add(result.Safe, "remove "+textfile+", whose last heartbeat would raise an alert", step.Removing(textfile))
	}
	return plan, err
}

// planNode looks at the drain again: until it stopped, the daemon could lift a cordon of its own.
func (l Leave) planNode(ctx context.Context, h *host.Host) (step.Plan, error) {
	node := oneshot.Node(h, l.Config)
	standing, lookErr := node.Look(ctx)
	plan, err := l.judge(ctx, h, standing, lookErr)
	if _, left := service.Left(h); err != nil || left && !plan.State.Passes() {
		plan.Remedy = strings.Replace(plan.Remedy, "Nothing was changed.", "`okenode join` starts the daemon again.", 1)
		return plan, err
	}
	switch {
	case errors.Is(lookErr, cluster.ErrNotJoined):
		return step.Only(notANode)
	case lookErr != nil:
		return step.Only(result.Warning.Because(ReasonNodeNotCleared, "okenode's annotations and conditions stay on the Node: %v", lookErr).
			Fix("`kubectl delete node %s`.", cmp.Or(standing.Name, "NAME")))
	}
	plan.Finding = result.OK.Say("the Node has no annotation or condition of okenode's")
	if standing.Marked {
		plan.Add(result.Safe, "clear okenode's labels, annotations and conditions from the Node", func(ctx context.Context, _ *step.Machine) error { return node.Clear(ctx) })
	}
	if standing.Exists {
		plan.Note("a node cannot delete its own Node; afterwards, `kubectl delete node %s`", standing.Name)
	}
	return plan, nil
}

func planFiles(_ context.Context, h *host.Host) (step.Plan, error) {
	plan := step.Plan{Finding: result.OK.Say("okenode's units, drop-ins and sources are undone")}
	err := plan.Undo(h)
	undoes := func(file string) bool {
		return slices.ContainsFunc(plan.Changes, func(c step.Change) bool { return strings.Contains(c.Summary, file) })
	}
	if undoes(step.UnitDir) {
		plan.Reload()
	}
	if undoes(step.UnitDir + "/" + tuning.IMEX) {
		plan.Add(result.Safe, "start "+tuning.IMEX+" if it is enabled: jobs across an NVLink domain need it", func(ctx context.Context, m *step.Machine) error {
			if imex, err := m.Unit(ctx, tuning.IMEX); err != nil || !imex.Enabled {
				return err
			}
			return m.Control(ctx, step.Enqueue, tuning.IMEX)
		})
	}
	if status, _ := distro.Packages(h); len(status.NodeVersions) > 0 {
		plan.Note("Oracle's packages stay installed, with their own kernel settings; " +
			"okenode's, and pod networks, last until a reboot")
	}
	if cut := mig.Cut(h); cut != "" {
		plan.Note("the MIG layout %s stays, and on an A100 its mode outlasts a reboot; `nvidia-smi -mig 0` ends it", cut)
	}
	if h.Exists(state.MIGRequest.Path) {
		plan.Add(result.Safe, "forget the Node's MIG labels", step.Removing(state.MIGRequest.Path))
	}
	return plan, err
}
