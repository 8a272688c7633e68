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

// sizeTolerance lets disks of one kind, from different makers, differ by a tenth.
const sizeTolerance = 0.1

// candidates returns the disks that an array may be made of, whatever they hold.
func (s Step) candidates(found survey) []disk.Disk {
	return slices.DeleteFunc(slices.Clone(found.disks), func(d disk.Disk) bool {
		return d.Boot || !s.Settings.includes(d)
	})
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

// onlyLocalDisks refuses to choose among disks of which some may not be local. OCI can attach a
// block volume as NVMe, and nothing is known to tell it from a local disk but the count and the size.
func (s Step) onlyLocalDisks(h *host.Host, found survey) error {
	disks := s.candidates(found)
	var sizes []float64
	var each []string
	for _, d := range disks {
		sectors, _ := h.Number("/sys/block/" + d.Name + "/size")
		sizes = append(sizes, float64(sectors))
		each = append(each, fmt.Sprintf("%s, %d GB", d, sectors*512/1e9))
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
		On(serials(disks)...).
		Fix("List the local disks' serials in storage.disks, or detach the volume until the array is built.").Err()
}
