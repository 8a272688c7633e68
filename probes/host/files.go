package host

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// maxFile is well above the largest file that we read, dpkg's status.
const maxFile = 64 << 20

// ErrTooLarge is the cause of ReadRegular's error for a file over its limit.
var ErrTooLarge = errors.New("the file is over the limit")

// Read returns a file's content.
func (h *Host) Read(p string) ([]byte, error) { return h.ReadAtMost(p, maxFile) }

// ReadAtMost is Read with a lower limit.
func (h *Host) ReadAtMost(p string, limit int64) ([]byte, error) {
	return h.source().read(h, p, readMode{limit: limit})
}

// ReadRegular is ReadAtMost, but returns nothing for a dangling link, a directory, a device or a pipe.
func (h *Host) ReadRegular(p string, limit int64) ([]byte, error) {
	return h.source().read(h, p, readMode{limit: limit, regularOnly: true})
}

// CopyFunc copies a file that keeps growing. If follow is set, it waits for more at the end.
type CopyFunc func(h *Host, to io.Writer, follow bool) error

// Stream reads a file that keeps growing, such as /dev/kmsg, with the caller's own way to read it.
// On a Frozen machine nothing grows, so it returns at the end even if follow is set.
func (h *Host) Stream(p string, to io.Writer, follow bool, copyFile CopyFunc) error {
	return h.source().stream(h, p, to, follow, copyFile)
}

// ReadFile returns the content of a file of at most limit bytes. A probe reads hundreds of sysfs
// attributes, and os.File would double the system calls by offering each to the poller.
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
		n, err := syscall.Read(fd, data[len(data):cap(data)])
		switch {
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
func (h *Host) Exists(p string) bool { return h.source().exists(h, p) }

// Unused returns p, or p with the lowest number after it that makes it a new name.
func (h *Host) Unused(p string) string {
	name := p
	for i := 2; h.Exists(name); i++ {
		name = fmt.Sprintf("%s.%d", p, i)
	}
	return name
}

// Link returns the target of a symbolic link, or "".
func (h *Host) Link(p string) string { return h.source().link(h, p) }

// List returns a directory's sorted entries. A missing directory has none.
func (h *Host) List(dir string) ([]string, error) { return h.source().list(h, dir) }

var listExistingQuery = Query[[]string]{ID: "list-existing"}

// ListExisting is List for a directory that must be there.
func (h *Host) ListExisting(dir string) ([]string, error) {
	return listExistingQuery.Get(h, dir, func(h *Host) ([]string, error) { return readDirNames(h.Path(dir)) })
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

var (
	walkQuery        = Query[[]string]{ID: "walk"}
	walkRegularQuery = Query[[]string]{ID: "walk-regular"}
)

// FilesUnder returns everything but directories under dir, at any depth. It stops at the first error.
func (h *Host) FilesUnder(dir string) ([]string, error) {
	return walkQuery.Get(h, dir, func(h *Host) (found []string, err error) {
		root := h.Path(dir)
		err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				found = append(found, dir+strings.TrimPrefix(name, root))
			}
			return err
		})
		return found, err
	})
}

// RegularFilesUnder returns the regular files under dir, at any depth. It skips what cannot be read.
func (h *Host) RegularFilesUnder(dir string) []string {
	found, _ := walkRegularQuery.Get(h, dir, func(h *Host) (found []string, err error) {
		root := h.Path(dir)
		err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				found = append(found, dir+strings.TrimPrefix(name, root))
			}
			return nil
		})
		return found, err
	})
	return found
}

var programQuery = Query[string]{ID: "program"}

// Program returns the path of an executable, given by path or found on a service's PATH, or "".
func (h *Host) Program(name string) string {
	found, _ := programQuery.Get(h, name, func(h *Host) (string, error) {
		dirs := []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
		if path.IsAbs(name) {
			dirs = []string{"/"}
		}
		for _, dir := range dirs {
			if p := path.Join(dir, name); h.isExecutable(p) {
				return p, nil
			}
		}
		return "", nil
	})
	return found
}

func (h *Host) isExecutable(p string) bool {
	info, err := os.Stat(h.Path(p))
	if err != nil || info.IsDir() {
		return false
	}
	return h.FilesOnly() || info.Mode()&0o111 != 0
}
