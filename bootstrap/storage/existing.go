package storage

import (
	"context"
	"fmt"
	"os"
	"slices"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

// planExisting takes our array as it is. It returns nil if the array cannot be mounted yet.
func (s Step) planExisting(ctx context.Context, h *host.Host, plan *step.Plan, found survey, members []disk.Disk) (*array, error) {
	a := s.own()
	a.record = disk.Record{Versioned: host.V1, UUID: found.arrayUUID(members[0]), Serials: serials(members)}
	var gone, names []string
	if found.record.UUID == a.record.UUID {
		a.record.Replaces = found.record.Replaces
		gone = missing(found.record.Serials, members)
	}
	for _, d := range members {
		names = append(names, d.Name)
	}
	holders := holdersOf(members, names)
	if len(holders) != 1 || slices.Contains([]string{"", "inactive", "clear"}, h.Text("/sys/block/"+holders[0]+"/md/array_state")) {
		return nil, planStopped(ctx, h, plan, found, stopped{a.record.UUID, newDevice, a.point, members, names, gone})
	}
	a.device, a.number = holders[0], h.Text("/sys/block/"+holders[0]+"/dev")

	level := h.Text("/sys/block/" + a.device + "/md/level")
	plan.Finding = result.OK.Say("%s", s.describe(level, members))
	if trouble, troubled := judgeArray(h, a.device, len(members), gone); troubled {
		if plan.Finding = trouble; !trouble.State.Passes() {
			return nil, nil
		}
		a.record.Serials = slices.Sorted(slices.Values(append(a.record.Serials, gone...)))
	} else if level != s.Settings.Level {
		plan.Finding = result.Warning.Because(ReasonLevelDiffers, "storage.level is %s, and the array is kept as it is: %s", s.Settings.Level, plan.Message)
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
		plan.Finding = result.Blocked.Because(ReasonFilesystemUnknown, "the new array /dev/%s shows %s %q, left from an earlier array", a.device, c.signatures[0].Type, c.signatures[0].Label).
			On(serials(members)...).Fix("If its data is not needed, `wipefs --all /dev/%s`, and okenode formats the array.", a.device)
		return nil, nil
	case len(c.signatures) == 1 && c.signatures[0].Type == "xfs" && c.signatures[0].Label == label && !c.halfMade:
		a.filesystem = c.signatures[0].UUID
		if found.record.Unfinished { // Nothing is mounted while formatting is still permitted.
			plan.Add(result.Safe, "record that the array is formatted", step.Storing(disk.RecordFile, a.record))
		}
	case h.FilesOnly() && len(c.signatures) == 0:
		return nil, fmt.Errorf("the captured tree does not tell what /dev/%s holds", a.device)
	default:
		holds := "no filesystem that can be recognised"
		if len(c.signatures) > 0 && !c.halfMade {
			holds = fmt.Sprintf("%s %q, not okenode's filesystem", c.signatures[0].Type, c.signatures[0].Label)
		}
		plan.Finding = result.Blocked.Because(ReasonFilesystemUnknown, "the array /dev/%s holds %s", a.device, holds).On(serials(members)...).
			Fix("It may be damaged data: try `xfs_repair -n /dev/%s`. If none is needed, `mkfs.xfs -f -L %s /dev/%[1]s`.", a.device, label)
		return nil, nil
	}
	return a, nil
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

var unfinishedXFSQuery = host.Query[bool]{ID: "disk.unfinished-xfs", NeedsMachine: true}

func probeArray(ctx context.Context, h *host.Host, device string) (content, error) {
	signatures, err := disk.Signatures(ctx, h, device)
	c := content{signatures: signatures[device]}
	if err != nil || h.FilesOnly() {
		return c, err
	}
	if c.halfMade, err = unfinishedXFSQuery.Get(h, device, func(h *host.Host) (bool, error) { return halfMade(h, device) }); err != nil {
		return c, err
	}
	if c.halfMade || len(c.signatures) == 0 {
		c.idle = disk.ProveIdle(h, device) == nil
	}
	return c, nil
}

func halfMade(h *host.Host, device string) (bool, error) {
	f, err := os.Open(h.Path("/dev/" + device))
	if err != nil {
		return false, err
	}
	defer f.Close()
	superblock := make([]byte, xfsInProgress+1)
	if _, err := f.ReadAt(superblock, 0); err != nil {
		return false, fmt.Errorf("cannot read the array: %w", err)
	}
	return string(superblock[:4]) == "XFSB" && superblock[xfsInProgress] != 0, nil
}

// formattable needs our own record that the array was made from blank disks and never finished.
// A missing signature alone may be a damaged superblock in front of someone's data.
func (c content) formattable(record disk.Record, arrayUUID string) bool {
	return record.Unfinished && record.UUID == arrayUUID && c.idle
}
