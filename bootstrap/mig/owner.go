package mig

import (
	"errors"
	"maps"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/gpu"
	"okenode/probes/gpu/layout"
	"okenode/probes/host"
	"okenode/probes/state"
)

var requestFile = state.Of[request](state.MIGRequest)

// request is what the Node's labels last asked for. The gate needs it at boot, before the Node can be read.
type request struct {
	host.Versioned
	Config  string `json:"config,omitempty"`
	Manager string `json:"manager,omitempty"`
}

// operatorPause covers the timeouts of the GPU Operator's mig-manager, and a GPU reset.
const operatorPause = 20 * time.Minute

// Owner follows the Node's MIG labels for the daemon. It stores the requested layout for the next boot,
// and pauses the GPU checks while the GPU Operator changes the layout. One goroutine uses it.
type Owner struct {
	machine      *step.Machine
	operatorOwns bool

	lastLabels        map[string]string
	pausedForOperator bool
	// saveFailed makes the next call of Follow try the disk again.
	saveFailed bool
}

// NewOwner returns an Owner. operatorOwns is set if gpu.mig.owner is operator.
func NewOwner(m *step.Machine, operatorOwns bool) *Owner {
	return &Owner{machine: m, operatorOwns: operatorOwns}
}

// Follow takes the Node's labels, and reports whether one that the mig step reads has changed.
// A failure to write is returned once, with the change, and retried silently on later calls.
func (o *Owner) Follow(labels map[string]string) (changed bool, err error) {
	watched := watchedLabels(labels)
	changed = !maps.Equal(watched, o.lastLabels)
	if changed || o.saveFailed {
		err = errors.Join(o.updatePause(labels), o.saveRequest(labels))
	}
	o.lastLabels = watched
	o.saveFailed = err != nil
	if !changed {
		return false, nil
	}
	return true, err
}

// watchedLabels returns the labels that the mig step acts on.
func watchedLabels(labels map[string]string) map[string]string {
	watched := relabel(labels, pausedValue, pausedValue)
	for _, key := range []string{layout.ConfigLabel, layout.StateLabel, layout.ManagerLabel} {
		watched[key] = labels[key]
	}
	return watched
}

// updatePause starts or ends the pause for the Operator's change. It never extends one, so that a change
// that hangs cannot keep the checks off for good.
func (o *Owner) updatePause(labels map[string]string) error {
	progress := labels[layout.StateLabel]
	inProgress := progress == layout.StatePending || progress == layout.StateRebooting
	operatorIsChanging := inProgress && !okenodeOwns(o.operatorOwns, labels)
	if operatorIsChanging == o.pausedForOperator {
		return nil
	}
	var length time.Duration // a pause of no length ends the last one
	if operatorIsChanging {
		length = operatorPause
	}
	if err := pauseChecks(o.machine, length, "the GPU Operator's MIG change"); err != nil {
		return err
	}
	o.pausedForOperator = operatorIsChanging
	return nil
}

func (o *Owner) saveRequest(labels map[string]string) error {
	current := request{Config: labels[layout.ConfigLabel], Manager: labels[layout.ManagerLabel]}
	stored, err := requestFile.Load(o.machine.Host)
	same := stored.Config == current.Config && stored.Manager == current.Manager
	if err == nil && same {
		return nil
	}
	return requestFile.Save(o.machine, current)
}

// pauseChecks is the only writer of the pause that the GPU checks observe during a MIG change.
func pauseChecks(m *step.Machine, length time.Duration, by string) error {
	return gpu.ChangePauseFile.Save(m, gpu.NewPause(m.Host, length, by))
}

func okenodeOwns(operatorOwns bool, labels map[string]string) bool {
	return !operatorOwns && !layout.ManagerIsOn(labels)
}
