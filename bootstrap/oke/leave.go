package oke

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

var wasEnabledFile = state.Of[state.Marker](state.OKEWasEnabled)

const (
	// PodSlice holds every container that kubelet starts. Neither its stop nor CRI-O's ends them.
	PodSlice = "kubepods.slice"
	// monitorWait is how long a container's monitor may outlive it.
	monitorWait = 15 * time.Second
)

// Leave stops the node's services for good, and sets its credential aside so that a later join starts afresh.
type Leave struct{ Kubelet cluster.Kubelet }

// Plan leaves Oracle's packages installed.
func (l Leave) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	plan := step.Plan{Finding: result.OK.Say("kubelet and CRI-O are stopped and disabled")}
	var enabled, live []string
	for _, name := range []string{imageUnit, "kubelet.service", PodSlice, "crio.service", "oke.service"} {
		u, err := h.Unit(ctx, name)
		if err != nil {
			return plan, err
		}
		if u.Enabled {
			enabled = append(enabled, name)
		}
		if u.Live() {
			live = append(live, name)
		}
	}
	if slices.Contains(enabled, "oke.service") && !h.Exists(wasEnabledFile.Path) {
		plan.Add(result.Safe, "note that oke.service was enabled", step.Storing(wasEnabledFile, host.V1))
	}
	plan.Disable(enabled...)
	for _, name := range live {
		plan.Unit(step.Stop, name)
	}
	if h.Exists(cluster.KubeletConfig) && h.Containers() > 0 { // otherwise they are Podman's
		plan.Add(result.Safe, "see that no container is left", noContainerLeft)
	}
	for _, name := range append(l.Kubelet.Files(), hooksFile.Path, upgrade.RequestFile.Path) {
		if h.Exists(name) {
			plan.Add(result.Safe, "set "+name+" aside", func(_ context.Context, m *step.Machine) error {
				return errors.Join(os.Rename(m.LinkPath(name), m.LinkPath(m.Unused(name+".left"))), m.SyncDirOf(name))
			})
		}
	}
	return plan, nil
}

func noContainerLeft(ctx context.Context, m *step.Machine) error {
	ctx, cancel := context.WithTimeout(ctx, monitorWait)
	defer cancel()
	for m.Containers() > 0 {
		if !host.Sleep(ctx, 200*time.Millisecond) {
			return result.Blocked.Because(ReasonContainersLeft, "%d containers still run outside %s, and may hold a GPU", m.Containers(), PodSlice).
				Fix("Find them with `pgrep -a conmon` and stop them, or reboot; then run `okenode leave` again.").Err()
		}
	}
	return nil
}

// planReturn undoes what of Leave `oke bootstrap` does not. The hold keeps the unit from starting too soon.
func planReturn(h *host.Host, plan *step.Plan) {
	if h.Exists(wasEnabledFile.Path) {
		plan.Add(result.Safe, "enable oke.service again", func(ctx context.Context, m *step.Machine) error {
			if err := m.Enable(ctx, "oke.service"); err != nil {
				return err
			}
			return m.Remove(wasEnabledFile.Path)
		})
	}
}
