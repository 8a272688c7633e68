package disk

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"okenode/probes/host"
)

const (
	// watchGap gathers the mounts of a pod that starts into one probe.
	watchGap = time.Second
	// pollMilliseconds bounds how long the watch outlives its context.
	pollMilliseconds = 10_000
)

// WatchMounts calls changed when one of the node's directories leaves the array or comes back, until ctx ends.
func WatchMounts(ctx context.Context, h *host.Host, changed func()) error {
	// Not an os.File: Go's own poller would take the events.
	table, err := unix.Open(h.Path("/proc/self/mountinfo"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(table)
	before := readOffArray(h)
	changed() // for what happened before the watch began
	for host.Sleep(ctx, watchGap) {
		events, err := unix.Poll([]unix.PollFd{{Fd: int32(table), Events: unix.POLLPRI}}, pollMilliseconds)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		if events <= 0 {
			continue
		}
		if now := readOffArray(h); !slices.Equal(now, before) {
			before = now
			changed()
		}
	}
	return nil
}

func readOffArray(h *host.Host) []string {
	record := RecordFile.LoadOrZero(h) // disk.array reports either error
	mounts, _ := h.Mounts()
	return record.offArray(mounts)
}
