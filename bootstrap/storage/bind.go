package storage

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

const (
	kubeletDir = "/var/lib/kubelet"
	// copyTimeout is for a program that visits every file of an image store.
	copyTimeout = 2 * time.Hour
)

// Targets are the directories that always move to the array.
var Targets = []string{"/var/lib/containers", kubeletDir, "/var/log/pods"}

// bind is a bind mount of a directory on the array.
type bind struct{ source, target string }

// binds names the directories on the array as Oracle's script does.
func (a *array) binds(crioRoot string) []bind {
	var binds []bind
	for _, target := range Targets {
		binds = append(binds, bind{source: a.home + "/" + path.Base(target), target: target})
	}
	if crioRoot == "" {
		return binds
	}
	holdsCrioRoot := func(dir string) bool { return host.Under(crioRoot, dir) }
	if holdsCrioRoot(a.point) || slices.ContainsFunc(Targets, holdsCrioRoot) {
		return binds
	}
	source := a.home + "/" + strings.ReplaceAll(crioRoot[1:], "/", "-")
	if slices.ContainsFunc(binds, func(b bind) bool { return b.source == source }) { // a root such as /containers
		source += ".crio"
	}
	return append(binds, bind{source: source, target: crioRoot})
}

func (a *array) bindTargets(crioRoot string) []string {
	var targets []string
	for _, b := range a.binds(crioRoot) {
		targets = append(targets, b.target)
	}
	return targets
}

// mountPoints returns the array's own, and then those of its binds.
func (a *array) mountPoints(crioRoot string) []string {
	return append([]string{a.point}, a.bindTargets(crioRoot)...)
}

// moveToArray copies the target to the array, which is mounted at arrayPoint, and mounts the copy over it.
func (b bind) moveToArray(ctx context.Context, m *step.Machine, arrayPoint string) error {
	if err := b.copyToArray(ctx, m, arrayPoint); err != nil {
		return err
	}
	if err := b.label(ctx, m); err != nil {
		return err
	}
	if m.Exists(cluster.KubeletConfig) {
		if err := servicesDueFile.Save(m, state.Marker{}); err != nil {
			return err
		}
	}
	return m.Control(ctx, step.Start, mountUnit(b.target))
}

// copyToArray copies the target's content, unless the array has that directory already: two image
// stores are never merged. The original stays on the boot volume, under the mount.
func (b bind) copyToArray(ctx context.Context, m *step.Machine, arrayPoint string) error {
	if err := requireNoContainers(m.Host); err != nil {
		return err
	}
	mounts, err := m.Mounts()
	if err != nil {
		return err
	}
	if _, mounted := mounts.At(arrayPoint); !mounted {
		return errors.New("the array is not mounted")
	}
	staging := b.source + ".copying"
	if inside := append(mounts.Within(b.target), mounts.Within(staging)...); len(inside) > 0 {
		return result.Waiting.
			Because(ReasonMountPointTaken, "%s is mounted inside what is to move to the array", inside[0]).
			Fix("Unmount it.").Err()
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
		_, err = m.Run(ctx, argv...) // too quick to be worth a job
	} else {
		err = runJobWithin(ctx, m, copyTimeout, argv)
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
