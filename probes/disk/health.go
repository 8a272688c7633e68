package disk

import (
	"okenode/probes/host"
)

// Facts is what one probe found of the disks, the arrays and the filesystems.
type Facts struct {
	record  Record
	mounts  host.Mounts
	err     error
	booting bool
	disks   []smart
	arrays  []array
	spaces  []space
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
	f.arrays = f.readArrays(h)
	f.spaces = f.readSpaces(h)
	return f
}
