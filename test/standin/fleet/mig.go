package fleet

import (
	"context"

	"okenode/agent/kube"
	"okenode/probes/gpu/layout"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
	"okenode/test/standin/work"
)

// migRequest is the layout that the daemon has stored from the Node's label.
type migRequest struct {
	host.Versioned
	Config string `json:"config"`
}

// migOutcome is how the mig step ended for a layout. It outlasts the daemon and a reboot.
type migOutcome struct {
	config  string
	finding result.Finding
}

// FailMIG says whether later MIG changes fail. A layout is tried once for each change of the label.
func (m *Machine) FailMIG(fails bool) { m.failsMIG.Store(fails) }

// playMIGStep takes one Delay for a new layout.
func (m *Machine) playMIGStep(ctx context.Context, steps *work.Steps) {
	config := state.Of[migRequest](state.MIGRequest).LoadOrZero(m.kubelet.Host).Config
	last := m.mig.Load()
	if last != nil {
		steps.Set("mig", last.finding)
	}
	alreadyTried := last != nil && last.config == config
	if config == "" || alreadyTried {
		return
	}
	label := func(progress string) {
		insist(ctx, func() error {
			return kube.Node{Kubelet: m.kubelet}.Label(ctx, map[string]string{layout.StateLabel: progress})
		})
	}
	m.noteHarm(ctx, "was asked for "+config)
	steps.Set("mig", result.Running.Say("apply %s", config))
	label(layout.StatePending)
	if !host.Sleep(ctx, m.fleet.delay) {
		return
	}
	progress, finding := layout.StateSuccess, result.OK.Say("%s is in place", config)
	if m.failsMIG.Load() {
		progress = layout.StateFailed
		finding = result.Warning.Because(result.Reason{Code: "MIGChangeFailed"},
			"%s failed: the driver refuses; the GPUs are as they were", config)
	}
	label(progress)
	m.mig.Store(&migOutcome{config, finding})
	steps.Set("mig", finding)
}
