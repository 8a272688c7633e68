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

// judgeArray tells of a running array that lacks a disk.
func judgeArray(h *host.Host, device string, have int, gone []string) (finding result.Finding, troubled bool) {
	md := "/sys/block/" + device + "/md/"
	size, _ := strconv.Atoi(h.Text(md + "raid_disks"))
	short := have < size || h.Text(md+"degraded") > "0"
	if h.Text(md+"array_state") == "broken" || short && h.Text(md+"level") == "raid0" {
		return incomplete(result.Blocked, disk.ReasonArrayBroken, have, size, gone), true
	}
	return incomplete(result.Warning, disk.ReasonArrayDegraded, have, size, gone), short
}

// holdersOf returns what lies directly on the named disks or partitions.
func holdersOf(disks []disk.Disk, names []string) (holders []string) {
	for _, d := range disks {
		for _, device := range d.Stack {
			if slices.Contains(names, device.Name) {
				holders = append(holders, device.Holders...)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(holders)))
}

func incomplete(state result.State, reason result.Reason, have, size int, gone []string) result.Finding {
	finding := state.Because(reason, "the array has %d of its %d disks", have, size)
	if len(gone) > 0 {
		finding.Message += "; missing: " + strings.Join(gone, ", ")
	} else if have >= size {
		finding.Message = "a disk of the array has failed; see `mdadm --detail` and the kernel log"
	}
	return finding.On(gone...).Needs(result.Service).
		Fix("Have the disk serviced; okenode builds no smaller array.")
}

// stopped is an array that does not run.
type stopped struct {
	// name is the device that it is to run as, and point where it belongs.
	uuid, name, point string
	disks             []disk.Disk
	// members are the disks or partitions by name, and gone the serials that are missed.
	members, gone []string
}

func planStopped(ctx context.Context, h *host.Host, plan *step.Plan, found survey, a stopped) error {
	members := devicePaths(a.members)
	out, err := h.Run(ctx, "mdadm", "--examine", "--export", members[0])
	if err != nil {
		return err
	}
	size, err := strconv.Atoi(host.Pairs(out)["MD_DEVICES"])
	if err != nil {
		return fmt.Errorf("mdadm does not say how many disks the array on %s has", members[0])
	}
	stop := func(ctx context.Context, m *step.Machine) error {
		for _, holder := range holdersOf(a.disks, a.members) {
			if err := runJob(ctx, m, "mdadm", "--stop", "/dev/"+holder); err != nil {
				return err
			}
		}
		return nil
	}
	mount, err := h.Unit(ctx, mountUnit(a.point))
	switch {
	case err != nil:
		return err
	case len(members) < size && found.record.Unfinished && found.record.UUID == a.uuid && len(missing(found.record.Serials, found.disks)) == 0:
		plan.Add(result.Destructive, "clear the array whose creation was interrupted, and which was never formatted", func(ctx context.Context, m *step.Machine) error {
			if err := stop(ctx, m); err != nil {
				return err
			}
			return runJob(ctx, m, append([]string{"mdadm", "--zero-superblock"}, members...)...)
		})
	case len(members) < size:
		plan.Finding = incomplete(late(h), disk.ReasonArrayIncomplete, len(members), size, a.gone)
		plan.Remedy += " If its data is gone for good, as a flag of `okenode join`, " + found.wipeHint(a.disks) + ", and okenode builds a new array."
	case mount.Queued && late(h) == result.Waiting:
		plan.Finding = result.Waiting.Because(ReasonArrayStarting, "the array is being assembled")
	default:
		plan.Add(result.Safe, "assemble the array", func(ctx context.Context, m *step.Machine) error {
			if err := stop(ctx, m); err != nil {
				return err
			}
			return runJob(ctx, m, append([]string{"mdadm", "--assemble", a.name, "--uuid=" + mdUUID(a.uuid)}, members...)...)
		})
	}
	return nil
}
