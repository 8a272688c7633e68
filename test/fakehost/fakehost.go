// Package fakehost is a stand-in for a machine: a temporary root, and recorded replies in place
// of programs and systemd. It knows nothing of how Linux behaves; that is tested in the guest.
package fakehost

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/host"
)

// Reply answers a command. It may use the Host, such as to write what the program would.
type Reply = func(argv []string) (string, error)

// Host implements host.System and step.Systemd. Its fields are for use between passes;
// a Reply that runs beside other steps uses SetUnit.
type Host struct {
	*host.Host
	// Units is what systemd knows. Any other unit is inactive and not loaded.
	Units map[string]host.Unit
	// Calls holds every command, job and unit operation, as words joined by spaces.
	Calls []string
	// Changing is the part of Calls that is a job, a unit operation, or recorded with OnChange.
	Changing []string
	Jobs     []step.Job
	// Volatile names files and directories that Tree leaves out.
	Volatile []string

	t       testing.TB
	mu      sync.Mutex
	replies []recording
	// read is each unit's files as systemd last read them.
	read map[string]string
}

type recording struct {
	prefix string
	reply  Reply
	// changing is set by OnChange, and once by Once.
	changing, once bool
}

// New returns a host with the given files. A path that ends in a slash is a directory.
func New(t testing.TB, files map[string]string) *Host {
	t.Helper()
	h := &Host{t: t, Units: map[string]host.Unit{}, read: map[string]string{}}
	h.Host = &host.Host{Root: t.TempDir(), System: h}
	h.WriteFile(host.RunDir+"/", "")
	for name, content := range files {
		h.WriteFile(name, content)
	}
	return h
}

func (h *Host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Errorf("stand-in host: %v", err) // not Fatal: replies run on the runner's goroutines
	}
}

// WriteFile writes a file, or makes a directory if name ends in a slash.
func (h *Host) WriteFile(name, content string) {
	h.t.Helper()
	h.must(os.MkdirAll(h.Path(path.Dir(name)), 0o755))
	if !strings.HasSuffix(name, "/") {
		h.must(os.WriteFile(h.Path(name), []byte(content), 0o644))
	}
}

// WriteProgram makes executables for Program to find. They are never run.
func (h *Host) WriteProgram(names ...string) {
	h.t.Helper()
	for _, name := range names {
		h.WriteFile(name, "stand-in\n")
		h.must(os.Chmod(h.Path(name), 0o755))
	}
}

// WriteLink makes name a symbolic link to target.
func (h *Host) WriteLink(name, target string) {
	h.t.Helper()
	h.Remove(name)
	h.must(os.MkdirAll(filepath.Dir(h.LinkPath(name)), 0o755))
	h.must(os.Symlink(target, h.LinkPath(name)))
}

// Remove removes a file, a link or a whole directory.
func (h *Host) Remove(name string) {
	h.t.Helper()
	h.must(os.RemoveAll(h.LinkPath(path.Clean(name))))
}

// On records the reply to the commands, jobs and unit operations whose words start with prefix.
// The latest recording wins. Unit operations read "systemctl start X", "systemctl stop X",
// "systemctl restart X", "systemctl enqueue X" and "systemctl daemon-reload"; they need no recording.
func (h *Host) On(prefix string, reply Reply) { h.record(recording{prefix: prefix, reply: reply}) }

// OnChange is On for a command that changes the machine, and that planning must not run.
func (h *Host) OnChange(prefix string, reply Reply) {
	h.record(recording{prefix: prefix, reply: reply, changing: true})
}

// Once is On for the next such call only.
func (h *Host) Once(prefix string, reply Reply) {
	h.record(recording{prefix: prefix, reply: reply, once: true})
}

func (h *Host) record(r recording) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.replies = append(h.replies, r)
}

// Say is the reply of a program that succeeds.
func Say(output string) Reply {
	return func([]string) (string, error) { return output, nil }
}

// Exit is the reply of a program that fails.
func Exit(status int, output string) Reply {
	return func(argv []string) (string, error) {
		exit := fmt.Sprint("exit status ", status)
		return output, &host.ExitError{Program: path.Base(argv[0]), Status: exit, Output: output}
	}
}

// Called returns the calls that start with prefix.
func (h *Host) Called(prefix string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.Calls), func(call string) bool { return !strings.HasPrefix(call, prefix) })
}

func (h *Host) call(argv []string, changing bool, fallback Reply) (string, error) {
	line, reply := strings.Join(argv, " "), fallback
	h.mu.Lock()
	for i, r := range slices.Backward(h.replies) {
		if strings.HasPrefix(line, r.prefix) {
			reply, changing = r.reply, changing || r.changing
			if r.once {
				h.replies = slices.Delete(h.replies, i, i+1)
			}
			break
		}
	}
	h.Calls = append(h.Calls, line)
	if changing {
		h.Changing = append(h.Changing, line)
	}
	h.mu.Unlock()
	if reply == nil {
		h.t.Errorf("stand-in host: no reply is recorded for: %s", line)
		return "", errors.New("no reply is recorded")
	}
	return reply(argv)
}

// Run implements host.System.
func (h *Host) Run(_ context.Context, argv ...string) (string, error) {
	return h.call(argv, false, nil)
}

// RunJob implements step.Systemd.
func (h *Host) RunJob(_ context.Context, job step.Job) (string, error) {
	h.mu.Lock()
	h.Jobs = append(h.Jobs, job)
	h.mu.Unlock()
	return h.call(job.Argv, true, nil)
}

// SetUnit changes what systemd knows of a unit.
func (h *Host) SetUnit(name string, change func(*host.Unit)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	u := h.Units[name]
	change(&u)
	h.Units[name] = u
}

// Unit implements host.System. A loaded unit needs a reload if its files have changed since the
// last one, or since it was first asked about.
func (h *Host) Unit(_ context.Context, name string) (host.Unit, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	u := h.Units[name]
	if u.State == "" {
		u.State = "inactive"
	}
	if u.Loaded {
		_, text := h.unitFiles(name)
		if _, known := h.read[name]; !known {
			h.read[name] = text
		}
		u.NeedsReload = u.NeedsReload || h.read[name] != text
	}
	return u, nil
}

var unitDirs = []string{step.UnitDir, "/run/systemd/system", "/lib/systemd/system", "/usr/lib/systemd/system"}

func (h *Host) unitFiles(name string) (dropIns []string, text string) {
	for _, dir := range unitDirs {
		text += h.Text(dir + "/" + name)
		dropIns = append(dropIns, h.Glob(dir+"/"+name+".d/*.conf")...)
	}
	for _, dropIn := range dropIns {
		text += dropIn + h.Text(dropIn)
	}
	return dropIns, text
}

// Control implements step.Systemd.
func (h *Host) Control(_ context.Context, verb step.Verb, units ...string) error {
	for _, name := range units {
		if _, err := h.call([]string{"systemctl", string(verb), name}, true, Say("")); err != nil {
			return err
		}
		h.SetUnit(name, func(u *host.Unit) {
			u.Queued = false
			if verb == step.Stop {
				u.State = "inactive"
			} else if u.State != "active" || verb == step.Restart {
				u.State, u.ActiveSince = "active", time.Now()
				u.Loaded = u.Loaded || h.Exists(step.UnitDir+"/"+name)
			}
		})
	}
	return nil
}

// Reload implements step.Systemd. A unit that a test has set as loaded stays so without a file.
func (h *Host) Reload(context.Context) error {
	if _, err := h.call([]string{"systemctl", "daemon-reload"}, true, Say("")); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, dir := range unitDirs {
		for _, file := range h.Glob(dir + "/*.*") {
			if name := path.Base(file); !slices.Contains([]string{".d", ".wants", ".requires"}, path.Ext(name)) {
				u := h.Units[name]
				u.Loaded = true
				h.Units[name] = u
			}
		}
	}
	for name, u := range h.Units {
		dropIns, text := h.unitFiles(name)
		u.DropIns, u.NeedsReload = dropIns, false
		h.Units[name], h.read[name] = u, text
	}
	return nil
}
