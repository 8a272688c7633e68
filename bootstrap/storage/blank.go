package storage

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// expected returns how many disks an array needs, and those among them that are known by serial.
func (s Step) expected(found survey) (count int, serials []string) {
	count, serials = s.Shape.Disks, found.record.Serials
	if s.Settings.ExpectedDisks != nil {
		count, serials = *s.Settings.ExpectedDisks, nil
	}
	if len(s.Settings.Disks) > 0 {
		count, serials = len(s.Settings.Disks), s.Settings.Disks
	}
	if len(serials) > 0 {
		count = max(count, len(serials))
	}
	return count, serials
}

// choose returns the disks of a new array: all of the machine's local disks, every one blank, or none.
// It also says which were passed over.
func (s Step) choose(h *host.Host, found survey) (chosen []disk.Disk, passedOver []string, err error) {
	return s.chooseAfterWipe(h, found, nil)
}

// chooseAfterWipe is what choose will return once the doomed disks are blank.
func (s Step) chooseAfterWipe(
	h *host.Host, found survey, doomed []disk.Disk,
) (chosen []disk.Disk, passedOver []string, err error) {
	expected, _ := s.expected(found)
	if expected == 0 {
		for _, d := range s.candidates(found) {
			passedOver = append(passedOver, d.String()+" is left alone, as no local disk is expected")
		}
		return nil, passedOver, nil
	}
	if err := s.onlyLocalDisks(h, found); err != nil {
		return nil, nil, err
	}
	var boot []disk.Disk
	for _, d := range found.disks {
		switch {
		case !s.Settings.includes(d):
			passedOver = append(passedOver, d.String()+" is not in storage.disks")
		case d.Boot:
			boot = append(boot, d)
		default:
			chosen = append(chosen, d)
		}
	}
	// A boot disk is never a member. It is passed over only if it is plainly not one of the
	// local disks: the expected number is there without it, or there is nothing else.
	if len(chosen) >= expected && (expected != instance.NotKnown || len(chosen) == 0) {
		for _, d := range boot {
			passedOver = append(passedOver, d.String()+" is the boot disk")
		}
		boot = nil
	}
	unproven := slices.DeleteFunc(slices.Concat(boot, chosen), func(d disk.Disk) bool {
		return slices.ContainsFunc(doomed, func(other disk.Disk) bool { return sameDisk(d, other) })
	})
	if err := proveBlank(h, unproven, found); err != nil {
		return chosen, passedOver, err
	}
	if err := s.enough(h, found); err != nil {
		return nil, nil, err
	}
	return chosen, passedOver, nil
}

// enough refuses to build a smaller array than is expected.
func (s Step) enough(h *host.Host, found survey) error {
	expected, remembered := s.expected(found)
	here := s.candidates(found)
	if len(here) < expected {
		gone := missing(remembered, here)
		finding := late(h).Because(ReasonDisksMissing, "%d of the %d local NVMe disks expected are here [%s]", len(here), expected, strings.Join(serials(here), " "))
		if len(gone) > 0 {
			finding.Message += "; missing: " + strings.Join(gone, ", ")
		}
		return finding.On(gone...).Fix("Have the disk replaced. To build a smaller array on purpose, set storage.expectedDisks.").Err()
	}
	if len(here) == 1 && s.Settings.Level == "raid10" {
		return result.Blocked.Because(ReasonDisksMissing, "RAID10 needs two disks or more, and there is only %s", here[0]).Fix("Set storage.level to raid0.").Err()
	}
	return nil
}

// openers leaves out udev, which opens a disk briefly after every change to it, and our own probes.
func openers(h *host.Host, nodes []string) []host.User {
	return slices.DeleteFunc(h.Users(func(file string) bool { return slices.Contains(nodes, file) }), func(u host.User) bool {
		return strings.Contains(u.Name, "udev") || slices.Contains([]string{"okenode", "wipefs"}, u.Name)
	})
}

// proveBlank names every disk that may not be formatted, and why. A probe that fails proves nothing.
func proveBlank(h *host.Host, disks []disk.Disk, found survey) error {
	var reason result.Reason
	var refused, lines []string
	var unproven error
	open := openers(h, nodes(disks))
	for _, d := range disks {
		code, why := objection(d, found, open)
		if why == "" {
			switch err := cmp.Or(disk.ProveIdle(h, d.Name), found.samples[d.Name].err); {
			case errors.Is(err, host.ErrUnavailable):
				unproven = errors.New("a captured tree cannot show that a disk is blank")
			case errors.Is(err, disk.ErrClaimed):
				code, why = ReasonDiskInUse, "is in use: "+err.Error()
			case err != nil:
				code, why = ReasonDiskUnreadable, "cannot be shown to be blank: "+err.Error()
			}
		}
		if why != "" {
			refused, lines = append(refused, d.Serial), append(lines, fmt.Sprintf("%s %s", d, why))
			if reason.Code == "" {
				reason = code
			}
		}
	}
	if reason.Code == "" {
		return unproven
	}
	remedy := "To use only other disks, list their serials in storage.disks; to use none, set steps.storage to off."
	if reason == ReasonBootDisk {
		remedy = "List the other disks' serials in storage.disks, or give their number as storage.expectedDisks."
	}
	return result.Blocked.Because(reason, "%s", strings.Join(lines, "; ")).On(refused...).Fix("%s", remedy).Err()
}

func objection(d disk.Disk, found survey, open []host.User) (reason result.Reason, why string) {
	var holds []string
	if found.holdsRawData(d) {
		holds = append(holds, "without a signature")
	}
	for _, sig := range found.signatures[d.Name] {
		if text := strings.TrimSpace(sig.Type + " " + sig.Label); !slices.Contains(holds, text) {
			holds = append(holds, text)
		}
	}
	holds = append(holds, d.Partitions...)
	uses := slices.Clone(d.Uses)
	if len(d.Holders) > 0 {
		uses = append(uses, "it is part of "+strings.Join(d.Holders, ", "))
	}
	for _, user := range open {
		if slices.Contains(user.Files, d.Path()) {
			uses = append(uses, user.String()+" has it open")
		}
	}
	switch {
	case d.Boot:
		return ReasonBootDisk, "is the boot disk: " + strings.Join(d.Uses, ", ")
	case len(uses) > 0 && len(holds) > 0:
		return ReasonDiskInUse, fmt.Sprintf("holds data (%s) and is in use: %s", strings.Join(holds, ", "), strings.Join(uses, ", "))
	case len(uses) > 0:
		return ReasonDiskInUse, "is in use: " + strings.Join(uses, ", ")
	case len(holds) > 0:
		return ReasonDiskHasData, fmt.Sprintf("holds data (%s)", strings.Join(holds, ", "))
	}
	return result.Reason{}, ""
}
