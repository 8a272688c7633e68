package storage

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

// survey is what is on the disks now.
type survey struct {
	disks []disk.Disk
	// signatures are those of the disks and their partitions, by device name.
	signatures map[string][]disk.Signature
	// samples are those of the disks without a signature, by device name.
	samples map[string]sample
	// record is what array.json says.
	record disk.Record
}

func (s Step) survey(ctx context.Context, h *host.Host) (survey, error) {
	found, err := surveySignatures(ctx, h)
	if err != nil {
		return found, err
	}
	found.samples = s.sampleDisks(h, found)
	return found, nil
}

// surveySignatures is a survey without the samples.
func surveySignatures(ctx context.Context, h *host.Host) (survey, error) {
	var found survey
	var err error
	found.record, err = disk.RecordFile.Load(h)
	if err != nil {
		return found, err
	}
	found.disks, err = disk.List(h)
	if err != nil || len(found.disks) == 0 {
		return found, err
	}
	var names []string
	for _, d := range found.disks {
		names = append(names, d.Name)
		names = append(names, d.Partitions...)
	}
	found.signatures, err = disk.Signatures(ctx, h, names...)
	return found, err
}

func isRAIDMember(sig disk.Signature) bool { return sig.Type == disk.RAIDMember }

// ownArrayUUID returns the UUID of the okenode array that the disk is a member of, or "".
func (f survey) ownArrayUUID(d disk.Disk) string {
	for _, sig := range f.signatures[d.Name] {
		// md writes the name as HOST:NAME.
		name := sig.Label[strings.LastIndexByte(sig.Label, ':')+1:]
		if isRAIDMember(sig) && name == label {
			return sig.UUID
		}
	}
	return ""
}

// members returns the disks of okenode's array, or an error if they belong to more than one.
func (f survey) members() ([]disk.Disk, error) {
	members := filter(f.disks, func(d disk.Disk) bool { return f.ownArrayUUID(d) != "" })
	inAnotherArray := func(d disk.Disk) bool { return f.ownArrayUUID(d) != f.ownArrayUUID(members[0]) }
	if !slices.ContainsFunc(members, inAnotherArray) {
		return members, nil
	}
	var each []string
	for _, d := range members {
		each = append(each, fmt.Sprintf("%s belongs to %s", d, f.ownArrayUUID(d)))
	}
	return nil, result.Blocked.
		Because(ReasonArraysConflict, "the disks hold parts of different okenode arrays: %s", strings.Join(each, "; ")).
		On(serials(members)...).
		Fix("If none of it is needed, as a flag of `okenode join`, %s.", f.wipeHint(members)).Err()
}

// hasSignature also counts a partition as one.
func (f survey) hasSignature(d disk.Disk) bool {
	return len(f.signatures[d.Name]) > 0 || len(d.Partitions) > 0
}

func (f survey) holdsRawData(d disk.Disk) bool { return f.samples[d.Name].holdsData }

// candidates returns the disks that an array may be made of, whatever they hold.
func (s Step) candidates(found survey) []disk.Disk {
	return filter(found.disks, func(d disk.Disk) bool { return !d.Boot && s.Settings.includes(d) })
}

// disksWithData returns the candidates that are not blank.
func (s Step) disksWithData(found survey) []disk.Disk {
	return filter(s.candidates(found), func(d disk.Disk) bool { return found.hasSignature(d) || found.holdsRawData(d) })
}

// isUnfinished reports whether the record says that okenode made this array from blank disks, and has not formatted it.
func isUnfinished(record disk.Record, arrayUUID string) bool {
	return record.Unfinished && record.UUID == arrayUUID
}
