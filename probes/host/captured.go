package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// ErrCaptured is the answer to what only a live machine can tell.
var ErrCaptured = errors.New("a captured tree cannot run commands")

// Capture returns the machine whose files were copied to dir, or whose bundle was unpacked there.
func Capture(dir string) (*Host, error) {
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory; give the one that holds the captured etc, sys and proc, or unpack a bundle with `tar -xf`", dir)
	}
	if bundles := findBundles(root); len(bundles) == 1 {
		return openBundle(bundles[0])
	} else if len(bundles) > 1 {
		return nil, fmt.Errorf("%s holds %d bundles; give one of them: %s", dir, len(bundles), Some(bundles))
	}
	h := &Host{Root: root, Captured: true}
	h.System = capturedSystem{h}
	return h, nil
}

type capturedSystem struct{ h *Host }

func (capturedSystem) Run(_ context.Context, argv ...string) (string, error) {
	return "", fmt.Errorf("%s: %w", argv[0], ErrCaptured)
}

func (s capturedSystem) Unit(_ context.Context, name string) (Unit, error) {
	u := Unit{
		Enabled: s.h.Exists("/etc/systemd/system/multi-user.target.wants/" + name),
		DropIns: s.h.Glob("/etc/systemd/system/" + name + ".d/*.conf"),
	}
	for _, dir := range []string{"/etc", "/lib", "/usr/lib"} {
		u.Loaded = u.Loaded || s.h.Exists(dir+"/systemd/system/"+name)
	}
	switch {
	case s.h.Exists("/run/systemd/units/invocation:"+name) || s.h.Exists("/sys/fs/cgroup/system.slice/"+name):
		u.State = "active"
	case !u.Loaded || s.h.Exists("/run/systemd/units"):
		u.State = "inactive"
	}
	return u, nil
}
