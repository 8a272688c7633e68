package mig

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/gpu"
	"okenode/probes/gpu/layout"
	"okenode/probes/host"
	"okenode/probes/state"
)

var requestFile = state.Of[wish](state.MIGRequest)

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

type wish struct {
	host.Versioned
	Config  string `json:"config,omitempty"`
	Manager string `json:"manager,omitempty"`
}

// managed reports whether the Operator's mig-manager is on. It is also while the Operator has paused it.
func managed(labels map[string]string) bool {
	return labels[ManagerLabel] != "" && labels[ManagerLabel] != "false"
}

// operatorPause is mig-manager's own waits, and a reset.
const operatorPause = 20 * time.Minute

// Follower keeps up with the Node's labels.
type Follower struct {
	Machine *step.Machine
	// Operator is set if gpu.mig.owner is.
	Operator bool

	last map[string]string
	// theirs is set while someone else's change is under way.
	theirs bool
	// unsaved has the next sight of the labels try the disk again.
	unsaved bool
}

// See reports whether the labels are news to the mig step. Only news comes with an error.
func (f *Follower) See(labels map[string]string) (news bool, err error) {
	now := relabel(labels, pausedValue, pausedValue)
	for _, key := range []string{ConfigLabel, StateLabel, ManagerLabel} {
		now[key] = labels[key]
	}
	if news = !maps.Equal(now, f.last); news || f.unsaved {
		err = f.save(labels)
	}
	if f.last, f.unsaved = now, err != nil; !news {
		return false, nil
	}
	return true, err
}

func (f *Follower) save(labels map[string]string) (err error) {
	m := f.Machine
	if theirs := (f.Operator || managed(labels)) && (labels[StateLabel] == pending || labels[StateLabel] == "rebooting"); theirs != f.theirs {
		pause := gpu.NewPause(m.Host, operatorPause, "the GPU Operator's MIG change")
		if !theirs {
			pause = gpu.NewPause(m.Host, 0, pause.By)
		}
		if err = gpu.ChangePauseFile.Save(m, pause); err == nil {
			f.theirs = theirs
		}
	}
	seen := wish{Versioned: host.V1, Config: labels[ConfigLabel], Manager: labels[ManagerLabel]}
	if stored, damage := requestFile.Load(m.Host); damage != nil || stored.Config != seen.Config || stored.Manager != seen.Manager {
		err = errors.Join(err, requestFile.Save(m, seen))
	}
	return err
}

// Changing reports whether the labels tell of a change of ours that has not ended.
func (f *Follower) Changing(labels map[string]string) bool {
	return labels[StateLabel] == pending && !f.Operator && !managed(labels)
}

func short(labels map[string]string) string {
	return strings.ReplaceAll(strings.Join(slices.Sorted(maps.Keys(labels)), ", "), deployPrefix, "")
}
