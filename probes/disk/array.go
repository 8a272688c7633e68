package disk

import (
	"path"
	"slices"
	"strings"

	"okenode/probes/check"
	"okenode/probes/host"
	"okenode/probes/result"
)

// array is an md array, as sysfs shows it.
type array struct {
	name, state string
	// degraded is the count of failed members. Only levels with redundancy have one.
	degraded string
	// ours is set for the one that okenode has mounted, or that runs on the recorded disks.
	ours bool
}

func (a array) running() bool { return a.state != "inactive" }

func (f *Facts) readArrays(h *host.Host) []array {
	var arrays []array
	mount, mounted := f.mounts.At(f.record.MountPoint)
	for _, dir := range h.Glob("/sys/block/md*") {
		a := array{name: path.Base(dir), state: h.Text(dir + "/md/array_state"), degraded: h.Text(dir + "/md/degraded")}
		if a.state == "" || a.state == "clear" {
			continue
		}
		isMounted := mounted && h.Text(dir+"/dev") == mount.Device
		a.ours = isMounted || f.runsOnRecordedDisks(h, a)
		arrays = append(arrays, a)
	}
	return arrays
}

func (f *Facts) runsOnRecordedDisks(h *host.Host, a array) bool {
	return a.running() && slices.ContainsFunc(f.disks, func(d smart) bool {
		return slices.Contains(f.record.Serials, d.Serial) && h.Exists("/sys/block/"+d.Name+"/holders/"+a.name)
	})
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
	missing := f.missingSerials()
	var findings []result.Finding
	for _, a := range f.arrays {
		if a.running() { // nothing depends on a stopped one; if ours is stopped, that is reported below
			findings = append(findings, judgeArray(a, missing))
		}
	}
	oursRuns := slices.ContainsFunc(f.arrays, func(a array) bool { return a.ours })
	switch {
	case f.err != nil:
		findings = append(findings, result.Of(f.err, result.Unknown, result.ReasonCannotProbe))
	case !oursRuns && len(missing) > 0:
		findings = append(findings, f.incomplete(missing))
	case len(findings) == 0:
		return result.Skipped.Because(ReasonNoArray, "no array runs")
	}
	return result.Merge(result.OK.Say("every disk of the array is there"), findings...)
}

// missingSerials returns the recorded disks that the machine no longer has.
func (f *Facts) missingSerials() []string {
	if f.err != nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.record.Serials), func(serial string) bool {
		return slices.ContainsFunc(f.disks, func(d smart) bool { return d.Serial == serial })
	})
}

func judgeArray(a array, missing []string) result.Finding {
	lacksDisks := a.ours && len(missing) > 0
	redundant := a.degraded != ""
	lostForGood := lacksDisks && !redundant
	hasFailedMembers := redundant && a.degraded != "0"

	var finding result.Finding
	switch {
	case a.state == "broken" || lostForGood:
		finding = result.Failed.Because(ReasonArrayBroken, "the array %s has lost a disk and cannot work", a.name)
	case lacksDisks || hasFailedMembers:
		finding = result.Warning.Because(ReasonArrayDegraded,
			"the array %s has lost a disk; the next may take its data", a.name)
	default:
		return result.Finding{State: result.OK}
	}
	if lacksDisks {
		finding.Message += "; missing: " + strings.Join(missing, ", ")
		finding.Devices = missing
	}
	return finding
}

func (f *Facts) incomplete(missing []string) result.Finding {
	serials := strings.Join(missing, ", ")
	if f.booting {
		return result.Waiting.Because(ReasonArrayIncomplete, "the array waits for %s", serials).On(missing...)
	}
	return result.Failed.Because(ReasonArrayIncomplete, "the array cannot start; missing: %s", serials).On(missing...)
}
