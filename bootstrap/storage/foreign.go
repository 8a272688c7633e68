package storage

import (
	"context"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

// planForeign is for disks that hold no array of okenode's making: they are blank, or have someone's data.
func (s Step) planForeign(ctx context.Context, h *host.Host, plan *step.Plan, found survey) (*array, error) {
	used := s.disksWithData(found)
	if len(used) == 0 {
		return s.planNew(h, plan, found), nil
	}
	volumes, err := disk.Volumes(ctx, h, used, found.signatures)
	if err != nil {
		return nil, err
	}
	mounts, err := h.Mounts()
	if err != nil {
		return nil, err
	}

	// A volume that the node already uses stays in use, whatever the config says.
	if choice, inUse := volumeWithKubeletDir(volumes, mounts); inUse {
		return s.planAdopt(ctx, h, plan, found, choice)
	}
	if record := found.record; record.Adopted && len(record.Binds) > 0 {
		if v, ok := findRecorded(volumes, record); ok {
			return s.planAdopt(ctx, h, plan, found, adoption{volume: v, all: volumes, home: record.Home})
		}
		if gone := missingSerials(record.Serials, found.disks); len(gone) > 0 {
			plan.Finding = recordedDisksGone(h, record, gone)
			return nil, nil
		}
	}

	if s.Settings.Existing == existingLeave {
		plan.Finding = result.Skipped.Because(ReasonDisksLeftAlone,
			"kubelet and CRI-O use the boot volume, as storage.existing leaves alone: %s",
			found.describeData(h, volumes, used))
		return nil, nil
	}
	if s.Settings.Existing == existingAdopt && len(volumes) > 0 {
		v, err := s.chooseVolume(h, found, volumes, used)
		if err != nil {
			return nil, err
		}
		return s.planAdopt(ctx, h, plan, found, adoption{volume: v, all: volumes})
	}

	a := s.planNew(h, plan, found) // which refuses each disk that has data
	if plan.Is(ReasonDiskHasData, ReasonDiskInUse) {
		s.offerChoices(h, plan, found, volumes, used)
	}
	return a, nil
}

// volumeWithKubeletDir finds the mounted volume that kubelet's directory is bound from.
func volumeWithKubeletDir(volumes []disk.Volume, mounts host.Mounts) (adoption, bool) {
	bound, _ := mounts.At(kubeletDir)
	homeOnVolume, hasOurLayout := strings.CutSuffix(bound.Root, "/kubelet")
	if !hasOurLayout {
		return adoption{}, false
	}
	for _, v := range volumes {
		if v.Number == bound.Device && v.MountedAt != "" {
			return adoption{volume: v, all: volumes, home: v.MountedAt + homeOnVolume}, true
		}
	}
	return adoption{}, false
}

// offerChoices adds the user's options to a refusal. If every refused disk is part of an array or a
// volume group, the message describes those instead of the single disks.
func (s Step) offerChoices(h *host.Host, plan *step.Plan, found survey, volumes []disk.Volume, used []disk.Disk) {
	var stacked []disk.Disk
	for _, v := range volumes {
		if v.Kind != "" || v.Stopped() {
			stacked = append(stacked, v.Disks...)
		}
	}
	if len(missingSerials(plan.Devices, stacked)) == 0 {
		plan.Message = "the local disks hold data: " + found.describeData(h, volumes, used)
	}

	var choices []string
	if len(volumes) > 0 {
		choices = append(choices, "`--existing-disks adopt` shares the filesystem and keeps its data")
	}
	choices = append(choices, "`--existing-disks leave` uses the boot volume", found.wipeHint(used))
	plan.Remedy = "Choose, as a flag of `okenode join`: " + strings.Join(choices, "; ") +
		". To use only other disks, list their serials in storage.disks."
	if len(s.Settings.Wipe) > 0 {
		plan.Note("storage.wipe has been used already, or was given for other data, and erases nothing")
	}
}

// describeData says what is on the disks, and who has files open there.
func (f survey) describeData(h *host.Host, volumes []disk.Volume, used []disk.Disk) string {
	var each []string
	for _, v := range volumes {
		text := v.String()
		if users := usersOf(h, v); len(users) > 0 {
			text += ", in use by " + host.Some(users)
		}
		each = append(each, text)
	}
	signed := slices.DeleteFunc(slices.Clone(used), f.holdsRawData)
	if len(volumes) == 0 && len(signed) > 0 {
		each = append(each, "a partition table on "+host.Some(signed))
	}
	if unsigned := slices.DeleteFunc(slices.Clone(used), f.hasSignature); len(unsigned) > 0 {
		each = append(each, rawData+" on "+host.Some(unsigned))
	}
	return strings.Join(each, "; ")
}

func usersOf(h *host.Host, v disk.Volume) []host.User {
	if v.MountedAt == "" {
		return nil
	}
	return h.Users(func(file string) bool { return host.Under(file, v.MountedAt) })
}
