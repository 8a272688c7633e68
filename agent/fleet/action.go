package fleet

import (
	"slices"
	"strings"

	"okenode/agent/request"
	"okenode/probes/gpu/layout"
	"okenode/probes/instance"
	"okenode/probes/result"
)

const (
	rebootCommand = "reboot"
	stopCommand   = "stop"
	startCommand  = "start"
)

// Action is what a roll does to each node.
type Action struct {
	// Command is the verb, with any argument.
	Command string
	// Power is the Compute API's action, or "" for a MIG change or an upgrade.
	Power string
	// Layout is the MIG layout, or "" for any other action.
	Layout string
	// Upgrade has a version only for an upgrade.
	Upgrade request.Upgrade
	// Drains is set if the action ends what runs on the node.
	Drains bool
	// Returns is set if the node is in service again afterwards.
	Returns bool

	// needsReceipt is set if nothing on a node shows that it has had the action.
	needsReceipt bool
	// begun reports whether anyone has set the action going, so that it must not be requested again.
	begun func(Machine) bool
	// ended reports whether the action is over, so that the node's state is its outcome. It is nil unless Returns.
	ended func(Machine) bool
}

// Reboot is over when the daemon reports from a new boot.
func Reboot(hard bool) Action {
	return Action{
		Command: rebootCommand, Power: powerAction("RESET", hard), Drains: true, Returns: true, needsReceipt: true,
		begun: func(m Machine) bool {
			if m.Mark.Stage != Out {
				return false
			}
			booted := reportsFromNewBoot(m) || m.Mark.isNewBoot(m.kubeletBoot())
			return booted || m.InstanceState != InstanceRunning
		},
		ended: reportsFromNewBoot,
	}
}

// Stop leaves the node cordoned. A hard stop also ends a shutdown that hangs.
func Stop(hard bool) Action {
	return Action{
		Command: stopCommand, Power: powerAction("STOP", hard), Drains: true,
		begun: func(m Machine) bool {
			if hard {
				return m.InstanceState == InstanceStopped
			}
			return isStopped(m.InstanceState)
		},
	}
}

// Start also takes an instance that has no Node. One that runs already has no Boots, so any report will do.
func Start() Action {
	return Action{
		Command: startCommand, Power: "START", Returns: true,
		begun: func(m Machine) bool { return !isStopped(m.InstanceState) },
		ended: reportsFromNewBoot,
	}
}

// MIG requests a layout by the Node's label, which okenode or the GPU Operator then applies.
// A node that has only the label may be waiting for its pods to go, so it is drained all the same.
func MIG(name string) Action {
	return Action{
		Command: "mig " + name, Layout: name, Drains: true, Returns: true,
		begun: func(m Machine) bool { return layoutState(m, name) == layout.StateSuccess },
		ended: func(m Machine) bool {
			state := layoutState(m, name)
			if state != layout.StateSuccess {
				return state == layout.StateFailed
			}
			inProgress := []result.State{result.Pending, result.Running, result.Waiting}
			return !slices.Contains(inProgress, m.Report.Find(layout.StepName).State)
		},
	}
}

func powerAction(name string, hard bool) string {
	if hard {
		return name
	}
	return "SOFT" + name
}

func reportsFromNewBoot(m Machine) bool { return m.Mark.isNewBoot(m.Report.BootID) }

// layoutState is empty unless name is the layout that the Node requests.
func layoutState(m Machine, name string) string {
	if name == "" || m.Node.Labels[layout.ConfigLabel] != name {
		return ""
	}
	return m.Node.Labels[layout.StateLabel]
}

func cardsOf(m Machine) []layout.Card { return layout.OfShape(instance.ShapeNamed(m.Shape)) }

// Layouts returns the names of the built-in MIG layouts for a machine's shape.
func Layouts(m Machine) []string { return layout.File{}.Names(cardsOf(m)) }

// cycles reports whether the action takes a serving node out and brings it back. Only then do nodes that are
// unavailable for other reasons count against the budget: for stop and start, they are meant to be.
func (a Action) cycles() bool { return a.Drains && a.Returns }

// leavesNoGPUs is true for the layout that has MIG on and no instance, which leaves a Node nothing to offer.
func (a Action) leavesNoGPUs() bool { return a.Layout == "all-enabled" }

// inService reports whether the node takes pods and is fit for them.
func (a Action) inService(m Machine) bool {
	if m.State == NotOffering {
		return a.leavesNoGPUs()
	}
	return m.State == Ready
}

// awaitsGPUs is true while a node that has come back does not offer its GPUs. One that offered none
// before has no device plugin to wait for.
func (a Action) awaitsGPUs(m Machine) bool {
	expectsGPUs := !m.Mark.OfferedNone && !a.leavesNoGPUs()
	return expectsGPUs && !m.OffersGPUs()
}

// failure says why an action that has ended has not worked, or returns "".
func (a Action) failure(m Machine) string {
	if a.Layout != "" {
		step := m.Report.Find(layout.StepName)
		if layoutState(m, a.Layout) == layout.StateFailed || step.Is(layout.ReasonDevicesNotOffered) {
			return strings.TrimSuffix("the layout "+a.Layout+" has failed: "+step.Message+". "+step.Remedy, ". ")
		}
	}
	switch {
	case !m.faulty():
		return ""
	case a.upgrades(): // the machine has not been away
		return "it is " + m.Why()
	}
	return "it has come back " + m.Why()
}
