package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"okenode/probes/host"
)

// recheckPath is a pipe that has the daemon run its checks. Unlike a signal, it cannot hit
// another process that has taken a dead daemon's id.
const recheckPath = host.RunDir + "/recheck"

// Recheck asks the daemon to look again, and reports whether one runs.
func Recheck(h *host.Host) bool {
	pipe, err := os.OpenFile(h.Path(recheckPath), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer pipe.Close()
	_, err = pipe.WriteString("\n")
	return err == nil
}

func awaitRechecks(ctx context.Context, h *host.Host, recheck func()) error {
	if err := syscall.Mkfifo(h.Path(recheckPath), 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	pipe, err := os.OpenFile(h.Path(recheckPath), os.O_RDWR, 0) // being a writer too, it never reads the end
	if err != nil {
		return err
	}
	defer pipe.Close()
	defer context.AfterFunc(ctx, func() { _ = pipe.Close() })()
	for buffer := make([]byte, 64); ; recheck() {
		if _, err := pipe.Read(buffer); err != nil {
			return err
		}
	}
}
