package system

import (
	"bytes"
	"context"
	"os"
	"syscall"

	"okenode/probes/host"
)

// unitStates is where systemd keeps a link, invocation:UNIT, for as long as each run of a unit lasts.
const unitStates = "/run/systemd/units"

// Watch calls changed when kubelet or CRI-O starts or ends. It returns when ctx ends or the watch breaks.
// systemd's own signals would wake the daemon for every change of every container.
func Watch(ctx context.Context, h *host.Host, changed func()) error {
	fd, err := syscall.InotifyInit1(syscall.IN_CLOEXEC | syscall.IN_NONBLOCK)
	if err != nil {
		return err
	}
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	defer context.AfterFunc(ctx, func() { _ = events.Close() })()
	const startsAndStops = syscall.IN_CREATE | syscall.IN_MOVED_TO | syscall.IN_DELETE
	if _, err := syscall.InotifyAddWatch(fd, h.Path(unitStates), startsAndStops); err != nil {
		return err
	}
	buffer := make([]byte, 4096)
	for {
		n, err := events.Read(buffer)
		if err != nil {
			return err
		}
		if mentions(buffer[:n], "kubelet.service") || mentions(buffer[:n], "crio.service") {
			changed()
		}
	}
}

// mentions reports whether one of the inotify events is about the unit's link.
func mentions(events []byte, unit string) bool {
	return bytes.Contains(events, []byte("invocation:"+unit+"\x00"))
}
