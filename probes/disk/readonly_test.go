package disk

import (
	"testing"

	"okenode/probes/internal/probetest"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

func TestFullOrReadOnlyArrayFails(t *testing.T) {
	fakehost.WithOwnMounts(t, func(t *testing.T) {
		for reason, spoil := range map[string]func(fakehost.Disk){"DiskFull": fakehost.Disk.Fill, "DiskReadOnly": fakehost.Disk.Freeze} {
			h := fakehost.New(t, files{"/sys/block/": ""}.With(recorded, onArray))
			spoil(h.SmallDisk("/mnt/nvme"))
			f := Look(h.Host)
			f.spaces[0].used = 0 // whatever this machine has left
			probetest.Want(t, Space(f), result.Failed.Because(result.Reason{Code: reason}, "/mnt/nvme").On("/mnt/nvme"))
		}
	})
}
