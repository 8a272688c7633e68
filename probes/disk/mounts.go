package disk

import (
	"strings"
	"time"

	"okenode/probes/check"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

// RecordFile is the stored Record.
var RecordFile = state.Of[Record](state.Array)

const (
	// BootWindow is how long after boot disks may still be appearing.
	BootWindow = 3 * time.Minute
)

// Record is what the boot volume remembers of the array. The disks decide what exists; this
// only names what is gone, and permits finishing an array that was interrupted.
type Record struct {
	host.Versioned
	UUID    string   `json:"uuid"`
	Serials []string `json:"serials"`
	// Unfinished is set from the moment the disks were proven blank until mkfs has ended.
	Unfinished bool `json:"unfinished,omitempty"`
	// Noise is set with Unfinished. It has Content.Middle, by serial, for each new disk that did not read as erased.
	Noise map[string]string `json:"noise,omitempty"`
	// Replaces is the UUID of an earlier array whose disks came back blank.
	Replaces   string `json:"replaces,omitempty"`
	MountPoint string `json:"mountPoint,omitempty"`
	// Adopted is set for someone else's filesystem, whose UUID is Filesystem. The node's directories lie in Home.
	Adopted    bool   `json:"adopted,omitempty"`
	Filesystem string `json:"filesystem,omitempty"`
	Home       string `json:"home,omitempty"`
	// Binds are the directories that belong on the array, once they have been put there.
	Binds []string `json:"binds,omitempty"`
}

// MountsCheck declares disk.mounts.
var MountsCheck = check.Check[*Facts]{
	Name:    "disk.mounts",
	Summary: "The directories of kubelet and CRI-O are mounted from the array.",
	Reasons: []result.Reason{ReasonNotOnArray, ReasonNoArray},
	Judge:   Mounts,
}

// Mounts is the disk.mounts check: kubelet's and CRI-O's directories really sit on the array.
func Mounts(f *Facts) result.Finding {
	record, mounts := f.record, f.mounts
	if f.err != nil {
		return result.NotChecked("disk.array")
	}
	if len(record.Binds) == 0 {
		return result.Skipped.Because(ReasonNoArray, "okenode has put no directory on an array")
	}
	offArray := record.offArray(mounts)
	if len(offArray) == 0 {
		return result.OK.Say("%s are on the array", strings.Join(record.Binds, ", "))
	}
	verb := "is"
	if len(offArray) > 1 {
		verb = "are"
	}
	state := result.Failed
	if f.booting {
		state = result.Waiting
	}
	return state.Because(ReasonNotOnArray,
		"%s %s not mounted from the array at %s", strings.Join(offArray, ", "), verb, record.MountPoint)
}

// offArray returns the directories that belong on the array and are not on it.
func (r Record) offArray(mounts host.Mounts) (dirs []string) {
	array, mounted := mounts.At(r.MountPoint)
	for _, dir := range r.Binds {
		m, _ := mounts.At(dir)
		if !mounted || m.Device != array.Device {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
