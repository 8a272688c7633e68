package service

import (
	"os"
	"syscall"

	"okenode/probes/host"
)

// RecheckPath is a pipe that makes the daemon run its checks. Unlike a signal, it cannot hit
// another process that has taken a dead daemon's id.
const RecheckPath = host.RunDir + "/recheck"

// Recheck asks the daemon to run its checks now, and reports whether one runs.
func Recheck(h *host.Host) bool {
	pipe, err := os.OpenFile(h.Path(RecheckPath), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer pipe.Close()
	_, err = pipe.WriteString("\n")
	return err == nil
}
