package host

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"syscall"
	"time"
)

// source is where a Host gets its answers: live, tree, recorder or replayer.
// It has the reads from which a replay can infer others. All the rest is a Query.
type source interface {
	traits() traits
	now() time.Time
	path(h *Host, p string) string
	read(h *Host, p string, how readMode) ([]byte, error)
	stream(h *Host, p string, to io.Writer, follow bool, copyFile CopyFunc) error
	exists(h *Host, p string) bool
	link(h *Host, p string) string
	list(h *Host, dir string) ([]string, error)
	processes(h *Host, names []string) []Process
	users(h *Host, wanted func(file string) bool) []User
}

// traits are explained at the Host methods of the same names.
type traits struct{ offline, filesOnly, frozen bool }

type readMode struct {
	limit       int64
	regularOnly bool
}

// direct reads the files under Root. It is what live and tree share.
type direct struct{}

func (direct) now() time.Time { return time.Now() }

func (direct) path(h *Host, p string) string { return h.resolve(p) }

func (direct) read(h *Host, p string, how readMode) ([]byte, error) {
	if !how.regularOnly {
		return ReadFile(h.Path(p), how.limit)
	}
	info, err := os.Stat(h.Path(p))
	switch {
	case err != nil && h.Link(p) != "", err == nil && !info.Mode().IsRegular():
		return nil, nil
	case err == nil && info.Size() > how.limit:
		return nil, &fs.PathError{Op: "read", Path: p, Err: ErrTooLarge}
	}
	return h.Read(p)
}

func (direct) stream(h *Host, _ string, to io.Writer, follow bool, copyFile CopyFunc) error {
	return copyFile(h, to, follow)
}

func (direct) exists(h *Host, p string) bool {
	_, err := os.Lstat(h.LinkPath(p))
	return err == nil
}

func (direct) link(h *Host, p string) string {
	target, _ := os.Readlink(h.LinkPath(p)) // anything but a link has no target
	return target
}

func (direct) list(h *Host, dir string) ([]string, error) {
	names, err := readDirNames(h.Path(dir))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return names, err
}

func readDirNames(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (direct) processes(h *Host, names []string) []Process {
	var found []Process
	for _, dir := range h.Glob("/proc/[0-9]*") {
		pid, _ := strconv.Atoi(path.Base(dir))
		process := Process{PID: pid, Name: h.Text(dir + "/comm")}
		if process.isOneOf(names) {
			found = append(found, process)
		}
	}
	return found
}

func (direct) users(h *Host, wanted func(file string) bool) []User {
	var users []User
	for _, process := range h.Processes() {
		user := User{Process: process}
		dir := "/proc/" + strconv.Itoa(process.PID)
		for _, link := range append(h.Glob(dir+"/fd/*"), dir+"/cwd") {
			if file := h.Link(link); file != "" && wanted(file) {
				user.Files = append(user.Files, file)
			}
		}
		if len(user.Files) > 0 {
			users = append(users, user)
		}
	}
	return users
}
