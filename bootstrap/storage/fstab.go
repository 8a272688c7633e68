package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	fstabPath = "/etc/fstab"
	wipedMark = "# wiped by okenode: "
	bom       = "\uFEFF"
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
	return parseFstab(string(data)), err
}

var (
	// fstabLine ends with the options, or with the type if there are none. Only spaces and tabs divide fields.
	fstabLine = regexp.MustCompile(`^[ \t]*([^\s#]\S*)[ \t]+(\S+)[ \t]+(\S+)(?:[ \t]+(\S+))?`)
	octal     = regexp.MustCompile(`\\[01][0-7]{2}`)
	tagged    = regexp.MustCompile(`(?is)^((?:PART)?(?:UUID|LABEL)|ID)=(.*)`)
	// udevEscapes these in the name of a link.
	udevEscapes = regexp.MustCompile(`[^\w#+.:=@[:^ascii:]-]`)
)

func parseFstab(text string) fstab {
	table := fstab{lines: slices.Collect(strings.Lines(text))}
	for i, line := range table.lines {
		if m := fstabLine.FindStringSubmatch(strings.TrimPrefix(line, bom)); m != nil {
			options := strings.Split(cmp.Or(m[4], "defaults"), ",")
			table.entries = append(table.entries, fstabEntry{line: i, source: unescape(m[1]), point: path.Clean(unescape(m[2])), kind: m[3], options: options})
		}
	}
	return table
}

// unescape reads \040 as a space.
func unescape(field string) string {
	return octal.ReplaceAllStringFunc(field, func(escape string) string {
		code, _ := strconv.ParseUint(escape[1:], 8, 8) // the pattern admits nothing else
		return string(rune(code))
	})
}

// udevLink returns the link by which systemd finds a tag such as LABEL.
func udevLink(tag, value string) string {
	return "/dev/disk/by-" + strings.ToLower(tag) + "/" + udevEscapes.ReplaceAllStringFunc(value, func(c string) string { return fmt.Sprintf(`\x%02x`, c) })
}

func (t fstab) text() string { return strings.Join(t.lines, "") }

// optional is false for an entry that the boot stops at.
func (e fstabEntry) optional() bool {
	return e.kind == "swap" || slices.ContainsFunc(e.options, func(o string) bool { return o == "nofail" || o == "noauto" || o == "_netdev" })
}

func (e fstabEntry) node() string {
	if m := tagged.FindStringSubmatch(e.source); m != nil {
		return udevLink(m[1], strings.Trim(m[2], `"'`))
	}
	return e.source
}

// mounts reports whether the entry is for the volume, under any of its names.
func (e fstabEntry) mounts(h *host.Host, v disk.Volume) bool {
	if slices.Contains(disk.BootPoints, e.point) { // a local disk may hold a copy of the system, labels and all
		return false
	}
	node, sig := e.node(), v.Signature
	same := h.LeadsTo(node, "/dev/"+v.Name)
	id := sig.UUID
	if v.IsArray() && !v.Stopped() {
		id = h.Text("/sys/block/" + v.Name + "/md/uuid")
	}
	return same || node == udevLink("uuid", sig.UUID) || node == udevLink("label", sig.Label) ||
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
		m, added := fstabLine.FindStringSubmatch(strings.TrimPrefix(t.lines[e.line], bom)), ",nofail"
		if m[4] == "" {
			added = " nofail"
		}
		t.lines[e.line] = strings.Replace(t.lines[e.line], m[0], m[0]+added, 1)
	}
}

// check refuses to build an array beside an entry that the next boot would stop at: one for
// a directory of ours, or a required one for a local filesystem that is gone, as after a wipe.
func (t fstab) check(h *host.Host, ours []string) error {
	for _, e := range t.entries {
		// A captured tree may have no device nodes at all.
		gone := strings.HasPrefix(e.node(), "/dev/") && e.node() != "/dev/root" && h.Exists("/dev/disk") && !h.Exists(e.node())
		if !e.optional() && (slices.Contains(ours, e.point) || gone) {
			return result.Blocked.Because(ReasonStaleFstabEntry, "/etc/fstab:%d requires %s at %s, which would stop the next boot before SSH", e.line+1, e.source, e.point).
				Fix("Comment that line out, or add nofail to its options.").Err()
		}
	}
	return nil
}
