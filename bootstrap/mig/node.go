package mig

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/gpu/layout"
	"okenode/probes/result"
)

// The GPU Operator's labels.
const (
	ConfigLabel  = layout.ConfigLabel
	StateLabel   = layout.StateLabel
	ManagerLabel = deployPrefix + "mig-manager"
	deployPrefix = "nvidia.com/gpu.deploy."

	pending, success, failed = "pending", "success", "failed"
	pausedValue              = "paused-for-mig-change"
)

// operands are the Operator's pods that hold GPUs. Each leaves a Node whose label for it is not true.
var operands = []string{"device-plugin", "gpu-feature-discovery", "dcgm-exporter", "dcgm", "nvsm", "client"}

// Cluster is this machine's Node and its pods.
type Cluster interface {
	// Labels fails with cluster.ErrNotJoined on a machine that is no node.
	Labels(context.Context) (labels map[string]string, cordoned bool, err error)
	// Label removes one whose value is empty.
	Label(context.Context, map[string]string) error
	// Pods leaves out those that have ended.
	Pods(context.Context) ([]Pod, error)
	Delete(context.Context, Pod) error
	// Allocatable counts the GPUs and MIG devices that the scheduler sees.
	Allocatable(context.Context) (int, error)
}

// Pod is what a MIG change must know of one.
type Pod struct {
	Namespace, Name string
	// DaemonSet names its owner, if that is one.
	DaemonSet string
	Selector  map[string]string
	// HasGPU is set if it asks for one of NVIDIA's resources, or has a resource claim.
	HasGPU bool
}

func (p Pod) String() string { return p.Namespace + "/" + p.Name }

func (p Pod) operand() bool {
	return p.DaemonSet != "" && slices.ContainsFunc(operands, func(name string) bool { return p.Selector[deployPrefix+name] == "true" })
}

var enumerators = regexp.MustCompile(`nvidia.*device-plugin|gpu-feature-discovery|dcgm-exporter|nvidia-operator-validator`)

// enumerates reports whether the pod lists the GPUs when it starts, and comes back if it is deleted.
func (p Pod) enumerates() bool { return !p.HasGPU && enumerators.MatchString(p.DaemonSet) }

// relabel returns the operands' labels that have one value, with another.
func relabel(labels map[string]string, from, to string) map[string]string {
	changed := map[string]string{}
	for _, name := range operands {
		if labels[deployPrefix+name] == from {
			changed[deployPrefix+name] = to
		}
	}
	return changed
}

func managed(labels map[string]string) bool { return layout.ManagerIsOn(labels) }

// Follower is an Owner for callers that build it as a literal.
type Follower struct {
	Machine *step.Machine
	// Operator is set if gpu.mig.owner is.
	Operator bool

	owner *Owner
}

// See is Owner.Follow.
func (f *Follower) See(labels map[string]string) (bool, error) {
	if f.owner == nil {
		f.owner = NewOwner(f.Machine, f.Operator)
	}
	return f.owner.Follow(labels)
}

// Changing reports whether the labels show a change of okenode's that has not ended.
func (f *Follower) Changing(labels map[string]string) bool {
	return NeedsEmptyNode(f.Operator, labels, result.Result{}, false)
}

func short(labels map[string]string) string {
	return strings.ReplaceAll(strings.Join(slices.Sorted(maps.Keys(labels)), ", "), deployPrefix, "")
}
