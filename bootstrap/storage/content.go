package storage

import (
	"slices"
	"sync"

	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/instance"
)

// sample is the content of a disk that has no signature and no partition.
type sample struct {
	disk.Content
	err error
	// holdsData is set unless the sample is erased, or known to be nobody's data.
	holdsData bool
}

// sampleDisks reads, concurrently, the candidates that have no signature.
func (s Step) sampleDisks(h *host.Host, found survey) map[string]sample {
	unsigned := slices.DeleteFunc(s.candidates(found), found.hasSignature)
	read := make([]sample, len(unsigned))
	var wg sync.WaitGroup
	for i, d := range unsigned {
		wg.Go(func() { read[i].Content, read[i].err = disk.Sample(h, d.Name) })
	}
	wg.Wait()

	samples := map[string]sample{}
	for i, d := range unsigned {
		if read[i].err == nil && !read[i].Erased() {
			isNoise := leftByInterruptedCreate(found.record, d, read[i].Content) || s.freshFromOCI(h, found)
			read[i].holdsData = !isNoise
		}
		samples[d.Name] = read[i]
	}
	return samples
}

// leftByInterruptedCreate reports whether the disk is as an interrupted `mdadm --create` left it.
// mdadm writes only at the start of a disk, so the middle is still what was recorded before.
func leftByInterruptedCreate(record disk.Record, d disk.Disk, content disk.Content) bool {
	wasBeingAdded := record.Unfinished && slices.Contains(record.Serials, d.Serial)
	return wasBeingAdded && content.Middle == record.Noise[d.Serial]
}

// freshFromOCI reports whether nobody can have written to the disks since OCI erased them.
// An erased disk may read as noise.
func (s Step) freshFromOCI(h *host.Host, found survey) bool {
	if found.record.UUID != "" {
		return false
	}
	// Only a known count shows that no attached volume is among the disks.
	return s.diskLimit() != instance.NotKnown && s.Instance.InFirstBoot(h)
}

// noise returns, by serial, the digest of each disk's middle that is not erased.
func (f survey) noise(disks []disk.Disk) map[string]string {
	noise := map[string]string{}
	for _, d := range disks {
		if middle := f.samples[d.Name].Middle; middle != "" {
			noise[d.Serial] = middle
		}
	}
	return noise
}
