package storage

import (
	"context"
	"fmt"
	"slices"
	"time"

	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

var servicesDueFile = state.Of[state.Marker](state.ServicesDue)

const (
	copyTimeout = 2 * time.Hour
)

func (s Step) planMounts(ctx context.Context, h *host.Host, plan *step.Plan, a *array, stored disk.Record) error {
	unmounted, err := s.unmounted(h, a)
	if err != nil {
		return err
	}
	arrayUp := !slices.Contains(unmounted, a.point)
	var id *identity
	if arrayUp {
		found, err := s.identify(h, a, stored)
		if id = &found; err != nil {
			return err
		}
	}
	rebind := arrayUp && id.stranger && !slices.Contains(unmounted, kubeletDir)
	binds := slices.DeleteFunc(a.binds(s.CrioRoot), func(b bind) bool {
		return !slices.Contains(unmounted, b.target) && (!rebind || b.target != kubeletDir)
	})

	if len(binds) > 0 {
		if err := labellers(h); err != nil {
			return err
		}
	}
	if arrayUp && a.record.Adopted && len(binds) > 0 { // before a unit names the home, and before Slurm is drained
		if err := a.checkHome(h); err != nil {
			return err
		}
	}

	changed, err := plan.Ensure(h, a.unitFiles(s.CrioRoot)...)
	if err != nil {
		return err
	}
	plan.Link(h, step.UnitDir+"/local-fs.target.wants/"+mountUnit(a.point), step.UnitDir+"/"+mountUnit(a.point), "mount the array at boot")
	stale, starting, err := unitStates(ctx, h, unmounted, changed)
	if err != nil {
		return err
	}
	if len(starting) > 0 && len(plan.Changes) == 0 && late(h) == result.Waiting {
		plan.Finding = result.Waiting.Because(ReasonArrayStarting, "systemd is mounting the array")
		return nil
	}
	if len(starting) > 0 { // systemd is waiting for a filesystem that is gone, or would mount before the copy
		plan.Add(result.Safe, "end systemd's wait for the mounts", func(ctx context.Context, m *step.Machine) error {
			return m.Control(ctx, step.Stop, starting...)
		})
	}
	// On a node that runs on Oracle's units, ours take their place with the next boot.
	if stale && (len(binds) > 0 || !oke.TakenOver(s.Kubelet)) {
		plan.Reload()
	}
	if !arrayUp {
		plan.Add(result.Safe, "mount the array at "+a.point, a.mount)
	}
	if len(binds) > 0 {
		if err := s.planStops(ctx, h, plan); err != nil {
			return err
		}
		if a.record.Adopted {
			plan.Add(result.Safe, "keep "+a.home+" out of users' reach", a.protect)
		}
	}
	if rebind {
		plan.Unit(step.Stop, mountUnit(kubeletDir))
	}
	s.planClaim(plan, a, stored, id)
	for _, b := range binds {
		plan.Add(result.Disruptive, fmt.Sprintf("put %s on the array, keeping what is in it", b.target), func(ctx context.Context, m *step.Machine) error {
			return b.bind(ctx, m, a.point)
		})
	}
	if len(binds) > 0 && h.Exists(cluster.KubeletConfig) || h.Exists(servicesDueFile.Path) {
		plan.Add(result.Safe, "start the node's services", s.resume)
	}
	return nil
}

func (a *array) mount(ctx context.Context, m *step.Machine) error {
	// udev passes over a device that is locked, so a crash during mkfs can leave it, and so systemd, without the UUID.
	if a.device != "" && !m.Exists("/dev/disk/by-uuid/"+a.filesystem) {
		if _, err := m.Run(ctx, "udevadm", "trigger", "--action=change", "/dev/"+a.device); err != nil {
			return err
		}
	}
	return m.Control(ctx, step.Start, mountUnit(a.point))
}

// noContainers is asked again by the changes: kubelet may start one while the array is being made.
func noContainers(h *host.Host) error {
	if n := h.Containers(); n > 0 {
		return result.Waiting.Because(result.ReasonWorkloadRunning, "%d containers run from the directories that are to move to the array", n).
			Fix("Drain the node, stop kubelet and remove its containers (`crictl rmp -af`); or set steps.storage to off.").Err()
	}
	return nil
}

// unmounted returns the directories that are not on the array yet. One that is something
// else's mount, or a link, is not ours to cover.
func (s Step) unmounted(h *host.Host, a *array) ([]string, error) {
	mounts, err := h.Mounts()
	if err != nil {
		return nil, err
	}
	dirs := a.dirs(s.CrioRoot)
	for _, target := range dirs[1:] {
		if host.Under(a.point, target) {
			return nil, result.Blocked.Because(ReasonMountPointTaken, "%s lies inside %s, which is to move to the array", a.point, target).
				Fix("Set storage.mountPoint to a directory outside it.").Err()
		}
	}
	var unmounted []string
	for _, dir := range dirs {
		m, mounted := mounts.At(dir)
		switch {
		case h.Link(dir) != "":
			return nil, result.Blocked.Because(ReasonMountPointTaken, "%s is a link to %s", dir, h.Link(dir)).
				Fix("Make it a directory, or set steps.storage to off.").Err()
		case !mounted:
			unmounted = append(unmounted, dir)
		case a.device == "" || m.Device != a.number:
			return nil, result.Blocked.Because(ReasonMountPointTaken, "%s is already mounted from %s", dir, m.Source).
				Fix("Unmount it and take it out of /etc/fstab, or set steps.storage to off.").Err()
		}
	}
	return unmounted, nil
}

// unitStates tells whether systemd holds an outdated unit, and which mounts it is starting. A unit
// that is new to it needs no reload.
func unitStates(ctx context.Context, h *host.Host, unmounted []string, changed bool) (stale bool, starting []string, err error) {
	for _, dir := range unmounted {
		u, err := h.Unit(ctx, mountUnit(dir))
		if err != nil {
			return false, nil, err
		}
		stale = stale || u.Loaded && (changed || u.NeedsReload)
		if u.Live() {
			starting = append(starting, mountUnit(dir))
		}
	}
	for _, service := range oke.Units {
		u, err := h.Unit(ctx, service)
		if err != nil {
			return false, nil, err
		}
		stale = stale || u.Loaded && (changed || !slices.Contains(u.DropIns, requirePath(service)))
	}
	return stale, starting, nil
}

// planStops stops the services whose directories are to move.
func (s Step) planStops(ctx context.Context, h *host.Host, plan *step.Plan) error {
	if err := noContainers(h); err != nil && !oke.TakenOver(s.Kubelet) {
		plan.Finding = result.Of(err, result.Unknown, result.ReasonCannotPlan)
	}
	for _, service := range slices.Backward(oke.Units) {
		if u, err := h.Unit(ctx, service); err != nil {
			return err
		} else if u.Live() {
			plan.Add(result.Disruptive, "stop "+service, func(ctx context.Context, m *step.Machine) error {
				if err := noContainers(m.Host); err != nil {
					return err
				}
				return m.Control(ctx, step.Stop, service)
			})
		}
	}
	return nil
}

// resume starts the services that gave up on the array or were stopped for it. If the credential
// went with the array, that is left to the join.
func (s Step) resume(ctx context.Context, m *step.Machine) error {
	joined, err := s.Kubelet.Joined()
	if err != nil {
		return err
	}
	for _, service := range oke.Units {
		u, err := m.Unit(ctx, service)
		if err == nil && joined && u.Enabled {
			err = m.Control(ctx, step.Enqueue, service)
		}
		if err != nil {
			return err
		}
	}
	return m.Remove(servicesDueFile.Path)
}
