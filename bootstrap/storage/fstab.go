package storage

import (
	"slices"
	"strings"

	"okenode/probes/host"
	"okenode/probes/result"
)

// checkFstab refuses to build an array beside an entry that the next boot would stop at: one for
// a directory of ours, or a required one for a local filesystem that is gone, as after a wipe.
func (s Step) checkFstab(h *host.Host) error {
	ours := []string{s.Settings.MountPoint}
	for _, b := range s.binds() {
		ours = append(ours, b.target)
	}
	data, _ := h.Read("/etc/fstab") // a machine may have none
	for i, line := range strings.Split(string(data), "\n") {
		fields := strings.Fields(line)
		if len(fields) < 3 || strings.HasPrefix(fields[0], "#") || fields[2] == "swap" {
			continue
		}
		options := strings.Split(append(fields, "")[3], ",")
		optional := slices.ContainsFunc(options, func(o string) bool { return o == "nofail" || o == "noauto" || o == "_netdev" })
		if !optional && (slices.Contains(ours, strings.TrimRight(fields[1], "/")) || sourceIsGone(h, fields[0])) {
			return result.Blocked.Because("StaleFstabEntry", "/etc/fstab:%d requires %s at %s, which would stop the next boot before SSH", i+1, fields[0], fields[1]).
				Fix("Comment that line out, or add nofail to its options.").Err()
		}
	}
	return nil
}

// sourceIsGone is asked only when the local disks are blank, so nothing on them is left.
func sourceIsGone(h *host.Host, source string) bool {
	if kind, name, ok := strings.Cut(source, "="); ok {
		source = "/dev/disk/by-" + strings.ToLower(kind) + "/" + strings.ReplaceAll(strings.Trim(name, `"`), "/", `\x2f`)
	}
	// A captured tree may have no device nodes at all.
	return strings.HasPrefix(source, "/dev/") && source != "/dev/root" && h.Exists("/dev/disk") && !h.Exists(source)
}
