package storage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

// planExisting takes okenode's own array as it is. It returns nil if the array cannot be mounted yet.
func (s Step) planExisting(
	ctx context.Context, h *host.Host, plan *step.Plan, found survey, members []disk.Disk,
) (*array, error) {
	a := s.ownArray()
	a.record = disk.Record{Versioned: host.V1, UUID: found.ownArrayUUID(members[0]), Serials: serials(members)}
	var gone, names []string
	if found.record.UUID == a.record.UUID {
		a.record.Replaces = found.record.Replaces
		gone = missingSerials(found.record.Serials, members)
	}
	for _, d := range members {
		names = append(names, d.Name)
	}
	holders := holdersOf(members, names)
	if len(holders) != 1 || !isStarted(h, holders[0]) {
		return nil, planStopped(ctx, h, plan, found, stoppedArray{
			uuid: a.record.UUID, device: newDevice, point: a.point, disks: members, members: names, gone: gone,
		})
	}
	a.device = holders[0]
	a.number = h.Text("/sys/block/" + a.device + "/dev")

	level := mdAttribute(h, a.device, "level")
	plan.Finding = result.OK.Say("%s over %d disks (%s), XFS at %s",
		cmp.Or(strings.ToUpper(level), "an array"), len(members), strings.Join(serials(members), " "), a.point)
	if fault, faulty := arrayFault(h, a.device, len(members), gone); faulty {
		plan.Finding = fault
		if !fault.State.Passes() {
			return nil, nil
		}
		a.record.Serials = slices.Sorted(slices.Values(append(a.record.Serials, gone...)))
	} else if level != s.Settings.Level {
		plan.Finding = result.Warning.Because(ReasonLevelDiffers,
			"storage.level is %s, and the array is kept as it is: %s", s.Settings.Level, plan.Message)
	}

	usable, err := planFilesystem(ctx, h, plan, a, found.record, members)
	if !usable || err != nil {
		return nil, err
	}
	return a, nil
}

// planFilesystem reports whether the running array has okenode's filesystem, or may be given it, and sets a.fsUUID.
func planFilesystem(
	ctx context.Context, h *host.Host, plan *step.Plan, a *array, stored disk.Record, members []disk.Disk,
) (usable bool, err error) {
	content, err := probeArray(ctx, h, a.device)
	if err != nil {
		return false, err
	}
	newUUID := filesystemUUID(a.record.UUID)
	switch {
	case content.mayFormat(stored, a.record.UUID):
		planFormat(plan, a.record)
		a.fsUUID = newUUID
		return true, nil

	case isUnfinished(stored, a.record.UUID) && content.hasSignatureOtherThan(newUUID):
		// Wiping a member erases only its md superblock, so a new array can show an old filesystem
		// whose blocks are no longer where it left them.
		plan.Finding = result.Blocked.
			Because(ReasonFilesystemUnknown, "the new array /dev/%s shows %s %q, left from an earlier array",
				a.device, content.signatures[0].Type, content.signatures[0].Label).
			On(serials(members)...).
			Fix("If its data is not needed, `wipefs --all /dev/%s`, and okenode formats the array.", a.device)
		return false, nil

	case content.isOwnFilesystem():
		a.fsUUID = content.signatures[0].UUID
		if stored.Unfinished { // Nothing may be mounted while the record still permits formatting.
			plan.Add(result.Safe, "record that the array is formatted", step.Storing(disk.RecordFile, a.record))
		}
		return true, nil

	case h.FilesOnly() && len(content.signatures) == 0:
		return false, fmt.Errorf("the captured tree does not show what /dev/%s holds", a.device)
	}

	holds := "no filesystem that can be recognised"
	if len(content.signatures) > 0 && !content.mkfsInterrupted {
		holds = fmt.Sprintf("%s %q, not okenode's filesystem", content.signatures[0].Type, content.signatures[0].Label)
	}
	plan.Finding = result.Blocked.
		Because(ReasonFilesystemUnknown, "the array /dev/%s holds %s", a.device, holds).
		On(serials(members)...).
		Fix("It may be damaged data: try `xfs_repair -n /dev/%s`. If none is needed, `mkfs.xfs -f -L %s /dev/%[1]s`.",
			a.device, label)
	return false, nil
}
