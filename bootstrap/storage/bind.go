package storage

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
)

func (b bind) bind(ctx context.Context, m *step.Machine, point string) error {
	if err := b.fill(ctx, m, point); err != nil {
		return err
	}
	if err := b.label(ctx, m); err != nil {
		return err
	}
	if m.Exists(cluster.KubeletConfig) {
		if err := servicesDueFile.Save(m, host.V1); err != nil {
			return err
		}
	}
	return m.Control(ctx, step.Start, mountUnit(b.target))
}

// fill copies the target's content to the array, unless the array has its own: two image stores
// are never merged. The original stays on the boot volume, under the mount.
func (b bind) fill(ctx context.Context, m *step.Machine, point string) error {
	if err := noContainers(m.Host); err != nil {
		return err
	}
	mounts, err := m.Mounts()
	if err != nil {
		return err
	}
	staging := b.source + ".copying"
	if _, mounted := mounts.At(point); !mounted {
		return errors.New("the array is not mounted")
	}
	if inside := append(mounts.Within(b.target), mounts.Within(staging)...); len(inside) > 0 {
		return result.Waiting.Because(ReasonMountPointTaken, "%s is mounted inside what is to move to the array", inside[0]).Fix("Unmount it.").Err()
	}
	if m.Exists(b.source) {
		return nil
	}
	if err := errors.Join(os.RemoveAll(m.LinkPath(staging)), os.MkdirAll(m.Path(b.target), 0o755)); err != nil {
		return err
	}
	// cp keeps owners, hard links, device nodes and extended attributes, all of which image layers use.
	argv := []string{"cp", "--archive", "--one-file-system", "--no-target-directory", m.Path(b.target), m.Path(staging)}
	if content, _ := m.List(b.target); len(content) == 0 {
		_, err = m.Run(ctx, argv...)
	} else {
		_, err = m.RunJob(ctx, step.Job{Step: "storage", Argv: argv, Timeout: copyTimeout})
	}
	if err != nil {
		return err
	}
	if err := syncFilesystem(m.Path(staging)); err != nil {
		return err
	}
	return errors.Join(os.Rename(m.Path(staging), m.Path(b.source)), m.SyncDirOf(b.source))
}

func syncFilesystem(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(f.Fd())), f.Close())
}
