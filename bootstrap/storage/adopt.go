package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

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
	// privateHome holds the node's directories on a filesystem that users write to. Its outer
	// directory is immutable, or whoever may write to the top could put their own in its place.
	privateHome = "/.okenode/node"
)

func adoptable(v disk.Volume) bool {
	return v.Stopped() || v.Signature.Type == "xfs" || v.Signature.Type == "ext4"
}

// remembered finds the adopted volume again, also while its filesystem cannot be read.
func remembered(volumes []disk.Volume, record disk.Record) (disk.Volume, bool) {
	for _, matches := range []func(disk.Volume) bool{
		func(v disk.Volume) bool { return v.Signature.UUID == record.Filesystem },
		func(v disk.Volume) bool {
			return (v.Stopped() || v.Signature.Type == "") && len(missing(record.Serials, v.Disks)) < len(record.Serials)
		},
	} {
		if i := slices.IndexFunc(volumes, matches); i >= 0 {
			return volumes[i], true
		}
	}
	return disk.Volume{}, false
}

// pick chooses among filesystems by where they belong. The others are left as they are.
func (s Step) pick(h *host.Host, found survey, volumes []disk.Volume, used []disk.Disk) (disk.Volume, error) {
	table, err := readFstab(h)
	candidates := slices.DeleteFunc(slices.Clone(volumes), func(v disk.Volume) bool { return !adoptable(v) })
	if len(candidates) == 1 {
		return candidates[0], err
	}
	for _, point := range []string{s.Settings.MountPoint, slurmPoint} {
		there := slices.DeleteFunc(slices.Clone(candidates), func(v disk.Volume) bool { return s.pointOf(h, table, v) != point })
		if len(there) == 1 {
			return there[0], err
		}
	}
	return disk.Volume{}, result.Blocked.Because(ReasonNotAdoptable, "there is no one XFS or ext4 filesystem to adopt: %s", found.describeAll(h, volumes, used)).
		On(serials(used)...).Fix("Name its disks in storage.disks, or its path in storage.mountPoint; or set storage.existing to leave.").Err()
}

// pointOf returns where a volume is mounted or, on a new boot volume, where its maker would have it.
func (s Step) pointOf(h *host.Host, table fstab, v disk.Volume) string {
	number, numbered := strings.CutPrefix(v.Signature.Label, "locscratch")
	switch entries := table.on(h, v); {
	case v.MountedAt != "":
		return v.MountedAt
	case len(entries) > 0:
		return entries[0].point
	case numbered && number != "0":
		return slurmPoint + number
	case v.Signature.Type == "xfs":
		return slurmPoint
	}
	return s.Settings.MountPoint
}

// planAdopt keeps the volume's path, level, data and owners. home is where the node's directories are, if that is known.
func (s Step) planAdopt(ctx context.Context, h *host.Host, plan *step.Plan, found survey, all []disk.Volume, v disk.Volume, home string) (*array, error) {
	table, err := readFstab(h)
	if err != nil {
		return nil, err
	}
	a := &array{device: v.Name, number: v.Number, kind: v.Signature.Type, filesystem: v.Signature.UUID}
	a.record = disk.Record{Versioned: host.V1, Adopted: true, UUID: cmp.Or(found.memberOf(v), v.Signature.UUID), Filesystem: a.filesystem, Serials: serials(v.Disks)}
	a.point, a.home, a.isArray = s.pointOf(h, table, v), home, v.IsArray()
	var gone []string
	if old := found.record; old.Adopted && len(missing(old.Serials, v.Disks)) < len(old.Serials) {
		a.point, gone = cmp.Or(v.MountedAt, old.MountPoint, a.point), missing(old.Serials, found.disks)
		a.record.Serials = slices.Sorted(slices.Values(append(a.record.Serials, gone...)))
	}
	plan.Finding = result.OK.Say("adopted: %s", v)
	switch {
	case v.Signature.Type == disk.RAIDMember:
		return nil, planStopped(ctx, h, plan, found, stopped{v.Signature.UUID, cmp.Or(arrayName(h, v.Signature.UUID), adoptedDevice), a.point, v.Disks, v.Members, gone})
	case len(gone) > 0 && !v.IsArray():
		plan.Finding = incomplete(late(h), disk.ReasonArrayIncomplete, len(a.record.Serials)-len(gone), len(a.record.Serials), gone)
		return nil, nil
	case v.Stopped():
		plan.Add(result.Safe, "activate the LVM volume group, to adopt its filesystem", func(ctx context.Context, m *step.Machine) error { return activate(ctx, m, v) })
		return nil, nil
	case v.IsArray():
		if trouble, troubled := judgeArray(h, v.Name, len(v.Disks), gone); troubled {
			if plan.Finding = trouble; !trouble.State.Passes() {
				return nil, nil
			}
		}
	}
	if _, err := ParseDir(a.point); err != nil || !adoptable(v) {
		return nil, result.Blocked.Because(ReasonNotAdoptable, "%s: it is not XFS or ext4 in a directory of its own", v).On(serials(v.Disks)...).
			Fix("If it should be, see the kernel log. Otherwise set storage.existing to leave.").Err()
	}
	if a.home == "" {
		a.home = a.point + privateHome
		if a.kind == "ext4" && v.IsArray() && a.point == oraclePoint && (v.MountedAt == "" || h.OnlyRootWrites(a.point)) {
			a.home = a.point // as Oracle's script has it, with its images
		}
	}
	a.record.Home = a.home
	if found.record.Filesystem != a.filesystem || len(found.record.Binds) == 0 {
		plan.Note("what is already in %s counts toward kubelet's disk pressure, at which it evicts pods", a.point)
	}
	for _, e := range table.on(h, v) { // such as its quotas
		a.options = slices.DeleteFunc(slices.Clone(e.options), func(o string) bool {
			return slices.Contains([]string{"defaults", "nofail", "noauto"}, o) || strings.HasPrefix(o, "x-")
		})
	}
	table.addNofail(table.on(h, all...))
	_, err = plan.Ensure(h, step.File{Path: fstabPath, Content: table.text(), Why: "a dead local disk must not stop the boot"})
	return a, err
}

// memberOf returns the UUID of the md array that a running volume is, or "".
func (f survey) memberOf(v disk.Volume) string {
	for _, d := range v.Disks {
		for _, device := range d.Stack {
			if i := slices.IndexFunc(f.signatures[device.Name], isMember); i >= 0 && v.IsArray() && slices.Contains(device.Holders, v.Name) {
				return f.signatures[device.Name][i].UUID
			}
		}
	}
	return ""
}

func isMember(sig disk.Signature) bool { return sig.Type == disk.RAIDMember }

func activate(ctx context.Context, m *step.Machine, v disk.Volume) error {
	out, err := m.Run(ctx, append([]string{"pvs", "--noheadings", "--options", "vg_name"}, devicePaths(v.Members)...)...)
	groups := slices.Compact(slices.Sorted(slices.Values(strings.Fields(out))))
	if err != nil || len(groups) == 0 { // without a name, vgchange would activate every group
		return cmp.Or(err, errors.New("the disks belong to no volume group"))
	}
	return runJob(ctx, m, append([]string{"vgchange", "--activate", "y", "--activationmode", "complete"}, groups...)...)
}

func exposed(dir string) error {
	return result.Blocked.Because(ReasonHomeExposed, "%s is not root's alone, so a user could reach kubelet's files", dir).
		Fix("Look at who made it. Move it away, or make it root's and take others' rights off it; then `systemctl restart okenode`.").Err()
}

// checkHome refuses a home that a user has made, or could get into.
func (a *array) checkHome(h *host.Host) error {
	if !strings.HasSuffix(a.home, privateHome) {
		for _, dir := range []string{a.home, a.home + "/containers", a.home + "/kubelet", a.home + "/pods"} {
			if h.Exists(dir) && !h.OnlyRootWrites(dir) {
				return exposed(dir)
			}
		}
	} else if h.OpenToUsers(path.Dir(a.home)) {
		return exposed(path.Dir(a.home))
	}
	return nil
}

// protect puts the home of the node's directories out of users' reach.
func (a *array) protect(ctx context.Context, m *step.Machine) error {
	if !strings.HasSuffix(a.home, privateHome) {
		return a.checkHome(m.Host)
	}
	outer := path.Dir(a.home)
	if err := os.Mkdir(m.LinkPath(outer), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, err := os.OpenFile(m.LinkPath(outer), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_DIRECTORY, 0)
	if err != nil {
		return exposed(outer)
	}
	defer dir.Close()
	opened, err := dir.Stat()
	if err != nil || !host.IsPrivateDir(opened) {
		return exposed(outer)
	}
	if !m.Exists(a.home) { // It must not hand down the top directory's group or its default ACL.
		_ = unix.Fremovexattr(int(dir.Fd()), "system.posix_acl_default") // there is seldom one
		if err := errors.Join(dir.Chmod(0o700), unix.Mkdirat(int(dir.Fd()), path.Base(a.home), 0o700)); err != nil {
			return fmt.Errorf("%s: %w", a.home, err)
		}
	}
	if _, err := m.Run(ctx, "chattr", "+i", outer); err != nil {
		return err
	}
	if now, err := os.Lstat(m.LinkPath(outer)); err != nil || !os.SameFile(opened, now) {
		return exposed(outer)
	}
	return dir.Sync()
}
