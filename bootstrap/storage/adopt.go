package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// slurmPoint is where Oracle's Slurm stack mounts its scratch space.
	slurmPoint = "/mnt/localdisk"
	// oraclePoint is where Oracle's script for OKE mounts its array.
	oraclePoint = "/mnt/nvme"
)

// adoptable includes a stopped volume, whose filesystem is not known until it runs.
func adoptable(v disk.Volume) bool {
	return v.Stopped() || slices.Contains([]string{"xfs", "ext4"}, v.Signature.Type)
}

// sharesDisks reports whether the volume lies on any of the record's disks.
func sharesDisks(record disk.Record, v disk.Volume) bool {
	return len(missingSerials(record.Serials, v.Disks)) < len(record.Serials)
}

// findRecorded finds the adopted volume again: by its filesystem or, while that cannot be read, by its disks.
func findRecorded(volumes []disk.Volume, record disk.Record) (disk.Volume, bool) {
	for _, v := range volumes {
		if v.Signature.UUID == record.Filesystem {
			return v, true
		}
	}
	for _, v := range volumes {
		unreadable := v.Stopped() || v.Signature.Type == ""
		if unreadable && sharesDisks(record, v) {
			return v, true
		}
	}
	return disk.Volume{}, false
}

// chooseVolume returns the one to adopt. Among several it goes by the mount point, and leaves the others alone.
func (s Step) chooseVolume(h *host.Host, found survey, volumes []disk.Volume, used []disk.Disk) (disk.Volume, error) {
	table, err := readFstab(h)
	candidates := filter(volumes, adoptable)
	if len(candidates) == 1 {
		return candidates[0], err
	}
	for _, point := range []string{s.Settings.MountPoint, slurmPoint} {
		there := filter(candidates, func(v disk.Volume) bool { return s.mountPointOf(h, table, v) == point })
		if len(there) == 1 {
			return there[0], err
		}
	}
	return disk.Volume{}, result.Blocked.
		Because(ReasonNotAdoptable,
			"there is no single XFS or ext4 filesystem to adopt: %s", found.describeData(h, volumes, used)).
		On(serials(used)...).Err()
}

// mountPointOf returns where a volume is mounted or, on a new boot volume, where its creator would mount it.
func (s Step) mountPointOf(h *host.Host, table fstab, v disk.Volume) string {
	entries := table.entriesFor(h, v)
	// Oracle's Slurm stack labels its filesystems locscratch0, locscratch1 and so on.
	number, isScratch := strings.CutPrefix(v.Signature.Label, "locscratch")
	switch {
	case v.MountedAt != "":
		return v.MountedAt
	case len(entries) > 0:
		return entries[0].point
	case isScratch && number != "0":
		return slurmPoint + number
	case v.Signature.Type == "xfs":
		return slurmPoint
	}
	return s.Settings.MountPoint
}

// adoption is the choice of someone else's volume for the node's directories.
type adoption struct {
	volume disk.Volume
	// all are the volumes on the local disks, this one included.
	all []disk.Volume
	// home is where the node's directories are on it, if that is known.
	home string
}

// planAdopt keeps the volume's path, level, data and owners. It returns nil if the volume cannot be mounted yet.
func (s Step) planAdopt(
	ctx context.Context, h *host.Host, plan *step.Plan, found survey, choice adoption,
) (*array, error) {
	table, err := readFstab(h)
	if err != nil {
		return nil, err
	}
	v := choice.volume
	a, gone := adoptedArray(found, v, s.mountPointOf(h, table, v))

	plan.Finding = result.OK.Say("adopted: %s", v)
	running, err := planStartAdopted(ctx, h, plan, found, v, a, gone)
	if !running || err != nil {
		return nil, err
	}
	_, badMountPoint := ParseDir(a.point)
	if badMountPoint != nil || !adoptable(v) {
		return nil, result.Blocked.
			Because(ReasonNotAdoptable, "%s: it is not XFS or ext4 in a directory of its own", v).
			On(serials(v.Disks)...).
			Fix("If it should be, see the kernel log. Otherwise set storage.existing to leave.").Err()
	}

	a.home = choice.home
	if a.home == "" {
		a.home = a.chooseHome(h, v)
	}
	a.record.Home = a.home
	alreadyAdopted := found.record.Filesystem == a.fsUUID && len(found.record.Binds) > 0
	if !alreadyAdopted {
		plan.Note("what is already in %s counts toward kubelet's disk pressure, at which it evicts pods", a.point)
	}
	for _, entry := range table.entriesFor(h, v) {
		a.options = filter(entry.options, isFilesystemOption)
	}
	table.addNofail(table.entriesFor(h, choice.all...))
	_, err = plan.Ensure(h, step.File{
		Path: fstabPath, Content: table.text(), Why: "a dead local disk must not stop the boot",
	})
	return a, err
}

// adoptedArray describes the volume, but for its home. gone are the serials that it once had and the machine lacks.
func adoptedArray(found survey, v disk.Volume, point string) (a *array, gone []string) {
	a = &array{
		isMD:   v.IsArray(),
		device: v.Name,
		number: v.Number,
		fsUUID: v.Signature.UUID,
		fsType: v.Signature.Type,
		point:  point,
		record: disk.Record{
			Versioned:  host.V1,
			Adopted:    true,
			UUID:       cmp.Or(found.mdUUIDOf(v), v.Signature.UUID),
			Filesystem: v.Signature.UUID,
			Serials:    serials(v.Disks),
		},
	}
	if stored := found.record; stored.Adopted && sharesDisks(stored, v) {
		a.point = cmp.Or(v.MountedAt, stored.MountPoint, point)
		gone = missingSerials(stored.Serials, found.disks)
		a.record.Serials = slices.Sorted(slices.Values(append(a.record.Serials, gone...)))
	}
	return a, gone
}

// planStartAdopted reports whether the volume runs well enough to be mounted.
// If not, the plan starts it, or says why it cannot.
func planStartAdopted(
	ctx context.Context, h *host.Host, plan *step.Plan, found survey, v disk.Volume, a *array, gone []string,
) (running bool, err error) {
	switch {
	case isRAIDMember(v.Signature):
		return false, planStopped(ctx, h, plan, found, stoppedArray{
			uuid:    v.Signature.UUID,
			device:  cmp.Or(deviceInMdadmConf(h, v.Signature.UUID), adoptedDevice),
			point:   a.point,
			disks:   v.Disks,
			members: v.Members,
			gone:    gone,
		})
	case len(gone) > 0 && !v.IsArray():
		plan.Finding = recordedDisksGone(h, a.record, gone)
		return false, nil
	case v.Stopped():
		plan.Add(result.Safe, "activate the LVM volume group, to adopt its filesystem",
			func(ctx context.Context, m *step.Machine) error { return activateVolumeGroup(ctx, m, v) })
		return false, nil
	case v.IsArray():
		if fault, faulty := arrayFault(h, v.Name, len(v.Disks), gone); faulty {
			plan.Finding = fault
			return fault.State.Passes(), nil
		}
	}
	return true, nil
}

// chooseHome keeps the layout of Oracle's script, and with it the images, unless users can write there.
func (a *array) chooseHome(h *host.Host, v disk.Volume) string {
	ext4Array := a.fsType == "ext4" && v.IsArray()
	madeByOraclesScript := ext4Array && a.point == oraclePoint
	if !madeByOraclesScript {
		return a.point + privateHome
	}
	// The permissions of an unmounted one are checked once it is mounted.
	if v.MountedAt == "" || h.OnlyRootWrites(a.point) {
		return a.point
	}
	return a.point + privateHome
}

// isFilesystemOption is true of a mount option such as a quota, and false of those that steer the boot.
func isFilesystemOption(option string) bool {
	return !slices.Contains([]string{"defaults", "nofail", "noauto"}, option) && !strings.HasPrefix(option, "x-")
}

// mdUUIDOf returns the UUID of a volume that is a running md array, or "".
func (f survey) mdUUIDOf(v disk.Volume) string {
	if !v.IsArray() {
		return ""
	}
	for _, d := range v.Disks {
		for _, device := range d.Stack {
			signatures := f.signatures[device.Name]
			if i := slices.IndexFunc(signatures, isRAIDMember); i >= 0 && slices.Contains(device.Holders, v.Name) {
				return signatures[i].UUID
			}
		}
	}
	return ""
}

func activateVolumeGroup(ctx context.Context, m *step.Machine, v disk.Volume) error {
	argv := append([]string{"pvs", "--noheadings", "--options", "vg_name"}, devicePaths(v.Members)...)
	out, err := m.Run(ctx, argv...)
	if err != nil {
		return err
	}
	groups := sortedSet(strings.Fields(out))
	if len(groups) == 0 { // without a name, vgchange would activate every group
		return errors.New("the disks belong to no volume group")
	}
	return runJob(ctx, m, append([]string{"vgchange", "--activate", "y", "--activationmode", "complete"}, groups...)...)
}
