package storage

import (
	"context"
	"slices"

	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

// servicesDueFile makes sure that the services are started again, even if the daemon dies during the move.
var servicesDueFile = state.Of[state.Marker](state.ServicesDue)

// requireNoContainers is checked again by each change: kubelet may start one while the array is being made.
func requireNoContainers(h *host.Host) error {
	count := h.Containers()
	if count == 0 {
		return nil
	}
	return result.Waiting.
		Because(result.ReasonWorkloadRunning,
			"%d containers run from the directories that are to move to the array", count).
		Fix("Drain the node, stop kubelet and remove its containers (`crictl rmp -af`); " +
			"or set steps.storage to off.").Err()
}

// planStopServices stops the services whose directories are to move.
func (s Step) planStopServices(ctx context.Context, h *host.Host, plan *step.Plan) error {
	// On a node that someone else joined, the runner refuses the move with a warning instead.
	if err := requireNoContainers(h); err != nil && !oke.TakenOver(s.Kubelet) {
		plan.Finding = result.In(err)
	}
	for _, service := range slices.Backward(oke.Units) {
		u, err := h.Unit(ctx, service)
		if err != nil {
			return err
		}
		if !u.Live() {
			continue
		}
		plan.Add(result.Disruptive, "stop "+service, func(ctx context.Context, m *step.Machine) error {
			if err := requireNoContainers(m.Host); err != nil {
				return err
			}
			return m.Control(ctx, step.Stop, service)
		})
	}
	return nil
}

// startServices starts those that were stopped for the move, or failed for lack of the array.
// If kubelet's credential was lost with the array, the join step starts them.
func (s Step) startServices(ctx context.Context, m *step.Machine) error {
	joined, err := s.Kubelet.Joined()
	if err != nil {
		return err
	}
	for _, service := range oke.Units {
		u, err := m.Unit(ctx, service)
		if err != nil {
			return err
		}
		if !joined || !u.Enabled {
			continue
		}
		if err := m.Control(ctx, step.Enqueue, service); err != nil {
			return err
		}
	}
	return m.Remove(servicesDueFile.Path)
}
