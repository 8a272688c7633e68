package storage

import (
	"errors"
	"slices"
	"strings"

	"okenode/bootstrap/slurm"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

// requireIdle refuses to wipe disks that anything uses, or whose data continues on a disk that has no consent.
func requireIdle(h *host.Host, found survey, toWipe []disk.Disk) error {
	// stack names the disks, and the partitions, arrays and volumes on them.
	var uses, stack []string
	for _, d := range toWipe {
		uses = append(uses, d.Uses...)
		for _, device := range d.Stack {
			stack = append(stack, device.Name)
		}
	}
	for _, d := range toWipe {
		for _, device := range d.Stack {
			if use := useBeyondStack(h, d, device, stack); use != "" {
				uses = append(uses, use)
			} else if len(uses) == 0 && isClaimed(h, device) { // a use that is already known would explain the claim
				uses = append(uses, device.Title()+" is mounted in a container, or held by a program")
			}
		}
	}
	for _, process := range processesWithOpen(h, devicePaths(stack)) {
		uses = append(uses, process.String()+" has "+process.Files[0]+" open")
	}
	for _, d := range found.disks {
		if !slices.Contains(stack, d.Name) {
			uses = append(uses, found.dataSharedWith(toWipe, d)...)
		}
	}
	if len(uses) == 0 {
		return nil
	}

	state := result.Blocked
	if slurm.Busy(h) { // the use may end with Slurm's jobs
		state = result.Waiting
	}
	return state.
		Because(ReasonDiskInUse, "the disks are not wiped while they are in use: %s", host.Some(sortedSet(uses))).
		On(serials(toWipe)...).
		Fix("Once no job needs it, unmount it; okenode goes on by itself. To keep the data, remove storage.wipe.").Err()
}

// useBeyondStack describes a device on d that also lies on another disk, or that a wipe cannot stop. It may return "".
func useBeyondStack(h *host.Host, d disk.Disk, device disk.Device, stack []string) string {
	below, _ := h.List("/sys/block/" + device.Name + "/slaves")
	for _, name := range below {
		if !slices.Contains(stack, name) {
			return device.Title() + " also lies on " + name
		}
	}
	if device.Kind == disk.Mapped {
		return device.Title() + " is mapped onto " + d.Name
	}
	return ""
}

// isClaimed reports whether a device at the top of a stack is held exclusively, as by a mount in another namespace.
func isClaimed(h *host.Host, device disk.Device) bool {
	isTop := !device.Covered && len(device.Holders) == 0
	return isTop && errors.Is(disk.ProveIdle(h, device.Name), disk.ErrClaimed)
}

// dataSharedWith describes the arrays and volume groups that the disks toWipe may share with one that is kept.
func (f survey) dataSharedWith(toWipe []disk.Disk, kept disk.Disk) []string {
	var shared []string
	wipedArrays := f.arrayUUIDs(toWipe...)
	if slices.ContainsFunc(f.arrayUUIDs(kept), func(id string) bool { return slices.Contains(wipedArrays, id) }) {
		shared = append(shared, "their array also includes "+kept.String())
	}
	// The members of a volume group are known only while it is active.
	hasActiveVolume := slices.ContainsFunc(kept.Stack, func(device disk.Device) bool { return device.Kind == disk.LVM })
	inUnknownGroup := f.hasLVM(kept) && !hasActiveVolume
	if inUnknownGroup && slices.ContainsFunc(toWipe, f.hasLVM) {
		shared = append(shared,
			"their volume group may also include "+kept.String()+", which `vgchange -ay` would show")
	}
	return shared
}

// arrayUUIDs returns those of every md array, ours or not, that the disks or their partitions are members of.
func (f survey) arrayUUIDs(disks ...disk.Disk) []string {
	var ids []string
	for _, d := range disks {
		for _, item := range f.contents(d) {
			if id, isMember := strings.CutPrefix(item, disk.RAIDMember+" "); isMember && id != "" {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

func (f survey) hasLVM(d disk.Disk) bool {
	return slices.ContainsFunc(f.contents(d), func(item string) bool {
		return strings.HasPrefix(item, disk.LVMMember+" ")
	})
}
