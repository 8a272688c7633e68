package storage

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	fstabPath = "/etc/fstab"
	wipedMark = "# wiped by okenode: "
)

// fstab keeps every byte of the lines that are not edited.
type fstab struct {
	lines   []string
	entries []fstabEntry
}

type fstabEntry struct {
	// line is an index into lines.
	line                int
	source, point, kind string
	options             []string
}

func readFstab(h *host.Host) (fstab, error) {
	data, err := h.Read(fstabPath)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	table := fstab{lines: slices.Collect(strings.Lines(string(data)))}
	for i, line := range table.lines {
		if fields := strings.Fields(strings.TrimPrefix(line, "\uFEFF")); len(fields) >= 3 && !strings.HasPrefix(fields[0], "#") {
			options := strings.Split(append(fields, "defaults")[3], ",")
			table.entries = append(table.entries, fstabEntry{line: i, source: fields[0], point: path.Clean(fields[1]), kind: fields[2], options: options})
		}
	}
	return table, err
}

func (t fstab) text() string { return strings.Join(t.lines, "") }

// optional is false for an entry that the boot stops at.
func (e fstabEntry) optional() bool {
	return e.kind == "swap" || slices.ContainsFunc(e.options, func(o string) bool { return o == "nofail" || o == "noauto" || o == "_netdev" })
}

func (e fstabEntry) node() string {
	if kind, name, ok := strings.Cut(e.source, "="); ok {
		return "/dev/disk/by-" + strings.ToLower(kind) + "/" + strings.ReplaceAll(strings.Trim(name, `"`), "/", `\x2f`)
	}
	return e.source
}

// mounts reports whether the entry is for the volume, under any of its names.
func (e fstabEntry) mounts(h *host.Host, v disk.Volume) bool {
	if slices.Contains(disk.BootPoints, e.point) { // a local disk may hold a copy of the system, labels and all
		return false
	}
	node, sig := e.node(), v.Signature
	resolved, _ := filepath.EvalSymlinks(h.Path(node))
	id := sig.UUID
	if v.IsArray() && !v.Stopped() {
		id = h.Text("/sys/block/" + v.Name + "/md/uuid")
	}
	return resolved == h.Path("/dev/"+v.Name) || node == "/dev/disk/by-uuid/"+sig.UUID || node == "/dev/disk/by-label/"+sig.Label ||
		id != "" && node == arrayName(h, id) // it may run as md127 now, and as md0 after the next boot
}

// on returns the entries for the volumes.
func (t fstab) on(h *host.Host, volumes ...disk.Volume) []fstabEntry {
	return slices.DeleteFunc(slices.Clone(t.entries), func(e fstabEntry) bool {
		return !slices.ContainsFunc(volumes, func(v disk.Volume) bool { return e.mounts(h, v) })
	})
}

// among reports whether the entry is one of these, or a bind that draws on one.
func (e fstabEntry) among(entries []fstabEntry) bool {
	return slices.ContainsFunc(entries, func(other fstabEntry) bool {
		return other.line == e.line || path.IsAbs(other.point) && host.Under(e.source, other.point) // swap's point is "none"
	})
}

// retire comments the entries out, with their binds.
func (t *fstab) retire(entries []fstabEntry) {
	t.entries = slices.DeleteFunc(t.entries, func(e fstabEntry) bool {
		if e.among(entries) {
			t.lines[e.line] = wipedMark + t.lines[e.line]
		}
		return e.among(entries)
	})
}

// addNofail keeps a dead disk from stopping the boot before SSH, at the entries or at their binds.
func (t *fstab) addNofail(entries []fstabEntry) {
	for _, e := range t.entries {
		if e.optional() || !e.among(entries) {
			continue
		}
		line, end := t.lines[e.line], 0
		fields := strings.Fields(line)
		for _, field := range fields[:min(len(fields), 4)] {
			end += strings.Index(line[end:], field) + len(field)
		}
		added := ",nofail"
		if len(fields) < 4 {
			added = " nofail"
		}
		t.lines[e.line] = line[:end] + added + line[end:]
	}
}

// check refuses to build an array beside an entry that the next boot would stop at: one for
// a directory of ours, or a required one for a local filesystem that is gone, as after a wipe.
func (t fstab) check(h *host.Host, ours []string) error {
	for _, e := range t.entries {
		// A captured tree may have no device nodes at all.
		gone := strings.HasPrefix(e.node(), "/dev/") && e.node() != "/dev/root" && h.Exists("/dev/disk") && !h.Exists(e.node())
		if !e.optional() && (slices.Contains(ours, e.point) || gone) {
			return result.Blocked.Because("StaleFstabEntry", "/etc/fstab:%d requires %s at %s, which would stop the next boot before SSH", e.line+1, e.source, e.point).
				Fix("Comment that line out, or add nofail to its options.").Err()
		}
	}
	return nil
}
