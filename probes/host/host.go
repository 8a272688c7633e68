// Package host reads a machine: the live one, a tree captured from one, or a bundle that has recorded one.
package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Where okenode keeps its config, what must outlive a reboot, and what must not.
const (
	ConfigDir = "/etc/okenode"
	StateDir  = "/var/lib/okenode"
	RunDir    = "/run/okenode"
)

// maxFile is well above the largest file that we read, dpkg's status.
const maxFile = 64 << 20

// System answers what files cannot.
type System interface {
	// Run returns a program's standard output. A failure is an *ExitError if the program ran.
	Run(ctx context.Context, argv ...string) (string, error)
	// Unit returns the state of a systemd unit.
	Unit(ctx context.Context, name string) (Unit, error)
}

// Host is a machine whose files lie under Root. Its methods take the machine's own paths.
type Host struct {
	System
	Root string
	// Captured is set for a copy of a machine's files, and for a bundle: no command runs and no connection opens.
	Captured bool

	tape *tape
}

// Live returns the machine that we run on.
func Live() *Host { return &Host{Root: "/", System: &liveSystem{}} }

// Path returns where the machine's path p lies for this process. Links never lead out of Root.
// A check or a plan that opens it does so within Look, or no bundle will hold what it finds.
func (h *Host) Path(p string) string {
	if h.Replayed() && !h.unpacked(p) {
		_ = h.tape.miss("open " + p)
	}
	return h.resolve(p)
}

func (h *Host) resolve(p string) string {
	if h.Root == "/" {
		return p
	}
	resolved, err := securejoin.SecureJoinVFS(h.Root, p, rootedLinks(h.Root))
	if err != nil {
		// The kernel might follow the same links out of Root, so give a path that cannot be opened.
		return filepath.Join(os.DevNull, path.Clean("/"+p))
	}
	return resolved
}

// LinkPath is Path without following a link in the last element.
func (h *Host) LinkPath(p string) string {
	return filepath.Join(h.Path(path.Dir(p)), path.Base(p))
}

// rootedLinks also accepts links that spell out the tree's own location.
type rootedLinks string

func (rootedLinks) Lstat(name string) (fs.FileInfo, error) { return os.Lstat(name) }

func (root rootedLinks) Readlink(name string) (string, error) {
	target, err := os.Readlink(name)
	if inside, ok := strings.CutPrefix(target, string(root)+"/"); ok {
		return "/" + inside, err
	}
	return target, err
}

// Read returns a file's content.
func (h *Host) Read(p string) ([]byte, error) { return h.ReadAtMost(p, maxFile) }

// ReadAtMost is Read with a lower limit.
func (h *Host) ReadAtMost(p string, limit int64) ([]byte, error) {
	if h.tape != nil {
		return h.Content(p, func(h *Host) ([]byte, error) { return h.ReadAtMost(p, limit) })
	}
	return ReadFile(h.Path(p), limit)
}

// ReadFile returns the content of a file of at most limit bytes. A look reads hundreds of sysfs
// attributes, and os.File would spend as many system calls again on offering each to the poller.
func ReadFile(name string, limit int64) ([]byte, error) {
	fd, err := syscall.Open(name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	for errors.Is(err, syscall.EINTR) {
		fd, err = syscall.Open(name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	defer syscall.Close(fd)
	for data := make([]byte, 0, 64); ; data = slices.Grow(data, 1) {
		switch n, err := syscall.Read(fd, data[len(data):cap(data)]); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return nil, &fs.PathError{Op: "read", Path: name, Err: err}
		case n == 0:
			return data, nil
		case int64(len(data)+n) > limit:
			return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
		default:
			data = data[:len(data)+n]
		}
	}
}

// Text returns a small file such as a sysfs attribute, trimmed, or "" if it cannot be read.
func (h *Host) Text(p string) string {
	data, _ := h.Read(p)
	return strings.TrimSpace(string(data))
}

// Number returns a file's whole number, and whether it has one.
func (h *Host) Number(p string) (uint64, bool) {
	n, err := strconv.ParseUint(h.Text(p), 10, 64)
	return n, err == nil
}

// Exists reports whether p is there. A dangling link counts.
func (h *Host) Exists(p string) bool {
	if h.tape != nil {
		return h.tapedExists(p)
	}
	_, err := os.Lstat(h.LinkPath(p))
	return err == nil
}

// Modified returns when a file was last written, and whether it is there.
func (h *Host) Modified(p string) (time.Time, bool) {
	at, err := Look(h, "modified "+p, func(h *Host) (time.Time, error) {
		info, err := os.Stat(h.Path(p))
		if err != nil {
			return time.Time{}, err
		}
		return info.ModTime(), nil
	})
	return at, err == nil
}

// Unused returns p, or p with the lowest number after it that makes it a new name.
func (h *Host) Unused(p string) string {
	name := p
	for i := 2; h.Exists(name); i++ {
		name = fmt.Sprintf("%s.%d", p, i)
	}
	return name
}

// Link returns the target of a symbolic link, or "".
func (h *Host) Link(p string) string {
	if h.absent("link", p) {
		return ""
	}
	target, _ := Look(h, "link "+p, func(h *Host) (string, error) {
		target, _ := os.Readlink(h.LinkPath(p)) // what is no link has none
		return target, nil
	})
	return target
}

// List returns a directory's sorted entries. A missing directory has none.
func (h *Host) List(dir string) ([]string, error) {
	if h.tape != nil {
		return h.tapedList(dir)
	}
	entries, err := os.ReadDir(h.Path(dir))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

// Glob returns the paths that match a pattern whose wildcards are all in the last element.
func (h *Host) Glob(pattern string) []string {
	dir, want := path.Split(pattern)
	names, _ := h.List(dir)
	var found []string
	for _, name := range names {
		if ok, _ := path.Match(want, name); ok {
			found = append(found, dir+name)
		}
	}
	return found
}

// Program returns the path of an executable, given by path or found on a service's PATH, or "".
func (h *Host) Program(name string) string {
	if h.tape != nil {
		found, _ := Look(h, "program "+name, func(h *Host) (string, error) { return h.Program(name), nil })
		return found
	}
	dirs := []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
	if path.IsAbs(name) {
		dirs = []string{"/"}
	}
	for _, dir := range dirs {
		p := path.Join(dir, name)
		// A captured tree may have lost its modes.
		if info, err := os.Stat(h.Path(p)); err == nil && !info.IsDir() && (h.Captured || info.Mode()&0o111 != 0) {
			return p
		}
	}
	return ""
}
