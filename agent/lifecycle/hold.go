// Package lifecycle decides whether the node takes new pods. Whoever needs the node empty has a Hold,
// and Decide turns the holds, the policy and the Node into the cordon and its explanation.
package lifecycle

import (
	"cmp"
	"slices"
	"strings"

	"okenode/probes/host"
	"okenode/probes/result"
)

// Kind is why a hold's owner wants no new pod on the node.
type Kind string

// The kinds.
const (
	// CheckFailed is the only kind that starts a cordon on a node in service, but for MIGChange.
	CheckFailed Kind = "failed"
	// NoVerdict is a check that has not run, still waits, or cannot tell.
	NoVerdict Kind = "no-verdict"
	// StepUnfinished is a step with work left.
	StepUnfinished Kind = "unfinished"
	// StepDeferred is a step that waits for a drain. A node in service works without it, so it holds only a new one.
	StepDeferred Kind = "deferred"
	// MIGChange waits for the GPUs or has them.
	MIGChange Kind = "mig-change"
	// Upgrade keeps a cordon of ours on, as that may be all that keeps the node drained.
	Upgrade Kind = "upgrade"
)

// Hold is one reason to keep new pods off the node.
type Hold struct {
	// Owner is the name of a check or a step, or "upgrade".
	Owner string `json:"owner"`
	Kind  Kind   `json:"kind"`
	// Cause is the owner's reason code, or its state if it has none.
	Cause   string   `json:"cause"`
	Devices []string `json:"devices,omitempty"`

	aboutGPUs bool
}

// The holds that come from no step's or check's result.
var (
	MIGHold     = Hold{Owner: "mig", Kind: MIGChange, Cause: "a MIG change", aboutGPUs: true}
	UpgradeHold = Hold{Owner: "upgrade", Kind: Upgrade, Cause: "under way"}
)

// Holds is every reason.
type Holds []Hold

// HoldsOf returns the holds of the checks and then those of the steps.
func HoldsOf(steps, checks []result.Result) Holds {
	var holds Holds
	add := func(res result.Result, kind Kind, aboutGPUs bool) {
		cause := cmp.Or(res.Reason, string(res.State))
		holds = append(holds, Hold{Owner: res.Name, Kind: kind, Cause: cause, Devices: res.Devices, aboutGPUs: aboutGPUs})
	}
	for _, check := range checks {
		switch {
		case check.About() == "cluster" || !check.Holds():
		case check.State.Bad():
			add(check, CheckFailed, check.About() == "gpu")
		default:
			add(check, NoVerdict, check.About() == "gpu")
		}
	}
	for _, step := range steps {
		preparesGPUs := step.Name == "mig" || step.Name == "cdi"
		switch {
		case step.HoldsNothing:
		case step.Is(result.ReasonWorkloadRunning):
			add(step, StepDeferred, preparesGPUs)
		case !step.State.Passes(), preparesGPUs && hasWorkLeft(step, checks):
			add(step, StepUnfinished, preparesGPUs)
		}
	}
	return holds
}

// hasWorkLeft is for the mig and cdi steps, which pass while they cannot work so that the join goes ahead.
// When the GPUs come, their checks pass a moment before these steps have run.
func hasWorkLeft(step result.Result, checks []result.Result) bool {
	switch step.Reason {
	case "ChangeFailed", "NoEffect":
		return true
	case "DriverNotLoaded", "GPUsUnwell", "Paused", "CannotPlan":
		return gpusAnswer(checks)
	}
	return false
}

// gpusAnswer is false while a check tells of the GPUs' trouble, or is set not to. Then that check decides.
func gpusAnswer(checks []result.Result) bool {
	driverAnswers := false
	for _, check := range checks {
		if !slices.Contains([]string{"gpu.count", "gpu.driver", "gpu.recovery"}, check.Name) {
			continue
		}
		if check.Holds() || check.State == result.Warning || check.Is(result.ReasonCheckOff) {
			return false
		}
		driverAnswers = driverAnswers || check.Name == "gpu.driver" && check.State == result.OK
	}
	return driverAnswers
}

// NotPassing names the checks that have not shown their devices to be well. Some of them hold nothing,
// such as one that another check's trouble leaves blind.
func NotPassing(checks []result.Result) []string {
	var names []string
	for _, check := range checks {
		if !check.State.Passes() && !check.ShapeUnknown() {
			names = append(names, check.Name)
		}
	}
	return names
}

// Of returns the holds of the given kinds.
func (holds Holds) Of(kinds ...Kind) Holds {
	return holds.where(func(h Hold) bool { return slices.Contains(kinds, h.Kind) })
}

// InService leaves out what holds only a node that is still joining.
func (holds Holds) InService() Holds {
	return holds.where(func(h Hold) bool { return h.Kind != StepDeferred })
}

func (holds Holds) where(wanted func(Hold) bool) Holds {
	var found Holds
	for _, h := range holds {
		if wanted(h) {
			found = append(found, h)
		}
	}
	return found
}

func (h Hold) String() string { return h.Owner + " (" + h.Cause + ")" }

// String names the first few.
func (holds Holds) String() string { return host.Some(holds) }

// faults names each failure by device, as CHECK@DEVICE, so that overruling one GPU's says nothing of another's.
func (holds Holds) faults() []string {
	var names []string
	for _, h := range holds.Of(CheckFailed) {
		if len(h.Devices) == 0 {
			names = append(names, h.Owner)
		}
		for _, device := range h.Devices {
			names = append(names, h.Owner+"@"+strings.ReplaceAll(device, ",", "_"))
		}
	}
	return names
}

// checkOf returns the check in a fault's name.
func checkOf(fault string) string {
	check, _, _ := strings.Cut(fault, "@")
	return check
}
