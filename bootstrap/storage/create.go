package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	newDevice     = "/dev/md/" + label
	lockTimeout   = 30 * time.Second
	formatTimeout = 30 * time.Minute
	// diskJobTimeout is for a program that writes little, and takes seconds on a healthy disk.
	diskJobTimeout = 5 * time.Minute
)

// filesystemUUID follows from the array's, so that a resumed plan writes the same units.
func filesystemUUID(arrayUUID string) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(arrayUUID)).String()
}

// newUUID is fixed for one boot and one set of disks, so that planning twice shows the same changes.
// It follows the consent too, or a wiped array could come back as the very one that the consent names.
func (s Step) newUUID(h *host.Host, found survey, disks []disk.Disk) string {
	seed := fmt.Sprint(h.BootID(), found.record.UUID, serials(disks), s.Settings.Wipe)
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(seed)).String()
}

func (s Step) planNew(h *host.Host, plan *step.Plan, found survey) *array {
	disks, passedOver, err := s.choose(h, found)
	if err != nil {
		if plan.Finding = result.Of(err, result.Unknown, result.ReasonCannotPlan); plan.State != result.Unknown {
			return nil
		}
	} else if len(disks) == 0 {
		plan.Finding = result.Skipped.Because(disk.ReasonNoLocalDisks, "%s", strings.Join(append([]string{"there are no local NVMe disks to use"}, passedOver...), "; "))
		return nil
	}
	a := s.own()
	table, err := readFstab(h)
	if err = cmp.Or(tools(h), err, table.check(h, a.dirs(s.CrioRoot))); err != nil {
		plan.Finding = result.Of(err, result.Unknown, result.ReasonCannotPlan)
	}
	record := disk.Record{Versioned: host.V1, UUID: s.newUUID(h, found, disks), Serials: serials(disks), Replaces: found.record.Replaces}
	summary := fmt.Sprintf("create %s over the blank disks %s", strings.ToUpper(s.Settings.Level), strings.Trim(fmt.Sprint(disks), "[]"))
	if found.record.UUID != "" && !found.record.Unfinished {
		record.Replaces = found.record.UUID
		passedOver = append(passedOver, "the earlier array is gone, and its data was lost")
	}
	if len(found.noise(disks)) > 0 {
		plan.Note("the disks read as noise, and count as blank: they are as this instance's first boot found them")
	}
	if len(passedOver) > 0 {
		summary += ": " + strings.Join(passedOver, "; ")
	}
	plan.Add(result.Destructive, summary, func(ctx context.Context, m *step.Machine) error { return s.create(ctx, m, disks, record) })
	planFormat(plan, record)
	a.record, a.filesystem = record, filesystemUUID(record.UUID)
	return a
}

func tools(h *host.Host) error {
	for _, program := range []string{"mdadm", "mkfs.xfs"} {
		if !h.FilesOnly() && h.Program(program) == "" {
			return result.Failed.Because(ReasonToolMissing, "%s is not installed", program).Fix("Install mdadm and xfsprogs.").Err()
		}
	}
	return labellers(h)
}

// create proves the disks blank once more, under the lock that udev and other tools respect.
func (s Step) create(ctx context.Context, m *step.Machine, disks []disk.Disk, record disk.Record) error {
	unlock, err := lock(ctx, m, nodes(disks)...)
	if err != nil {
		return err
	}
	defer unlock()
	now, err := s.survey(ctx, m.Host)
	if err != nil {
		return err
	}
	if blank, _, err := s.choose(m.Host, now); err != nil || !slices.EqualFunc(blank, disks, sameDisk) {
		return errors.New("the disks have changed since they were planned")
	}
	record.Unfinished, record.Noise = true, now.noise(disks)
	if err := disk.RecordFile.Save(m, record); err != nil {
		return err
	}
	// Without --run, mdadm too refuses a disk on which it finds something.
	argv := []string{"mdadm", "--create", newDevice, "--metadata=1.2", "--name=" + label, "--homehost=any", "--uuid=" + mdUUID(record.UUID),
		"--level=" + s.Settings.Level, "--chunk=256K", "--raid-devices=" + strconv.Itoa(len(disks))}
	if len(disks) == 1 {
		argv = slices.Insert(argv, 3, "--force")
	} else if s.Settings.Level == "raid10" { // Mirrors of blank disks need no first sync, and a bitmap costs writes.
		argv = append(argv, "--assume-clean", "--bitmap=none")
	}
	return runJob(ctx, m, append(argv, nodes(disks)...)...)
}

func planFormat(plan *step.Plan, record disk.Record) {
	plan.Add(result.Destructive, "format the new array with XFS", func(ctx context.Context, m *step.Machine) error {
		device, err := runningDevice(ctx, m, record.UUID)
		if err != nil {
			return err
		}
		unlock, err := lock(ctx, m, "/dev/"+device)
		if err != nil {
			return err
		}
		defer unlock()
		stored, err := disk.RecordFile.Load(m.Host)
		if err != nil {
			return err
		}
		c, err := probeArray(ctx, m.Host, device)
		if err != nil {
			return err
		}
		if !c.formattable(stored, record.UUID) {
			return fmt.Errorf("/dev/%s is no longer blank", device)
		}
		// New disks need no discard, which takes minutes on large ones.
		argv := []string{"mkfs.xfs", "-K", "-L", label, "-m", "uuid=" + filesystemUUID(record.UUID), "/dev/" + device}
		if c.halfMade {
			argv = slices.Insert(argv, 1, "-f")
		}
		if _, err := m.RunJob(ctx, step.Job{Step: "storage", Argv: argv, Timeout: formatTimeout}); err != nil {
			return err
		}
		return disk.RecordFile.Save(m, record)
	})
}

// runningDevice finds the array by its members, as its name may be anything.
func runningDevice(ctx context.Context, m *step.Machine, arrayUUID string) (string, error) {
	found, err := surveySignatures(ctx, m.Host)
	if err != nil {
		return "", err
	}
	for _, d := range found.disks {
		if found.arrayUUID(d) == arrayUUID && len(d.Holders) == 1 {
			return d.Holders[0], nil
		}
	}
	return "", errors.New("the array does not run")
}

// lock takes the exclusive lock on whole devices. They are opened for writing so that closing
// them has udev look again.
func lock(ctx context.Context, m *step.Machine, devices ...string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	var held []*os.File
	unlock = func() {
		for _, f := range held {
			_ = f.Close()
		}
	}
	for _, device := range devices {
		f, err := os.OpenFile(m.Path(device), os.O_RDWR, 0)
		if err != nil {
			unlock()
			return nil, err
		}
		held = append(held, f)
		for syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
			if !host.Sleep(ctx, 50*time.Millisecond) {
				unlock()
				return nil, fmt.Errorf("another program has held the lock on %s for %v", device, lockTimeout)
			}
		}
	}
	return unlock, nil
}
