package host

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// Mount is a row of the mount table.
type Mount struct {
	// Device is the major:minor number; Source is only a name, such as /dev/root.
	Device, Source string
	// Root is the directory of the filesystem that appears at Point.
	Root, Point string
	Type        string
}

// Mounts is the mount table.
type Mounts []Mount

// Mounts reads the mount table.
func (h *Host) Mounts() (Mounts, error) {
	data, err := h.Read("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	rows, err := parseMounts(bytes.NewReader(data), nil)
	mounts := make(Mounts, len(rows))
	for i, r := range rows {
		mounts[i] = Mount{
			Device: fmt.Sprintf("%d:%d", r.Major, r.Minor),
			Source: r.Source,
			Root:   r.Root,
			Point:  r.Mountpoint,
			Type:   r.FSType,
		}
	}
	return mounts, err
}

// At returns the topmost mount at point.
func (ms Mounts) At(point string) (Mount, bool) {
	for _, m := range slices.Backward(ms) {
		if m.Point == point {
			return m, true
		}
	}
	return Mount{}, false
}

// Within returns the mount points at or under dir.
func (ms Mounts) Within(dir string) []string {
	var points []string
	for _, m := range ms {
		if Under(m.Point, dir) {
			points = append(points, m.Point)
		}
	}
	return points
}

// Under reports whether p is dir or lies inside it.
func Under(p, dir string) bool {
	return p == dir || strings.HasPrefix(p, strings.TrimSuffix(dir, "/")+"/")
}
