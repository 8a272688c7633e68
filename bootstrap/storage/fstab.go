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
	// wipedMark comments out the line of a filesystem that okenode has wiped.
	wipedMark     = "# wiped by okenode: "
	byteOrderMark = "\uFEFF"
)

// fstab keeps every byte of the lines that are not edited.
type fstab struct {
	lines   []string
	entries []fstabEntry
}

type fstabEntry struct {
	// line is an index into lines.
	line                  int
	source, point, fsType string
	options               []string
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
	fstabLine   = regexp.MustCompile(`^[ \t]*([^\s#]\S*)[ \t]+(\S+)[ \t]+(\S+)(?:[ \t]+(\S+))?`)
	octalEscape = regexp.MustCompile(`\\[01][0-7]{2}`)
	// taggedSource is one such as LABEL=scratch.
	taggedSource = regexp.MustCompile(`(?is)^((?:PART)?(?:UUID|LABEL)|ID)=(.*)`)
	// escapedByUdev matches the characters that udev escapes in the name of a link.
	escapedByUdev = regexp.MustCompile(`[^\w#+.:=@[:^ascii:]-]`)
)

func parseFstab(text string) fstab {
	table := fstab{lines: slices.Collect(strings.Lines(text))}
	for i, line := range table.lines {
		fields := matchFstabLine(line)
		if fields == nil {
			continue
		}
		table.entries = append(table.entries, fstabEntry{
			line:    i,
			source:  unescape(fields[1]),
			point:   path.Clean(unescape(fields[2])),
			fsType:  fields[3],
			options: strings.Split(cmp.Or(fields[4], "defaults"), ","),
		})
	}
	return table
}

func matchFstabLine(line string) []string {
	return fstabLine.FindStringSubmatch(strings.TrimPrefix(line, byteOrderMark))
}

// unescape reads \040 as a space.
func unescape(field string) string {
	return octalEscape.ReplaceAllStringFunc(field, func(escape string) string {
		code, _ := strconv.ParseUint(escape[1:], 8, 8) // the pattern matches only valid numbers
		return string(rune(code))
	})
}

// udevLink returns the link by which systemd finds a tag such as LABEL.
func udevLink(tag, value string) string {
	escaped := escapedByUdev.ReplaceAllStringFunc(value, func(c string) string { return fmt.Sprintf(`\x%02x`, c) })
	return "/dev/disk/by-" + strings.ToLower(tag) + "/" + escaped
}

func (t fstab) text() string { return strings.Join(t.lines, "") }

// optional reports whether the boot goes on if the entry cannot be mounted.
func (e fstabEntry) optional() bool {
	makesOptional := func(option string) bool {
		return slices.Contains([]string{"nofail", "noauto", "_netdev"}, option)
	}
	return e.fsType == "swap" || slices.ContainsFunc(e.options, makesOptional)
}

// devicePath returns the entry's source, with a tag such as LABEL turned into its link.
func (e fstabEntry) devicePath() string {
	if m := taggedSource.FindStringSubmatch(e.source); m != nil {
		return udevLink(m[1], strings.Trim(m[2], `"'`))
	}
	return e.source
}

// mounts reports whether the entry is for the volume, under any of its names.
func (e fstabEntry) mounts(h *host.Host, v disk.Volume) bool {
	if slices.Contains(disk.BootPoints, e.point) { // a local disk may hold a copy of the system, labels and all
		return false
	}
	source := e.devicePath()
	resolvesToVolume := h.LeadsTo(source, "/dev/"+v.Name)
	arrayUUID := v.Signature.UUID
	if v.IsArray() && !v.Stopped() {
		arrayUUID = mdAttribute(h, v.Name, "uuid")
	}
	namesItsFilesystem := source == udevLink("uuid", v.Signature.UUID) || source == udevLink("label", v.Signature.Label)
	if resolvesToVolume || namesItsFilesystem {
		return true
	}
	// An array may run as md127 now, and under its name in mdadm.conf after the next boot.
	return arrayUUID != "" && source == deviceInMdadmConf(h, arrayUUID)
}

// entriesFor returns the entries that mount any of the volumes.
func (t fstab) entriesFor(h *host.Host, volumes ...disk.Volume) []fstabEntry {
	return filter(t.entries, func(e fstabEntry) bool {
		return slices.ContainsFunc(volumes, func(v disk.Volume) bool { return e.mounts(h, v) })
	})
}

// dependsOn reports whether the entry is one of these, or a bind of a directory on one.
func (e fstabEntry) dependsOn(entries []fstabEntry) bool {
	return slices.ContainsFunc(entries, func(other fstabEntry) bool {
		bindsFromOther := path.IsAbs(other.point) && host.Under(e.source, other.point) // swap's point is "none"
		return other.line == e.line || bindsFromOther
	})
}

// commentOut marks the entries as wiped, with their binds.
func (t *fstab) commentOut(entries []fstabEntry) {
	var kept []fstabEntry
	for _, e := range t.entries {
		if e.dependsOn(entries) {
			t.lines[e.line] = wipedMark + t.lines[e.line]
		} else {
			kept = append(kept, e)
		}
	}
	t.entries = kept
}

// addNofail keeps a dead disk from stopping the boot before SSH, at the entries or at their binds.
func (t *fstab) addNofail(entries []fstabEntry) {
	for _, e := range t.entries {
		if e.optional() || !e.dependsOn(entries) {
			continue
		}
		fields := matchFstabLine(t.lines[e.line])
		throughOptions, options := fields[0], fields[4]
		added := ",nofail"
		if options == "" {
			added = " nofail"
		}
		t.lines[e.line] = strings.Replace(t.lines[e.line], throughOptions, throughOptions+added, 1)
	}
}

// requireBootable refuses to build an array beside a required entry that the next boot would stop at:
// one for a mount point of ours, or for a device that is gone, as after a wipe.
func (t fstab) requireBootable(h *host.Host, ourPoints []string) error {
	for _, e := range t.entries {
		if e.optional() {
			continue
		}
		if e.deviceIsGone(h) || slices.Contains(ourPoints, e.point) {
			return result.Blocked.Because(ReasonStaleFstabEntry,
				"/etc/fstab:%d requires %s at %s, which would stop the next boot before SSH",
				e.line+1, e.source, e.point).Err()
		}
	}
	return nil
}

func (e fstabEntry) deviceIsGone(h *host.Host) bool {
	source := e.devicePath()
	if !strings.HasPrefix(source, "/dev/") || source == "/dev/root" {
		return false
	}
	hasDeviceNodes := h.Exists("/dev/disk") // a captured tree may have none at all
	return hasDeviceNodes && !h.Exists(source)
}
