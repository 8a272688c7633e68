package step

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/renameio/v2"

	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

const (
	// Header starts each file that is wholly okenode's.
	Header = "# Written by okenode, which undoes edits to this file.\n"
	// BackupDir holds, under its own path, what okenode has replaced.
	BackupDir = host.StateDir + "/backup"
	// UnitDir holds the units and drop-ins that okenode writes.
	UnitDir = "/etc/systemd/system"
)

// File is the wanted state of a file.
type File struct {
	Path string
	// Content that is empty means that the file should not exist.
	Content string
	// Why ends the change's summary.
	Why string
	// Secret files are for root alone, and show no diff.
	Secret bool
	// Lasting changes are not undone by `okenode leave`.
	Lasting bool
}

// Change returns the change that brings the file to that state, or nil if none is needed.
func (f File) Change(h *host.Host) (*Change, error) {
	return f.change(h, func(m *Machine) error { return m.Replace(f) })
}

func (f File) change(h *host.Host, write func(*Machine) error) (*Change, error) {
	old, err := h.Read(f.Path)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return nil, err
	}
	if string(old) == f.Content {
		return nil, nil
	}
	verb := "edit"
	if isNew {
		verb = "write"
	} else if f.Content == "" {
		verb = "remove"
	}
	summary := fmt.Sprintf("%s %s: %s", verb, f.Path, f.Why)
	c := &Change{Change: result.Change{Summary: summary, Risk: result.Safe, Path: f.Path}}
	if !f.Secret {
		c.Diff = udiff.Unified(f.Path, f.Path, string(old), f.Content)
	}
	c.Apply = func(_ context.Context, m *Machine) error {
		if now, _ := m.Read(f.Path); !bytes.Equal(now, old) {
			return fmt.Errorf("%s has changed since it was planned", f.Path)
		}
		return write(m)
	}
	return c, nil
}

// Ensure adds a change for each file that differs from its wanted state, and reports whether any does.
func (p *Plan) Ensure(h *host.Host, files ...File) (changed bool, err error) {
	for _, f := range files {
		c, err := f.Change(h)
		if err != nil {
			return changed, err
		}
		if c != nil {
			p.Changes = append(p.Changes, *c)
			changed = true
		}
	}
	return changed, nil
}

// Link adds a change unless path is already a symbolic link to target.
func (p *Plan) Link(h *host.Host, path, target, why string) {
	if h.Link(path) == target {
		return
	}
	p.Add(result.Safe, fmt.Sprintf("link %s to %s: %s", path, target, why), func(_ context.Context, m *Machine) error {
		name := m.LinkPath(path)
		if err := errors.Join(m.recordChange(path, linkMark+target, false), makeDir(filepath.Dir(name))); err != nil {
			return err
		}
		return errors.Join(renameio.Symlink(target, name), syncDir(filepath.Dir(name)))
	})
}

// Replace is Write with a backup and a ledger entry, so that `okenode leave` can undo it.
func (m *Machine) Replace(f File) error {
	if err := m.recordChange(f.Path, digest([]byte(f.Content)), f.Lasting); err != nil {
		return err
	}
	return m.Write(f)
}

// Write replaces a file atomically and durably. An existing file keeps its owner and mode.
// New content goes to the target of a link; no content removes the link itself.
func (m *Machine) Write(f File) error {
	if f.Content == "" {
		return m.Remove(f.Path)
	}
	name := m.Path(f.Path)
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	dir := filepath.Dir(name)
	old, err := os.Stat(name)
	if err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is masked or not a regular file; remove it to let okenode write it", f.Path)
	}
	if err := makeDir(dir); err != nil {
		return err
	}
	if err := f.writeAtomically(name, old); err != nil {
		return fmt.Errorf("cannot write %s: %w", f.Path, err)
	}
	return syncDir(dir)
}

// writeAtomically writes to a temporary file and renames it to name. old is nil for a new file.
func (f File) writeAtomically(name string, old fs.FileInfo) error {
	mode := fs.FileMode(0o644)
	if f.Secret {
		mode = 0o600
	} else if old != nil {
		mode = old.Mode().Perm()
	}
	// CRI-O reads every file in its drop-in directory, even a half-written one.
	tempDir := filepath.Dir(name)
	if strings.HasSuffix(tempDir, ".conf.d") {
		tempDir = filepath.Dir(tempDir)
	}
	pending, err := renameio.NewPendingFile(name, renameio.WithTempDir(tempDir), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // a no-op once the file is in place
	if _, err := pending.WriteString(f.Content); err != nil {
		return err
	}
	if old != nil {
		owner := old.Sys().(*syscall.Stat_t)
		if err := pending.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	return pending.CloseAtomicallyReplace()
}

// WriteState stores one of okenode's own files, for state.File's Save.
func (m *Machine) WriteState(path string, data []byte) error {
	return m.Write(File{Path: path, Content: string(data)})
}

// Storing returns a change's Apply that stores value as it is now.
func Storing[T any](file state.File[T], value T) func(context.Context, *Machine) error {
	return func(_ context.Context, m *Machine) error { return file.Save(m, value) }
}

// Remove deletes a file durably, if it is there. If it is a link, its target stays.
func (m *Machine) Remove(path string) error {
	name := m.LinkPath(path)
	info, err := os.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	if err != nil {
		return err
	}
	if kind := info.Mode().Type(); !kind.IsRegular() && kind != fs.ModeSymlink {
		return fmt.Errorf("%s is not a regular file or a link; remove it yourself", path)
	}
	return errors.Join(os.Remove(name), syncDir(filepath.Dir(name)))
}

// Removing returns a change's Apply that removes a file.
func Removing(path string) func(context.Context, *Machine) error {
	return func(_ context.Context, m *Machine) error { return m.Remove(path) }
}

// makeDir is MkdirAll whose new directories outlast a power cut.
func makeDir(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(dir))
}

// SyncDirOf makes a rename or a new link at path outlast a power cut.
func (m *Machine) SyncDirOf(path string) error { return syncDir(filepath.Dir(m.LinkPath(path))) }

func syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// EnvLine returns one assignment of a systemd EnvironmentFile.
func EnvLine(name, value string) string {
	return name + `="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(value) + "\"\n"
}
