package mig

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"okenode/probes/gpu/layout"
)

// pausedValue replaces "true" in an operand's label during a change, as it does under the Operator's mig-manager.
const pausedValue = "paused-for-mig-change"

// operands are the Operator's pods that hold GPUs. Each leaves a Node whose label for it is not true.
var operands = []string{"device-plugin", "gpu-feature-discovery", "dcgm-exporter", "dcgm", "nvsm", "client"}

// Cluster is this machine's Node and its pods.
type Cluster interface {
	// Labels fails with cluster.ErrNotJoined on a machine that is no node.
	Labels(context.Context) (labels map[string]string, cordoned bool, err error)
	// Label sets labels, and removes those whose value is empty.
	Label(context.Context, map[string]string) error
	// Pods leaves out those that have ended.
	Pods(context.Context) ([]Pod, error)
	Delete(context.Context, Pod) error
	// Allocatable counts the GPUs and MIG devices that the scheduler sees.
	Allocatable(context.Context) (int, error)
}

// Pod is what a MIG change must know of a pod.
type Pod struct {
	Namespace, Name string
	// DaemonSet names its owner, if that is one.
	DaemonSet string
	Selector  map[string]string
	// HasGPU is set if it asks for one of NVIDIA's resources, or has a resource claim.
	HasGPU bool
}

func (p Pod) String() string { return p.Namespace + "/" + p.Name }

func (p Pod) isOperand() bool {
	selects := func(name string) bool { return p.Selector[layout.DeployPrefix+name] == "true" }
	return p.DaemonSet != "" && slices.ContainsFunc(operands, selects)
}

var enumerators = regexp.MustCompile(
	`nvidia.*device-plugin|gpu-feature-discovery|dcgm-exporter|nvidia-operator-validator`)

// enumerates reports whether the pod lists the GPUs when it starts, and comes back if it is deleted.
func (p Pod) enumerates() bool { return !p.HasGPU && enumerators.MatchString(p.DaemonSet) }

// relabel returns the operands' labels whose value is from, set to the value to.
func relabel(labels map[string]string, from, to string) map[string]string {
	changed := map[string]string{}
	for _, name := range operands {
		if labels[layout.DeployPrefix+name] == from {
			changed[layout.DeployPrefix+name] = to
		}
	}
	return changed
}

// operandNames lists the operands that the labels are for.
func operandNames(labels map[string]string) string {
	return strings.ReplaceAll(strings.Join(slices.Sorted(maps.Keys(labels)), ", "), layout.DeployPrefix, "")
}
