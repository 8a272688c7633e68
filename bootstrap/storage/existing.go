package storage

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

// planExisting adopts our array as it is. It returns nil if the array cannot be mounted yet.
func (s Step) planExisting(ctx context.Context, h *host.Host, plan *step.Plan, found survey, members []disk.Disk) (*array, error) {
	a := &array{record: disk.Record{Versioned: host.V1, UUID: found.arrayUUID(members[0]), Serials: serials(members)}}
	var gone []string
	if found.record.UUID == a.record.UUID {
		a.record.Replaces = found.record.Replaces
		gone = missing(found.record.Serials, members)
	}
	var holders []string
	for _, d := range members {
		holders = append(holders, d.Holders...)
	}
	slices.Sort(holders)
	holders = slices.Compact(holders)
	md := ""
	if len(holders) == 1 {
		md = "/sys/block/" + holders[0] + "/md/"
	}
	if state := h.Text(md + "array_state"); md == "" || slices.Contains([]string{"", "inactive", "clear"}, state) {
		return nil, s.planStopped(ctx, h, plan, found, members, holders, gone)
	}
	a.device = holders[0]

	level := h.Text(md + "level")
	size, _ := strconv.Atoi(h.Text(md + "raid_disks"))
	plan.Finding = result.OK.Say("%s", s.describe(level, members))
	switch short := len(members) < size || h.Text(md+"degraded") > "0"; {
	case h.Text(md+"array_state") == "broken" || short && level == "raid0":
		plan.Finding = incomplete(result.Blocked, "ArrayBroken", len(members), size, gone)
		return nil, nil
	case short:
		plan.Finding = incomplete(result.Warning, "ArrayDegraded", len(members), size, gone)
		a.record.Serials = slices.Sorted(slices.Values(append(a.record.Serials, gone...)))
	case level != s.Settings.Level:
		plan.Finding = result.Warning.Because("LevelDiffers", "storage.level is %s, and the array is kept as it is: %s", s.Settings.Level, plan.Message)
	}

	c, err := probeArray(ctx, h, a.device)
	unfinished := found.record.Unfinished && found.record.UUID == a.record.UUID
	switch {
	case err != nil:
		return nil, err
	case c.formattable(found.record, a.record.UUID):
		planFormat(plan, a.record)
		a.filesystem = filesystemUUID(a.record.UUID)
	case unfinished && slices.ContainsFunc(c.signatures, func(sig disk.Signature) bool { return sig.UUID != filesystemUUID(a.record.UUID) }):
		// Wiping a member erases only its md superblock, so a new array can show an old filesystem
		// whose blocks are no longer where it left them.
		plan.Finding = result.Blocked.Because("FilesystemUnknown", "the new array /dev/%s shows %s %q, left from an earlier array", a.device, c.signatures[0].Type, c.signatures[0].Label).
			On(serials(members)...).Fix("If its data is not needed, `wipefs --all /dev/%s`, and okenode formats the array.", a.device)
		return nil, nil
	case len(c.signatures) == 1 && c.signatures[0].Type == "xfs" && c.signatures[0].Label == label && !c.halfMade:
		a.filesystem = c.signatures[0].UUID
		if found.record.Unfinished { // Nothing is mounted while formatting is still permitted.
			plan.Add(result.Safe, "record that the array is formatted", func(_ context.Context, m *step.Machine) error {
				return step.Store(m, disk.RecordPath, a.record)
			})
		}
	case h.Captured && len(c.signatures) == 0:
		return nil, fmt.Errorf("the captured tree does not tell what /dev/%s holds", a.device)
	default:
		holds := "no filesystem that can be recognised"
		if len(c.signatures) > 0 && !c.halfMade {
			holds = fmt.Sprintf("%s %q, not okenode's filesystem", c.signatures[0].Type, c.signatures[0].Label)
		}
		plan.Finding = result.Blocked.Because("FilesystemUnknown", "the array /dev/%s holds %s", a.device, holds).On(serials(members)...).
			Fix("It may be damaged data: try `xfs_repair -n /dev/%s`. If none is needed, `mkfs.xfs -f -L %s /dev/%[1]s`.", a.device, label)
		return nil, nil
	}
	return a, nil
}

func incomplete(state result.State, reason string, have, size int, gone []string) result.Finding {
	finding := state.Because(reason, "the array has %d of its %d disks", have, size)
	if len(gone) > 0 {
		finding.Message += "; missing: " + strings.Join(gone, ", ")
	} else if have >= size {
		finding.Message = "a disk of the array has failed; see `mdadm --detail` and the kernel log"
	}
	return finding.On(gone...).Needs(result.Service).
		Fix("Have the disk serviced; okenode builds no smaller array. If the disk's data is gone for good and the array cannot run, " +
			"`mdadm --stop` it and `wipefs --all` its other disks, and okenode builds a new one.")
}

// planStopped is for members whose array does not run.
func (s Step) planStopped(ctx context.Context, h *host.Host, plan *step.Plan, found survey, members []disk.Disk, holders, gone []string) error {
	arrayUUID := found.arrayUUID(members[0])
	out, err := h.Run(ctx, "mdadm", "--examine", "--export", members[0].Path())
	if err != nil {
		return err
	}
	size, err := strconv.Atoi(host.Pairs(out)["MD_DEVICES"])
	if err != nil {
		return fmt.Errorf("mdadm does not say how many disks the array on %s has", members[0])
	}
	stop := func(ctx context.Context, m *step.Machine) error {
		for _, holder := range holders {
			if _, err := m.Run(ctx, "mdadm", "--stop", "/dev/"+holder); err != nil {
				return err
			}
		}
		return nil
	}
	mount, err := h.Unit(ctx, mountUnit(s.Settings.MountPoint))
	switch {
	case err != nil:
		return err
	case len(members) < size && found.record.Unfinished && found.record.UUID == arrayUUID && len(missing(found.record.Serials, found.disks)) == 0:
		plan.Add(result.Destructive, "clear the array whose creation was interrupted, and which was never formatted", func(ctx context.Context, m *step.Machine) error {
			if err := stop(ctx, m); err != nil {
				return err
			}
			_, err := m.Run(ctx, append([]string{"mdadm", "--zero-superblock"}, nodes(members)...)...)
			return err
		})
	case len(members) < size:
		plan.Finding = incomplete(late(h), "ArrayIncomplete", len(members), size, gone)
	case mount.Queued && late(h) == result.Waiting:
		plan.Finding = result.Waiting.Because("ArrayStarting", "the array is being assembled")
	default:
		plan.Add(result.Safe, "assemble the array", func(ctx context.Context, m *step.Machine) error {
			if err := stop(ctx, m); err != nil {
				return err
			}
			_, err := m.Run(ctx, append([]string{"mdadm", "--assemble", newDevice, "--uuid=" + mdUUID(arrayUUID)}, nodes(members)...)...)
			return err
		})
	}
	return nil
}

// content is what a running array holds.
type content struct {
	signatures []disk.Signature
	// halfMade is set where mkfs.xfs was interrupted.
	halfMade bool
	// idle is set if the device is readable and nothing claims it.
	idle bool
}

// xfsInProgress is the offset in the superblock of the flag that mkfs.xfs clears last.
const xfsInProgress = 126

func probeArray(ctx context.Context, h *host.Host, device string) (content, error) {
	signatures, err := disk.Signatures(ctx, h, device)
	c := content{signatures: signatures[device]}
	if err != nil || h.Captured {
		return c, err
	}
	f, err := os.Open(h.Path("/dev/" + device))
	if err != nil {
		return c, err
	}
	defer f.Close()
	superblock := make([]byte, xfsInProgress+1)
	if _, err := f.ReadAt(superblock, 0); err != nil {
		return c, fmt.Errorf("cannot read the array: %w", err)
	}
	c.halfMade = string(superblock[:4]) == "XFSB" && superblock[xfsInProgress] != 0
	if c.halfMade || len(c.signatures) == 0 {
		c.idle = disk.ProveIdle(h, device) == nil
	}
	return c, nil
}

// formattable needs our own record that the array was made from blank disks and never finished.
// A missing signature alone may be a damaged superblock in front of someone's data.
func (c content) formattable(record disk.Record, arrayUUID string) bool {
	return record.Unfinished && record.UUID == arrayUUID && c.idle
}
