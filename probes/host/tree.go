package host

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// tree is the source for a copy of a machine's files, such as an sosreport.
type tree struct{ direct }

func (tree) traits() traits { return traits{offline: true, filesOnly: true} }

// Tree returns the machine whose files were copied to root.
func Tree(root string) *Host {
	h := &Host{Root: root, from: tree{}}
	h.System = treeSystem{h}
	return h
}

// Capture returns the machine whose files were copied to dir, or whose bundle was unpacked there.
func Capture(dir string) (*Host, error) {
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory; give the one that holds the captured etc, sys and proc, "+
			"or unpack a bundle with `tar -xf`", dir)
	}
	switch bundles := findBundles(root); len(bundles) {
	case 0:
		return Tree(root), nil
	case 1:
		return openBundle(bundles[0])
	default:
		return nil, fmt.Errorf("%s holds %d bundles; give one of them: %s", dir, len(bundles), Some(bundles))
	}
}

// treeSystem runs nothing, and infers the state of a unit from systemd's files.
type treeSystem struct{ h *Host }

func (treeSystem) Run(_ context.Context, argv ...string) (string, error) {
	return "", fmt.Errorf("%s: %w", argv[0], ErrUnavailable)
}

func (s treeSystem) Unit(_ context.Context, name string) (Unit, error) {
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
