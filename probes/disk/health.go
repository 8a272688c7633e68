package disk

import (
	"path"
	"slices"
	"strings"
	"syscall"

	"okenode/probes/check"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Facts is one look at the disks, the arrays and the filesystems.
type Facts struct {
	record  Record
	mounts  host.Mounts
	err     error
	booting bool
	disks   []smart
	arrays  []array
	spaces  []space
}

type array struct {
	name, state, degraded string
	// ours is set for the one that okenode has mounted, or that runs on the recorded disks.
	ours bool
}

type space struct {
	point string
	// used is the fuller of blocks and inodes, from 0 to 1.
	used     float64
	readOnly bool
	err      error
}

type usage struct {
	Used     float64 `json:"used"`
	ReadOnly bool    `json:"readOnly,omitempty"`
}

func fullness(fs syscall.Statfs_t) float64 {
	// As df has it, the blocks that are kept for root do not count. Some filesystems have no count of inodes.
	blocks, inodes := fs.Blocks-min(fs.Bfree, fs.Blocks), fs.Files-min(fs.Ffree, fs.Files)
	return max(float64(blocks)/float64(max(blocks+fs.Bavail, 1)), float64(inodes)/float64(max(fs.Files, 1)))
}

// Look gathers the facts.
func Look(h *host.Host) *Facts {
	f := &Facts{booting: h.Uptime() < BootWindow}
	disks, err := identify(h)
	if err == nil {
		f.record, err = RecordFile.Load(h)
	}
	if err == nil && f.record.MountPoint != "" {
		f.mounts, err = h.Mounts()
	}
	f.err = err
	for _, d := range disks {
		f.disks = append(f.disks, readSMART(h, d))
	}
	mount, mounted := f.mounts.At(f.record.MountPoint)
	for _, dir := range h.Glob("/sys/block/md*") {
		if a := (array{name: path.Base(dir), state: h.Text(dir + "/md/array_state"), degraded: h.Text(dir + "/md/degraded")}); a.state != "" && a.state != "clear" {
			a.ours = mounted && h.Text(dir+"/dev") == mount.Device || a.state != "inactive" && slices.ContainsFunc(disks, func(d Disk) bool {
				return slices.Contains(f.record.Serials, d.Serial) && h.Exists("/sys/block/"+d.Name+"/holders/"+a.name)
			})
			f.arrays = append(f.arrays, a)
		}
	}
	points := []string{"/"}
	if mounted {
		points = append(points, f.record.MountPoint)
	}
	for _, point := range points {
		u, err := host.Ask(h, "fullness of "+point, func(h *host.Host) (usage, error) {
			var fs syscall.Statfs_t
			err := syscall.Statfs(h.Path(point), &fs)
			return usage{fullness(fs), fs.Flags&syscall.MS_RDONLY != 0}, err
		})
		if !h.Partial() {
			f.spaces = append(f.spaces, space{point, u.Used, u.ReadOnly, err})
		}
	}
	return f
}

func (f *Facts) unread() result.Finding {
	return result.Of(f.err, result.Unknown, result.ReasonCannotProbe)
}

// ArrayCheck declares disk.array.
var ArrayCheck = check.Check[*Facts]{
	Name:    "disk.array",
	Summary: "Every md array on the machine has all of its disks.",
	Reasons: []result.Reason{ReasonArrayBroken, ReasonArrayIncomplete, ReasonArrayDegraded, ReasonNoArray},
	Judge:   Array,
}

// Array is the disk.array check. A RAID0 that has lost a disk still looks mounted and in sync, so it
// goes by the array's own state and by the disks' serials.
func Array(f *Facts) result.Finding {
	const service = "Drain the node and ask Oracle to replace the disk."
	gone := slices.DeleteFunc(slices.Clone(f.record.Serials), func(serial string) bool {
		return f.err != nil || slices.ContainsFunc(f.disks, func(d smart) bool { return d.Serial == serial })
	})
	var findings []result.Finding
	for _, a := range f.arrays {
		finding := result.Finding{State: result.OK}
		switch short := a.ours && len(gone) > 0; {
		case a.state == "broken" || short && a.degraded == "": // only levels with redundancy have a degraded count
			finding = result.Failed.Because(ReasonArrayBroken, "the array %s has lost a disk and cannot work", a.name).Needs(result.Service).Fix(service)
		case short || a.degraded != "" && a.degraded != "0":
			finding = result.Warning.Because(ReasonArrayDegraded, "the array %s has lost a disk; the next may take its data", a.name).Needs(result.Service).Fix(service)
		}
		if finding.State != result.OK && a.ours && len(gone) > 0 {
			finding.Message, finding.Devices = finding.Message+"; missing: "+strings.Join(gone, ", "), gone
		}
		if a.state != "inactive" { // one that does not run holds nothing up; ours is then named below
			findings = append(findings, finding)
		}
	}
	switch running := slices.ContainsFunc(f.arrays, func(a array) bool { return a.ours }); {
	case f.err != nil:
		findings = append(findings, f.unread())
	case !running && len(gone) > 0 && f.booting:
		findings = append(findings, result.Waiting.Because(ReasonArrayIncomplete, "the array waits for %s", strings.Join(gone, ", ")).On(gone...))
	case !running && len(gone) > 0:
		findings = append(findings, result.Failed.Because(ReasonArrayIncomplete, "the array cannot start; missing: %s", strings.Join(gone, ", ")).On(gone...).Needs(result.Service).Fix(service))
	case len(findings) == 0:
		return result.Skipped.Because(ReasonNoArray, "no array runs")
	}
	return result.Merge(result.OK.Say("every disk of the array is there"), findings...)
}

// SpaceCheck declares disk.space.
var SpaceCheck = check.Check[*Facts]{
	Name:    "disk.space",
	Summary: "The root filesystem and the array are writable and have free space.",
	Reasons: []result.Reason{ReasonDiskFull, ReasonDiskReadOnly, ReasonDiskFilling},
	Judge:   Space,
}

// Space is the disk.space check, for the root filesystem and the array.
func Space(f *Facts) result.Finding {
	if len(f.spaces) == 0 {
		return result.Unknown.Because(result.ReasonCannotProbe, "the free space cannot be read")
	}
	const remedy = "See `df` and `df -i`, and free some; kubelet evicts pods from a full disk."
	var findings []result.Finding
	for _, s := range f.spaces {
		if s.err != nil {
			findings = append(findings, result.Unknown.Because(result.ReasonCannotProbe, "the free space of %s cannot be read: %v", s.point, s.err).On(s.point))
		} else if s.readOnly {
			findings = append(findings, result.Failed.Because(ReasonDiskReadOnly, "%s is read-only", s.point).On(s.point).Fix("`dmesg` says why. Drain the node, and repair or remount the filesystem."))
		} else if s.used >= 0.99 {
			findings = append(findings, result.Failed.Because(ReasonDiskFull, "%s is full", s.point).On(s.point).Fix(remedy))
		} else if s.used >= 0.9 {
			findings = append(findings, result.Warning.Because(ReasonDiskFilling, "%s is over 90%% full", s.point).On(s.point).Fix(remedy))
		}
	}
	return result.Merge(result.OK.Say("under 90%% full"), findings...)
}

// Readings returns the measurements.
func (f *Facts) Readings() (readings []result.Reading) {
	for _, s := range f.spaces {
		if s.err == nil {
			readings = append(readings, result.Reading{Name: "filesystem_used_ratio", Device: s.point, Value: s.used})
		}
	}
	return readings
}
