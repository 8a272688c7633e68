package storage

import (
	"fmt"
	"slices"
	"strings"

	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

const (
	// sizeTolerance allows disks of one kind, from different makers, to differ by a tenth.
	sizeTolerance = 0.1
	// sectorSize is the unit of a size in sysfs, whatever the disk's own.
	sectorSize = 512
)

// expectedDisks returns how many disks an array needs, and the serials of those that are known.
func (s Step) expectedDisks(found survey) (count int, known []string) {
	switch {
	case len(s.Settings.Disks) > 0:
		return len(s.Settings.Disks), s.Settings.Disks
	case s.Settings.ExpectedDisks != nil:
		return *s.Settings.ExpectedDisks, nil
	case len(found.record.Serials) > 0:
		return max(s.Shape.Disks, len(found.record.Serials)), found.record.Serials
	}
	return s.Shape.Disks, nil
}

// diskLimit returns how many disks okenode may take, or instance.NotKnown.
func (s Step) diskLimit() int {
	switch {
	case len(s.Settings.Disks) > 0:
		return len(s.Settings.Disks)
	case s.Settings.ExpectedDisks != nil:
		return *s.Settings.ExpectedDisks
	}
	return s.Shape.Disks
}

// chooseDisks returns the disks of a new array: all of the machine's local disks, every one blank, or none.
// leftOut says why each other disk is not among them.
func (s Step) chooseDisks(h *host.Host, found survey) (chosen []disk.Disk, leftOut []string, err error) {
	return s.chooseDisksAfterWipe(h, found, nil)
}

// chooseDisksAfterWipe is what chooseDisks will return once the disks toWipe are blank.
func (s Step) chooseDisksAfterWipe(
	h *host.Host, found survey, toWipe []disk.Disk,
) (chosen []disk.Disk, leftOut []string, err error) {
	expected, _ := s.expectedDisks(found)
	if expected == 0 {
		for _, d := range s.candidates(found) {
			leftOut = append(leftOut, d.String()+" is left alone, as no local disk is expected")
		}
		return nil, leftOut, nil
	}
	if err := s.requireOnlyLocalDisks(h, found); err != nil {
		return nil, nil, err
	}
	var boot []disk.Disk
	for _, d := range found.disks {
		switch {
		case !s.Settings.includes(d):
			leftOut = append(leftOut, d.String()+" is not in storage.disks")
		case d.Boot:
			boot = append(boot, d)
		default:
			chosen = append(chosen, d)
		}
	}
	// A boot disk is never a member. If it may be one of the local disks, proveBlank refuses it below.
	if bootDiskIsExtra(len(chosen), expected) {
		for _, d := range boot {
			leftOut = append(leftOut, d.String()+" is the boot disk")
		}
		boot = nil
	}
	mustBeBlank := filter(slices.Concat(boot, chosen), func(d disk.Disk) bool {
		return !slices.ContainsFunc(toWipe, func(other disk.Disk) bool { return sameDisk(d, other) })
	})
	if err := proveBlank(h, mustBeBlank, found); err != nil {
		return chosen, leftOut, err
	}
	if err := s.requireEnoughDisks(h, found); err != nil {
		return nil, nil, err
	}
	return chosen, leftOut, nil
}

// bootDiskIsExtra reports whether an NVMe boot disk is plainly not one of the local disks:
// the expected number is there without it or, if no number is known, there is no other disk.
func bootDiskIsExtra(otherDisks, expected int) bool {
	if expected == instance.NotKnown {
		return otherDisks == 0
	}
	return otherDisks >= expected
}

// requireEnoughDisks refuses to build a smaller array than is expected.
func (s Step) requireEnoughDisks(h *host.Host, found survey) error {
	expected, known := s.expectedDisks(found)
	present := s.candidates(found)
	if len(present) < expected {
		finding := missingDiskState(h).Because(ReasonDisksMissing,
			"%d of the %d local NVMe disks expected are here [%s]",
			len(present), expected, strings.Join(serials(present), " "))
		gone := missingSerials(known, present)
		if len(gone) > 0 {
			finding.Message += "; missing: " + strings.Join(gone, ", ")
		}
		// The remedy is given during the wait too, so that the journal warns of it.
		return finding.On(gone...).Fix("%s", ReasonDisksMissing.Remedy).Err()
	}
	if len(present) == 1 && s.Settings.Level == "raid10" {
		return result.Blocked.
			Because(ReasonDisksMissing, "RAID10 needs two disks or more, and there is only %s", present[0]).
			Fix("Set storage.level to raid0.").Err()
	}
	return nil
}

// requireOnlyLocalDisks refuses to choose among disks of which some may not be local. OCI can attach a
// block volume as NVMe, and only the count and the size are known to distinguish it from a local disk.
func (s Step) requireOnlyLocalDisks(h *host.Host, found survey) error {
	disks := s.candidates(found)
	var sizes []float64
	var each []string
	for _, d := range disks {
		sectors, _ := h.Number("/sys/block/" + d.Name + "/size")
		sizes = append(sizes, float64(sectors))
		each = append(each, fmt.Sprintf("%s, %d GB", d, sectors*sectorSize/1e9))
	}
	limit := s.diskLimit()
	tooMany := limit != instance.NotKnown && len(disks) > limit
	sizesDiffer := len(disks) > 1 && slices.Min(sizes) < slices.Max(sizes)*(1-sizeTolerance)

	var problem string
	switch {
	case tooMany:
		problem = fmt.Sprintf("there are %d NVMe disks, and %d local ones are expected", len(disks), limit)
	case sizesDiffer && len(s.Settings.Disks) == 0:
		problem = "the NVMe disks differ in size"
	default:
		return nil
	}
	return result.Blocked.
		Because(ReasonDisksAmbiguous, "%s, so one may be an attached volume: %s", problem, strings.Join(each, "; ")).
		On(serials(disks)...).Err()
}
