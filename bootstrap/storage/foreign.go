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

// The choices of storage.existing.
const (
	adopt = "adopt"
	leave = "leave"
)

// planForeign is for disks that hold no array of okenode's making: blank ones, or someone's data.
func (s Step) planForeign(ctx context.Context, h *host.Host, plan *step.Plan, found survey) (*array, error) {
	used := s.used(found)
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
	// What already carries kubelet's directory is the node's, whatever the config says.
	bound, _ := mounts.At(kubeletDir)
	record := found.record
	if i := slices.IndexFunc(volumes, func(v disk.Volume) bool {
		return v.Number == bound.Device && v.MountedAt != "" && strings.HasSuffix(bound.Root, "/kubelet")
	}); i >= 0 {
		return s.planAdopt(ctx, h, plan, found, volumes, volumes[i], volumes[i].MountedAt+strings.TrimSuffix(bound.Root, "/kubelet"))
	}
	if record.Adopted && len(record.Binds) > 0 {
		if v, ok := remembered(volumes, record); ok {
			return s.planAdopt(ctx, h, plan, found, volumes, v, record.Home)
		} else if gone := missing(record.Serials, found.disks); len(gone) > 0 {
			plan.Finding = incomplete(late(h), disk.ReasonArrayIncomplete, len(record.Serials)-len(gone), len(record.Serials), gone)
			return nil, nil
		}
	}
	switch {
	case s.Settings.Existing == leave:
		plan.Finding = result.Skipped.Because(ReasonDisksLeftAlone, "kubelet and CRI-O use the boot volume, as storage.existing leaves alone: %s", found.describeAll(h, volumes, used))
		return nil, nil
	case s.Settings.Existing == adopt && len(volumes) > 0:
		v, err := s.pick(h, found, volumes, used)
		if err != nil {
			return nil, err
		}
		return s.planAdopt(ctx, h, plan, found, volumes, v, "")
	}
	a := s.planNew(h, plan, found)
	if plan.Is(ReasonDiskHasData) || plan.Is(ReasonDiskInUse) {
		s.offerChoices(h, plan, found, volumes, used)
	}
	return a, nil
}

// used returns the disks within okenode's reach that are not blank.
func (s Step) used(found survey) []disk.Disk {
	return slices.DeleteFunc(s.candidates(found), func(d disk.Disk) bool {
		return !found.hasSignature(d) && !found.holdsRawData(d)
	})
}

// offerChoices words a refusal by layout, where every disk that is refused belongs to one.
func (s Step) offerChoices(h *host.Host, plan *step.Plan, found survey, volumes []disk.Volume, used []disk.Disk) {
	var stacked []disk.Disk
	for _, v := range volumes {
		if v.Kind != "" || v.Stopped() {
			stacked = append(stacked, v.Disks...)
		}
	}
	if len(missing(plan.Devices, stacked)) == 0 {
		plan.Message = "the local disks hold data: " + found.describeAll(h, volumes, used)
	}
	choices := []string{"`--existing-disks leave` uses the boot volume", found.wipeHint(used)}
	if len(volumes) > 0 {
		choices = slices.Insert(choices, 0, "`--existing-disks adopt` shares the filesystem and keeps its data")
	}
	plan.Remedy = "Choose, as a flag of `okenode join`: " + strings.Join(choices, "; ") +
		". To use only other disks, list their serials in storage.disks."
	if len(s.Settings.Wipe) > 0 {
		plan.Note("storage.wipe is spent, or was given for other data, and erases nothing")
	}
}

// describeAll also says who has files open there.
func (f survey) describeAll(h *host.Host, volumes []disk.Volume, used []disk.Disk) string {
	var each []string
	for _, v := range volumes {
		text := v.String()
		if users := usersOf(h, v); len(users) > 0 {
			text += ", in use by " + host.Some(users)
		}
		each = append(each, text)
	}
	if signed := slices.DeleteFunc(slices.Clone(used), f.holdsRawData); len(each) == 0 && len(signed) > 0 {
		each = append(each, "a partition table on "+host.Some(signed))
	}
	if raw := slices.DeleteFunc(slices.Clone(used), f.hasSignature); len(raw) > 0 {
		each = append(each, rawData+" on "+host.Some(raw))
	}
	return strings.Join(each, "; ")
}

func usersOf(h *host.Host, v disk.Volume) []host.User {
	if v.MountedAt == "" {
		return nil
	}
	return h.Users(func(file string) bool { return host.Under(file, v.MountedAt) })
}
