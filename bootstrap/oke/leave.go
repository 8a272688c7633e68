package oke

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

var wasEnabledFile = state.Of[state.Marker](state.OKEWasEnabled)

const (
	// PodSlice holds every container that kubelet starts. Stopping kubelet or CRI-O does not stop them.
	PodSlice = "kubepods.slice"
	// monitorWait is how long a container's conmon may outlive it.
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
		plan.Add(result.Safe, "note that oke.service was enabled", step.Storing(wasEnabledFile, state.Marker{}))
	}
	plan.Disable(enabled...)
	for _, name := range live {
		plan.Unit(step.Stop, name)
	}
	if h.Exists(cluster.KubeletConfig) && h.Containers() > 0 { // otherwise they are Podman's
		plan.Add(result.Safe, "check that no container is left", waitForContainers)
	}
	for _, name := range append(l.Kubelet.Files(), hooksFile.Path, upgrade.RequestFile.Path) {
		if h.Exists(name) {
			plan.Add(result.Safe, "set "+name+" aside", func(_ context.Context, m *step.Machine) error {
				err := os.Rename(m.LinkPath(name), m.LinkPath(m.Unused(name+".left")))
				return errors.Join(err, m.SyncDirOf(name))
			})
		}
	}
	return plan, nil
}

// waitForContainers returns a finding as its error if containers outlive the stop of PodSlice.
func waitForContainers(ctx context.Context, m *step.Machine) error {
	noneLeft := func(context.Context) (bool, error) { return m.Containers() == 0, nil }
	if err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, monitorWait, true, noneLeft); err != nil {
		return result.Blocked.Because(ReasonContainersLeft,
			"%d containers still run outside %s, and may hold a GPU", m.Containers(), PodSlice).Err()
	}
	return nil
}

// planReenable enables oke.service if Leave disabled it, which `oke bootstrap` does not do.
// The hold keeps the unit from starting too soon.
func planReenable(h *host.Host, plan *step.Plan) {
	if h.Exists(wasEnabledFile.Path) {
		plan.Add(result.Safe, "enable oke.service again", func(ctx context.Context, m *step.Machine) error {
			if err := m.Enable(ctx, "oke.service"); err != nil {
				return err
			}
			return m.Remove(wasEnabledFile.Path)
		})
	}
}
