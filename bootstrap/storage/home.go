package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// privateHome holds the node's directories on a filesystem that users write to. Its outer directory is
// immutable, or anyone who may write to the filesystem's top could put their own directory in its place.
const privateHome = "/.okenode/node"

func isPrivateHome(home string) bool { return strings.HasSuffix(home, privateHome) }

func homeExposed(dir string) error {
	return result.Blocked.
		Because(ReasonHomeExposed, "%s is not root's alone, so a user could reach kubelet's files", dir).Err()
}

// checkHome refuses a home that a user has made, or could get into.
func (a *array) checkHome(h *host.Host) error {
	if isPrivateHome(a.home) {
		if outer := path.Dir(a.home); h.OpenToUsers(outer) {
			return homeExposed(outer)
		}
		return nil
	}
	for _, dir := range []string{a.home, a.home + "/containers", a.home + "/kubelet", a.home + "/pods"} {
		if h.Exists(dir) && !h.OnlyRootWrites(dir) {
			return homeExposed(dir)
		}
	}
	return nil
}

// protectHome puts the node's directories out of users' reach. It works through an open descriptor,
// as a user could replace the outer directory at any moment until that is immutable.
func (a *array) protectHome(ctx context.Context, m *step.Machine) error {
	if !isPrivateHome(a.home) {
		return a.checkHome(m.Host)
	}
	outer := path.Dir(a.home)
	if err := os.Mkdir(m.LinkPath(outer), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, err := os.OpenFile(m.LinkPath(outer), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_DIRECTORY, 0)
	if err != nil {
		return homeExposed(outer)
	}
	defer dir.Close()
	opened, err := dir.Stat()
	if err != nil || !host.IsPrivateDir(opened) {
		return homeExposed(outer)
	}
	if !m.Exists(a.home) {
		// The home must not inherit the top directory's default ACL, nor its group by a setgid bit.
		_ = unix.Fremovexattr(int(dir.Fd()), "system.posix_acl_default") // fails if there is none, as is usual
		if err := errors.Join(dir.Chmod(0o700), unix.Mkdirat(int(dir.Fd()), path.Base(a.home), 0o700)); err != nil {
			return fmt.Errorf("%s: %w", a.home, err)
		}
	}
	if _, err := m.Run(ctx, "chattr", "+i", outer); err != nil {
		return err
	}
	if now, err := os.Lstat(m.LinkPath(outer)); err != nil || !os.SameFile(opened, now) {
		return homeExposed(outer)
	}
	return dir.Sync()
}
