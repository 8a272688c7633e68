package host

import (
	"bytes"
	"context"
	"errors"
	"os"
	"syscall"
)

// WatchDevices calls changed with the subsystem of each device that the kernel adds, removes or
// changes. It returns when ctx ends or the subscription breaks.
func WatchDevices(ctx context.Context, changed func(subsystem string)) error {
	const kind = syscall.SOCK_RAW | syscall.SOCK_CLOEXEC | syscall.SOCK_NONBLOCK
	fd, err := syscall.Socket(syscall.AF_NETLINK, kind, syscall.NETLINK_KOBJECT_UEVENT)
	if err != nil {
		return err
	}
	events := os.NewFile(uintptr(fd), "uevents")
	defer events.Close()
	defer context.AfterFunc(ctx, func() { _ = events.Close() })()
	if err := syscall.Bind(fd, &syscall.SockaddrNetlink{Family: syscall.AF_NETLINK, Groups: 1}); err != nil {
		return err
	}
	for event := make([]byte, 4096); ; {
		n, err := events.Read(event)
		if errors.Is(err, syscall.ENOBUFS) { // a burst overran the socket; the timers cover what was lost
			continue
		}
		if err != nil {
			return err
		}
		_, rest, _ := bytes.Cut(event[:n], []byte("\x00SUBSYSTEM="))
		subsystem, _, _ := bytes.Cut(rest, []byte{0})
		changed(string(subsystem))
	}
}
