package storage

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Leave unmounts what okenode has mounted. It deletes nothing, and an adopted filesystem stays mounted.
type Leave struct{}

// Plan finds okenode's mounts by their units, so it works even if the record is lost.
func (Leave) Plan(_ context.Context, h *host.Host) (step.Plan, error) {
	plan := step.Plan{Finding: result.OK.Say("nothing of okenode's is mounted")}
	mounts, mountsErr := h.Mounts()
	record, recordErr := disk.RecordFile.Load(h)
	if err := cmp.Or(mountsErr, recordErr); err != nil {
		return plan, err
	}
	binds, arrayPoints := readMountUnits(h)

	var points []string
	podDirs := []string{kubeletDir} // /var/lib/containers is Podman's too, unless okenode has bound it
	for _, b := range binds {
		points = append(points, b.target)
		podDirs = append(podDirs, b.target, b.source)
	}
	if inside := mountsInside(mounts, podDirs); len(inside) > 0 {
		plan.Add(result.Disruptive, "unmount what pods have left mounted: "+host.Some(inside),
			func(ctx context.Context, m *step.Machine) error { return unmountInside(ctx, m, podDirs) })
	}
	for _, point := range append(points, arrayPoints...) {
		if _, mounted := mounts.At(point); mounted {
			plan.Add(result.Disruptive, "unmount "+point, func(ctx context.Context, m *step.Machine) error {
				return stopMount(ctx, m, point)
			})
		}
	}
	if len(record.Binds) > 0 {
		plan.Add(result.Safe, "record that the array holds no node", func(ctx context.Context, m *step.Machine) error {
			return release(ctx, m, record)
		})
	}
	noteWhatRemains(h, &plan, record)
	return plan, nil
}

// readMountUnits returns the binds that okenode has units for, and the mount points of arrays that it made.
func readMountUnits(h *host.Host) (binds []bind, arrayPoints []string) {
	for _, file := range h.Glob(step.UnitDir + "/*.mount") {
		text := h.Text(file)
		if !strings.HasPrefix(text, step.Header) {
			continue
		}
		unit := host.Pairs(text)
		if unit["Type"] == "none" {
			binds = append(binds, bind{source: unit["What"], target: unit["Where"]})
		} else if unit["Description"] == ownDescription {
			arrayPoints = append(arrayPoints, unit["Where"])
		}
	}
	return binds, arrayPoints
}

// release records that no directory is bound, and makes a private home possible to delete.
func release(ctx context.Context, m *step.Machine, record disk.Record) error {
	if outer := path.Dir(record.Home); isPrivateHome(record.Home) && m.Exists(outer) {
		if _, err := m.Run(ctx, "chattr", "-i", outer); err != nil {
			return err
		}
	}
	record.Binds = nil
	return disk.RecordFile.Save(m, record)
}

func noteWhatRemains(h *host.Host, plan *step.Plan, record disk.Record) {
	for line := range strings.Lines(h.Text(fstabPath)) {
		entry, wiped := strings.CutPrefix(line, wipedMark)
		if fields := strings.Fields(entry); wiped && len(fields) > 1 {
			plan.Note("%s was wiped, and is now a directory on the boot volume; "+
				"give Slurm's jobs their scratch space again", fields[1])
		}
	}
	if record.Adopted {
		plan.Note("%s stays as it is; the node's images and volumes stay in %s", record.MountPoint, record.Home)
	} else if record.UUID != "" {
		plan.Note("the array keeps its data; `mount -L %s DIR` shows it", label)
	}
}

// mountsInside returns the mount points below the directories, deepest first. It goes by path,
// since a bind of the same filesystem has the same device number.
func mountsInside(mounts host.Mounts, dirs []string) []string {
	var points []string
	for _, m := range mounts {
		holdsMount := func(dir string) bool { return host.Under(m.Point, dir) }
		if !slices.Contains(dirs, m.Point) && slices.ContainsFunc(dirs, holdsMount) {
			points = append(points, m.Point)
		}
	}
	slices.SortStableFunc(points, func(a, b string) int { return strings.Count(b, "/") - strings.Count(a, "/") })
	return points
}

// unmountInside unmounts one at a time, and stops if their number does not fall.
func unmountInside(ctx context.Context, m *step.Machine, dirs []string) error {
	countBefore := math.MaxInt
	for {
		mounts, err := m.Mounts()
		if err != nil {
			return err
		}
		points := mountsInside(mounts, dirs)
		if len(points) == 0 {
			return nil
		}
		deepest := points[0]
		if len(points) >= countBefore {
			return mountBusy(m, deepest, fmt.Errorf("%s comes back as it is unmounted", deepest))
		}
		countBefore = len(points)

		// A pod may have the host's tree bound, and an unmount inside that would propagate to the original.
		for _, other := range points[1:] {
			if !host.Under(deepest, other) {
				continue
			}
			if _, err := m.Run(ctx, "mount", "--make-private", other); err != nil {
				return err
			}
		}
		if _, err := m.Run(ctx, "umount", "--no-canonicalize", deepest); err != nil {
			return mountBusy(m, deepest, err)
		}
	}
}

func stopMount(ctx context.Context, m *step.Machine, point string) error {
	if err := m.Control(ctx, step.Stop, mountUnit(point)); err != nil {
		return mountBusy(m, point, err)
	}
	return nil
}

// mountBusy names the processes that use a mount, or failing that the error of the unmount.
func mountBusy(m *step.Machine, point string, cause error) error {
	if users := m.Users(func(file string) bool { return host.Under(file, point) }); len(users) > 0 {
		cause = fmt.Errorf("it is in use by %s", host.Some(users))
	}
	return result.Blocked.Because(ReasonMountBusy, "%s cannot be unmounted: %v", point, cause).Err()
}
