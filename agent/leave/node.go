package leave

import (
	"cmp"
	"context"
	"errors"

	"okenode/agent/drain"
	"okenode/agent/kube"
	"okenode/agent/oneshot"
	"okenode/agent/upgrade"
	"okenode/bootstrap/mig"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/slurm"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/gpu/layout"
	"okenode/probes/host"
	"okenode/probes/result"
)

var notANode = result.Skipped.Because(cluster.ReasonNotJoined, "the machine is not a node")

// nodeView is the Node as the cluster shows it, or why it could not be read.
type nodeView struct {
	kube.Standing
	err error
}

func (l Leave) readNode(ctx context.Context, h *host.Host) nodeView {
	standing, err := oneshot.Node(h, l.Config).Look(ctx)
	return nodeView{Standing: standing, err: err}
}

func (n nodeView) notJoined() bool { return errors.Is(n.err, cluster.ErrNotJoined) }

// nameInCommand is the Node's name, or a placeholder if that is not known.
func (n nodeView) nameInCommand() string { return cmp.Or(n.Name, "NAME") }

// planDrain changes nothing. It blocks the later steps unless it is safe to leave.
func (l Leave) planDrain(ctx context.Context, h *host.Host) (step.Plan, error) {
	upgradingTo := upgrade.UnderWay(ctx, h)
	if upgradingTo != "" && !l.Force {
		return step.Only(result.Blocked.
			Because(ReasonUpgradeUnderWay, "the daemon is upgrading the node to %s", upgradingTo).
			Fix("%s %s", ReasonUpgradeUnderWay.Remedy, drain.NothingChanged))
	}
	node := l.readNode(ctx, h)
	finding, err := l.judgeDrain(ctx, h, node, drain.NothingChanged)
	if err != nil {
		return step.Plan{}, err
	}

	partitions := mig.AppliedLayout(h)
	needsWholeGPUs := l.ToSlurm && !l.KeepMIG
	wouldSurpriseSlurm := needsWholeGPUs && partitions != ""
	// Once the daemon has stopped, the label can no longer undo the layout, so there is no point in refusing.
	canStillRefuse := finding.State.Passes() && !hasBegun(h)
	if wouldSurpriseSlurm && canStillRefuse {
		return step.Only(result.Blocked.
			Because(ReasonGPUsCut, "the GPUs have the MIG layout %s, so Slurm's jobs would not get whole GPUs",
				partitions).
			Fix("`kubectl label node %s %s=%s --overwrite` and wait for the change, or give --keep-mig. %s",
				node.nameInCommand(), layout.ConfigLabel, layout.Disabled, drain.NothingChanged))
	}
	return step.Only(finding)
}

// judgeDrain passes if stopping the node would end no pod but those that a drain leaves.
// closing ends the remedy of a refusal.
func (l Leave) judgeDrain(ctx context.Context, h *host.Host, node nodeView, closing string) (result.Finding, error) {
	slurmd, slurmErr := h.Unit(ctx, slurm.Unit)
	podSlice, podsErr := h.Unit(ctx, oke.PodSlice)
	kubelet, kubeletErr := h.Unit(ctx, "kubelet.service")
	if err := errors.Join(kubeletErr, slurmErr, podsErr); err != nil {
		return result.Finding{}, err
	}
	containers := h.Containers()
	if podSlice.Live() { // stopping it ends the pods of any runtime
		containers = len(h.Monitors())
	}
	kubernetesStopped := !kubelet.Live() && !podSlice.Live()
	noPodsPossible := containers == 0 || kubernetesStopped

	switch {
	case l.ToSlurm && !slurmd.Loaded:
		return slurm.NotInstalled, nil
	case mig.ChangeInProgress(h):
		return result.Blocked.Because(ReasonMIGChangeUnderWay, "a MIG reconfiguration is in progress; "+
			"stopping it would leave the GPUs partly partitioned and their services stopped").
			Fix("%s %s", ReasonMIGChangeUnderWay.Remedy, closing), nil
	case node.notJoined() && noPodsPossible:
		return notANode, nil
	case !kubelet.Live() && containers == 0:
		return result.OK.Say("neither kubelet nor any container runs"), nil
	case node.err != nil && l.Force:
		warning := result.Warning.Because(drain.ReasonDrainUnconfirmed,
			"going on because of --force, with %d containers running: %v", containers, node.err)
		warning.Remedy = "" // the usual one is to use --force
		return warning, nil
	case node.err != nil:
		//nolint:nilerr // the finding carries the error
		return result.Blocked.Because(drain.ReasonDrainUnconfirmed,
			"the cluster cannot say whether the Node is drained, and %d containers run: %v", containers, node.err).
			Fix("Try again when it answers. If it is gone for good, --force ends those containers. %s", closing), nil
	case !node.Exists && len(node.Pods) == 0:
		return result.OK.Say("the Node %s has been deleted, and has no pods", node.Name), nil
	case !node.Empty(): // the daemon's own cordon counts, since planNode checks again once the daemon has stopped
		return drain.NotDrained(node.Standing, closing), nil
	}
	return result.OK.Say("the Node %s is drained", node.Name), nil
}

// planNode clears okenode's keys from the Node. It checks the drain again first:
// until the daemon stopped, it could have lifted its own cordon.
func (l Leave) planNode(ctx context.Context, h *host.Host) (step.Plan, error) {
	node := l.readNode(ctx, h)
	finding, err := l.judgeDrain(ctx, h, node, "`okenode join` starts the daemon again.")
	switch {
	case err != nil:
		return step.Plan{}, err
	case hasBegun(h) && !finding.State.Passes():
		return step.Only(finding)
	case node.notJoined():
		return step.Only(notANode)
	case node.err != nil:
		return step.Only(result.Warning.
			Because(ReasonNodeNotCleared, "okenode's annotations and conditions stay on the Node: %v", node.err).
			Fix("`kubectl delete node %s`.", node.nameInCommand()))
	}

	plan := step.Plan{Finding: result.OK.Say("the Node has no annotation or condition of okenode's")}
	if node.Marked {
		plan.Add(result.Safe, "clear okenode's labels, annotations and conditions from the Node",
			func(ctx context.Context, _ *step.Machine) error { return oneshot.Node(h, l.Config).Clear(ctx) })
	}
	if node.Exists {
		plan.Note("a node cannot delete its own Node; afterwards, `kubectl delete node %s`", node.Name)
	}
	return plan, nil
}
