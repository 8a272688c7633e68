package fakehost

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

const ownMountsVariable = "OKENODE_TEST_OWN_MOUNTS"

// WithOwnMounts runs a top-level test again in a process with its own user and mount namespaces,
// where SmallDisk needs no privilege and mounts nothing that the machine sees.
func WithOwnMounts(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if os.Getenv(ownMountsVariable) == t.Name() {
		test(t)
		return
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), ownMountsVariable+"="+t.Name())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("in its own user namespace, which this user must be allowed to make: %v\n%s", err, out)
	}
}

// Disk is a real filesystem of 1 MiB.
type Disk struct {
	h *Host
	// top holds the ballast, out of sight of the part that is at point.
	top, point string
}

// SmallDisk moves one of the host's directories to a Disk. It is for use in WithOwnMounts.
func (h *Host) SmallDisk(dir string) Disk {
	h.t.Helper()
	if os.Getenv(ownMountsVariable) == "" {
		h.t.Fatal("SmallDisk would mount on this machine; use it in WithOwnMounts")
	}
	h.WriteFile(dir+"/", "")
	d := Disk{h: h, top: h.t.TempDir(), point: h.Path(dir)}
	mount := func(source, point, kind string, flags uintptr, options string) {
		if err := syscall.Mount(source, point, kind, flags, options); err != nil {
			h.t.Fatal("cannot mount a small disk: ", err)
		}
		h.t.Cleanup(func() { h.must(syscall.Unmount(point, syscall.MNT_DETACH)) })
	}
	mount("stand-in", d.top, "tmpfs", 0, "size=1m")
	h.must(exec.CommandContext(h.t.Context(), "cp", "--archive", d.point, d.top+"/files").Run())
	mount(d.top+"/files", d.point, "", syscall.MS_BIND, "")
	return d
}

// Fill leaves no block free.
func (d Disk) Fill() {
	if err := os.WriteFile(d.top+"/ballast", make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.h.t.Fatal("the small disk does not fill: ", err)
	}
}

// Freeze makes it read-only.
func (d Disk) Freeze() {
	d.h.must(syscall.Mount("", d.top, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
}

// Mend undoes Fill and Freeze.
func (d Disk) Mend() {
	d.h.must(syscall.Mount("", d.top, "", syscall.MS_REMOUNT, ""))
	d.h.must(os.RemoveAll(d.top + "/ballast"))
}

// DiskTroubles are the ways in which a Disk refuses a write, by the text of each error.
var DiskTroubles = map[string]func(Disk){syscall.ENOSPC.Error(): Disk.Fill, syscall.EROFS.Error(): Disk.Freeze}
