package storage

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

func mdAttribute(h *host.Host, device, name string) string {
	return h.Text("/sys/block/" + device + "/md/" + name)
}

// isStarted is false for an array that is only partly assembled, and for a device that is no array.
func isStarted(h *host.Host, device string) bool {
	return !slices.Contains([]string{"", "inactive", "clear"}, mdAttribute(h, device, "array_state"))
}

// arrayFault reports whether a running array lacks a disk. present is the number of members that were found.
func arrayFault(h *host.Host, device string, present int, gone []string) (fault result.Finding, faulty bool) {
	size, _ := strconv.Atoi(mdAttribute(h, device, "raid_disks"))
	lacksDisk := present < size || mdAttribute(h, device, "degraded") > "0"
	if mdAttribute(h, device, "array_state") == "broken" {
		return arrayLacksDisks(result.Blocked, disk.ReasonArrayBroken, present, size, gone), true
	}
	if !lacksDisk {
		return result.Finding{}, false
	}
	if mdAttribute(h, device, "level") == "raid0" {
		return arrayLacksDisks(result.Blocked, disk.ReasonArrayBroken, present, size, gone), true
	}
	return arrayLacksDisks(result.Warning, disk.ReasonArrayDegraded, present, size, gone), true
}

func arrayLacksDisks(state result.State, reason result.Reason, present, size int, gone []string) result.Finding {
	finding := state.Because(reason, "the array has %d of its %d disks", present, size)
	if len(gone) > 0 {
		finding.Message += "; missing: " + strings.Join(gone, ", ")
	} else if present >= size {
		finding.Message = "a disk of the array has failed; see `mdadm --detail` and the kernel log"
	}
	return finding.On(gone...).Needs(result.Service).Fix("Have the disk serviced; okenode builds no smaller array.")
}

// recordedDisksGone is the finding for an adopted volume of which some disks are not on the machine.
func recordedDisksGone(h *host.Host, record disk.Record, gone []string) result.Finding {
	size := len(record.Serials)
	return arrayLacksDisks(missingDiskState(h), disk.ReasonArrayIncomplete, size-len(gone), size, gone)
}

// holdersOf returns the devices that lie directly on the named disks or partitions.
func holdersOf(disks []disk.Disk, names []string) []string {
	var holders []string
	for _, d := range disks {
		for _, device := range d.Stack {
			if slices.Contains(names, device.Name) {
				holders = append(holders, device.Holders...)
			}
		}
	}
	return sortedSet(holders)
}

// stoppedArray is an md array that is not running.
type stoppedArray struct {
	uuid string
	// device is the path that it is to run as, and point where it is to be mounted.
	device, point string
	disks         []disk.Disk
	// members are the names of its disks or partitions that were found.
	members []string
	// gone are the serials of those that were not.
	gone []string
}

// planStopped assembles the array if all of its members are there.
func planStopped(ctx context.Context, h *host.Host, plan *step.Plan, found survey, a stoppedArray) error {
	size, err := a.size(ctx, h)
	if err != nil {
		return err
	}
	mount, err := h.Unit(ctx, mountUnit(a.point))
	if err != nil {
		return err
	}
	lacksMembers := len(a.members) < size
	// All the disks are there, and mdadm had not yet written a superblock to some.
	createWasInterrupted := isUnfinished(found.record, a.uuid) &&
		len(missingSerials(found.record.Serials, found.disks)) == 0

	switch {
	case lacksMembers && createWasInterrupted:
		plan.Add(result.Destructive, "clear the array whose creation was interrupted, and which was never formatted",
			a.zeroSuperblocks)
	case lacksMembers:
		plan.Finding = arrayLacksDisks(missingDiskState(h), disk.ReasonArrayIncomplete, len(a.members), size, a.gone)
		plan.Remedy += " If its data is gone for good, as a flag of `okenode join`, " + found.wipeHint(a.disks) +
			", and okenode builds a new array."
	case mount.Queued && justBooted(h):
		plan.Finding = result.Waiting.Because(ReasonArrayStarting, "the array is being assembled")
	default:
		plan.Add(result.Safe, "assemble the array", a.assemble)
	}
	return nil
}

// size returns the number of members that the superblock calls for.
func (a stoppedArray) size(ctx context.Context, h *host.Host) (int, error) {
	member := "/dev/" + a.members[0]
	out, err := h.Run(ctx, "mdadm", "--examine", "--export", member)
	if err != nil {
		return 0, err
	}
	size, err := strconv.Atoi(host.Pairs(out)["MD_DEVICES"])
	if err != nil {
		return 0, fmt.Errorf("mdadm does not say how many disks the array on %s has", member)
	}
	return size, nil
}

func (a stoppedArray) assemble(ctx context.Context, m *step.Machine) error {
	if err := a.releaseMembers(ctx, m); err != nil {
		return err
	}
	argv := []string{"mdadm", "--assemble", a.device, "--uuid=" + mdUUID(a.uuid)}
	return runJob(ctx, m, append(argv, devicePaths(a.members)...)...)
}

func (a stoppedArray) zeroSuperblocks(ctx context.Context, m *step.Machine) error {
	if err := a.releaseMembers(ctx, m); err != nil {
		return err
	}
	return runJob(ctx, m, append([]string{"mdadm", "--zero-superblock"}, devicePaths(a.members)...)...)
}

// releaseMembers stops the partly assembled arrays that hold the members.
func (a stoppedArray) releaseMembers(ctx context.Context, m *step.Machine) error {
	for _, holder := range holdersOf(a.disks, a.members) {
		if err := runJob(ctx, m, "mdadm", "--stop", "/dev/"+holder); err != nil {
			return err
		}
	}
	return nil
}
