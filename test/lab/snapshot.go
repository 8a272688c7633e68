package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"okenode/test/lab/cache"
	"okenode/test/lab/image"
	"okenode/test/lab/process"
)

const (
	emptyUserData = "#cloud-config\n{}\n"
	settle        = "systemctl is-system-running --wait || { systemctl --failed; exit 1; }"
)

// Restore resumes a machine that has booted with empty user data, sets its
// clock and plugs in four blank NVMe disks. It takes seconds once the snapshot is cached.
func (l *Lab) Restore(ctx context.Context) (*Guest, error) {
	snapshot, err := buildSnapshot(ctx, l.progress, l.image)
	if err != nil {
		return nil, err
	}
	return l.newGuest(ctx, "restoring the guest", []byte(emptyUserData), func(g *Guest) error { return g.restore(ctx, snapshot) })
}

// ReplaceBootVolume cuts the power and resumes the snapshot, with the NVMe disks as they were left.
func (g *Guest) ReplaceBootVolume(ctx context.Context) error {
	snapshot, err := buildSnapshot(ctx, io.Discard, g.image)
	if err != nil {
		return err
	}
	g.powerOff()
	return g.restore(ctx, snapshot)
}

func (g *Guest) restore(ctx context.Context, snapshot string) error {
	if err := process.Run(ctx, "cp", snapshot, g.path(rootDisk)); err != nil {
		return err
	}
	if err := g.powerOn(ctx, "-loadvm", "ready"); err != nil {
		return err
	}
	if _, err := g.Run(ctx, fmt.Sprintf("date --set=@%.3f", float64(time.Now().UnixMilli())/1000)); err != nil {
		return err
	}
	for _, serial := range diskSerials {
		if err := g.monitor(ctx, "drive_add -n 0 "+nvmeDrive(serial)); err != nil {
			return err
		}
	}
	return g.Plug(ctx, diskSerials...)
}

// buildSnapshot returns the path of a root disk that holds the saved machine.
func buildSnapshot(ctx context.Context, progress io.Writer, img image.Image) (string, error) {
	qemuVersion, err := process.Output(process.Command(ctx, qemuProgram, "--version"))
	if err != nil {
		return "", err
	}
	key := cache.Key(append(machineArgs(img), img.ID, qemuVersion, emptyUserData, settle)...)
	dir, err := cache.Entry(ctx, "snapshot-"+key, func(dir string) error {
		return image.Timed(progress, "booting the guest for a snapshot", func() error { return takeSnapshot(ctx, img, dir) })
	})
	return filepath.Join(dir, rootDisk), err
}

// takeSnapshot boots without NVMe disks, because QEMU cannot save a machine that has any.
func takeSnapshot(ctx context.Context, img image.Image, dir string) (err error) {
	g, err := layOutGuest(ctx, dir, img, []byte(emptyUserData))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	if err := g.createRootDisk(ctx); err != nil {
		return err
	}
	if err := g.powerOn(ctx); err != nil {
		return err
	}
	booting, cancel := context.WithTimeout(ctx, bootLimit)
	defer cancel()
	if _, err := g.Run(booting, settle); err != nil {
		return err
	}
	g.shell.disconnect()
	// Stopping the machine flushes its disk, which puts all of the snapshot in the file before QEMU is killed.
	for _, command := range []string{"savevm ready", "stop"} {
		if err := g.monitor(ctx, command); err != nil {
			return err
		}
	}
	g.powerOff()
	return os.Rename(g.path(rootDisk), filepath.Join(dir, rootDisk))
}
