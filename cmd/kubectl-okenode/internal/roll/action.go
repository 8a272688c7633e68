package roll

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"okenode/bootstrap/mig"
	"okenode/cmd/kubectl-okenode/internal/compute"
	"okenode/cmd/kubectl-okenode/internal/fleet"
	"okenode/probes/gpu/layout"
	"okenode/probes/result"
)

// Action is what a roll does to each node.
type Action struct {
	// Command is the verb, with any argument.
	Command string
	// power is the Compute API's action, if it takes one, and config the MIG layout.
	power, config string
	// drains is set if it ends what runs there, and returns if the node is in service again afterwards.
	drains, returns bool
	// traceless is set if a node does not show that it has had it, so that only the receipts tell who is done.
	traceless bool
	// begun reports whether it has been set going, by us or by anyone, so that it must not be asked for again.
	begun func(fleet.Machine) bool
	// ended reports whether it is over, so that what the Node then says is its outcome. A stop has none.
	ended func(fleet.Machine) bool
}

func soft(hard bool, action string) string {
	if hard {
		return action
	}
	return "SOFT" + action
}

func isNew(m fleet.Machine, boot string) bool {
	return boot != "" && !slices.Contains(m.Mark.Boots, boot)
}

func reportsAnew(m fleet.Machine) bool { return isNew(m, m.Report.BootID) }

// Reboot is over when the daemon reports from a new boot.
func Reboot(hard bool) Action {
	return Action{
		Command: "reboot", power: soft(hard, "RESET"), drains: true, returns: true, traceless: true, ended: reportsAnew,
		begun: func(m fleet.Machine) bool {
			return m.Mark.Stage == fleet.Out && (m.InstanceState != compute.Running || reportsAnew(m) || isNew(m, m.Node.Status.NodeInfo.BootID))
		},
	}
}

// Stop leaves the node cordoned.
func Stop(hard bool) Action {
	return Action{
		Command: "stop", power: soft(hard, "STOP"), drains: true,
		begun: func(m fleet.Machine) bool {
			return m.InstanceState == compute.Stopped || m.InstanceState == compute.Stopping && !hard
		},
	}
}

// Start also takes an instance that has no Node. One that runs already has no Boots, so any report will do.
func Start() Action {
	return Action{
		Command: "start", power: "START", returns: true, ended: reportsAnew,
		begun: func(m fleet.Machine) bool {
			return m.InstanceState != compute.Stopped && m.InstanceState != compute.Stopping
		},
	}
}

// MIG asks for a layout by the label, which okenode or the GPU Operator then applies.
// A node that has only the label may be waiting for its pods to go, so it is drained all the same.
func MIG(config string) Action {
	return Action{
		Command: "mig " + config, config: config, drains: true, returns: true,
		begun: func(m fleet.Machine) bool { return layoutState(m, config) == "success" },
		ended: func(m fleet.Machine) bool {
			state, step := layoutState(m, config), m.Report.Find("mig").State
			return state == "failed" || state == "success" && step != result.Pending && step != result.Running && step != result.Waiting
		},
	}
}

// layoutState is empty unless config is the layout that is asked for.
func layoutState(m fleet.Machine, config string) string {
	if config == "" || m.Node.Labels[layout.ConfigLabel] != config {
		return ""
	}
	return m.Node.Labels[layout.StateLabel]
}

// emptiesGPUs is true for the layout that has MIG on and no instance, which leaves a Node nothing to offer.
func (a Action) emptiesGPUs() bool { return a.config == "all-enabled" }

// inService reports whether the node takes pods and is fit for them.
func (a Action) inService(m fleet.Machine) bool {
	return m.State == fleet.Ready || m.State == fleet.NotOffering && a.emptiesGPUs()
}

// awaitsGPUs is true while a node that has come back does not offer its GPUs. One that offered none
// before has no device plugin to wait for.
func (a Action) awaitsGPUs(m fleet.Machine) bool {
	return !m.OffersGPUs() && !m.Mark.OfferedNone && !a.emptiesGPUs()
}

// failure says why an action that has ended has not worked, if it has not.
func (a Action) failure(m fleet.Machine) string {
	if step := m.Report.Find("mig"); layoutState(m, a.config) == "failed" || a.config != "" && step.Is(mig.ReasonDevicesNotOffered) {
		return strings.TrimSuffix("the layout "+a.config+" has failed: "+step.Message+". "+step.Remedy, ". ")
	} else if m.State == fleet.Unhealthy || m.State == fleet.Blocked {
		return "it has come back " + m.Why()
	}
	return ""
}

func (r *Roll) act(ctx context.Context, t *Target, token string) error {
	if r.Action.config == "" {
		return r.Compute.Act(ctx, t.instance, r.Action.power, token+r.Action.power) // --hard must not pass for a repeat of the soft one
	}
	_, err := r.update(ctx, t.Name, func(node *corev1.Node, _ *fleet.Machine) error {
		if node.Labels[layout.ConfigLabel] != r.Action.config {
			node.Labels[layout.ConfigLabel] = r.Action.config
			delete(node.Labels, layout.StateLabel) // the last layout's success must not pass for this one's
		}
		return nil
	})
	return err
}
