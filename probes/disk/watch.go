package disk

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"okenode/probes/host"
)

const (
	// watchGap gathers the mounts of a pod that starts into one probe.
	watchGap = time.Second
	// noTimeout lets the daemon sleep for as long as no mount changes.
	noTimeout = -1
)

// WatchMounts calls changed when one of the node's directories leaves the array or comes back, until ctx ends.
func WatchMounts(ctx context.Context, h *host.Host, changed func()) error {
	// Not an os.File: Go's own poller would take the events.
	table, err := unix.Open(h.Path("/proc/self/mountinfo"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(table)
	// The end of ctx closes this pipe, which ends the poll.
	ended, end, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ended.Close()
	defer end.Close()
	defer context.AfterFunc(ctx, func() { _ = end.Close() })()
	awaited := []unix.PollFd{{Fd: int32(table), Events: unix.POLLPRI}, {Fd: int32(ended.Fd()), Events: unix.POLLIN}}

	before := readOffArray(h)
	changed() // for what happened before the watch began
	for host.Sleep(ctx, watchGap) {
		events, err := unix.Poll(awaited, noTimeout)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		if events <= 0 || ctx.Err() != nil {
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
