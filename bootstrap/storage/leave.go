package storage

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Leave takes down what okenode has mounted. It deletes nothing, and an adopted filesystem stays mounted.
type Leave struct{}

// Plan learns what is okenode's from its units, which a lost record cannot change.
func (Leave) Plan(_ context.Context, h *host.Host) (step.Plan, error) {
	plan := step.Plan{Finding: result.OK.Say("nothing of okenode's is mounted")}
	mounts, mountsErr := h.Mounts()
	record, err := disk.RecordFile.Load(h)
	if err = cmp.Or(mountsErr, err); err != nil {
		return plan, err
	}
	var binds, arrays []string
	roots := []string{kubeletDir} // /var/lib/containers is Podman's too, unless okenode has bound it
	for _, file := range h.Glob(step.UnitDir + "/*.mount") {
		text := h.Text(file)
		switch u := host.Pairs(text); {
		case !strings.HasPrefix(text, step.Header):
		case u["Type"] == "none":
			binds, roots = append(binds, u["Where"]), append(roots, u["Where"], u["What"])
		case u["Description"] == ownArray:
			arrays = append(arrays, u["Where"])
		}
	}
	if inside := nested(mounts, roots); len(inside) > 0 {
		plan.Add(result.Disruptive, fmt.Sprintf("unmount what pods have left mounted: %s", host.Some(inside)), func(ctx context.Context, m *step.Machine) error {
			return unmountNested(ctx, m, roots)
		})
	}
	for _, point := range append(binds, arrays...) {
		if _, mounted := mounts.At(point); mounted {
			plan.Add(result.Disruptive, "unmount "+point, func(ctx context.Context, m *step.Machine) error {
				return stillMounted(m, point, m.Control(ctx, step.Stop, mountUnit(point)))
			})
		}
	}
	if len(record.Binds) > 0 {
		plan.Add(result.Safe, "record that the array holds no node", func(ctx context.Context, m *step.Machine) error {
			if outer := path.Dir(record.Home); strings.HasSuffix(record.Home, privateHome) && m.Exists(outer) { // so that it can be deleted
				if _, err := m.Run(ctx, "chattr", "-i", outer); err != nil {
					return err
				}
			}
			record.Binds = nil
			return disk.RecordFile.Save(m, record)
		})
	}
	for line := range strings.Lines(h.Text(fstabPath)) {
		if entry, wiped := strings.CutPrefix(line, wipedMark); wiped && len(strings.Fields(entry)) > 1 {
			plan.Note("%s was wiped, and is now a directory on the boot volume; give Slurm's jobs their scratch space again", strings.Fields(entry)[1])
		}
	}
	if record.Adopted {
		plan.Note("%s stays as it is; the node's images and volumes stay in %s", record.MountPoint, record.Home)
	} else if record.UUID != "" {
		plan.Note("the array keeps its data; `mount -L %s DIR` shows it", label)
	}
	return plan, nil
}

// nested returns the mounts below the roots, deepest first. It goes by path, since a bind of the
// same filesystem has the same device number.
func nested(mounts host.Mounts, roots []string) (points []string) {
	for _, m := range mounts {
		if !slices.Contains(roots, m.Point) && slices.ContainsFunc(roots, func(root string) bool { return host.Under(m.Point, root) }) {
			points = append(points, m.Point)
		}
	}
	slices.SortStableFunc(points, func(a, b string) int { return strings.Count(b, "/") - strings.Count(a, "/") })
	return points
}

func unmountNested(ctx context.Context, m *step.Machine, roots []string) error {
	for left := -1; ; {
		mounts, err := m.Mounts()
		points := nested(mounts, roots)
		if err != nil || len(points) == 0 {
			return err
		} else if left >= 0 && len(points) >= left {
			return stillMounted(m, points[0], fmt.Errorf("%s comes back as it is unmounted", points[0]))
		}
		// A pod may have the host's tree bound, and an unmount inside that would spread to the original.
		for _, above := range points[1:] {
			if host.Under(points[0], above) {
				if _, err := m.Run(ctx, "mount", "--make-private", above); err != nil {
					return err
				}
			}
		}
		if _, err := m.Run(ctx, "umount", "--no-canonicalize", points[0]); err != nil {
			return stillMounted(m, points[0], err)
		}
		left = len(points)
	}
}

func stillMounted(m *step.Machine, point string, err error) error {
	if err == nil {
		return nil
	}
	if users := m.Users(func(file string) bool { return host.Under(file, point) }); len(users) > 0 {
		err = fmt.Errorf("it is in use by %s", host.Some(users))
	}
	return result.Blocked.Because(ReasonMountBusy, "%s cannot be unmounted: %v", point, err).Fix("End that, and run `okenode leave` again. Nothing was deleted.").Err()
}
