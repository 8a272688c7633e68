package agent

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"okenode/agent/service"
	"okenode/probes/host"
)

const lockPath = host.RunDir + "/daemon.lock"

// lockMachine makes this the machine's one daemon, until the file is closed.
func lockMachine(h *host.Host) (*os.File, error) {
	lock, err := openLock(h)
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w; run okenode as root", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; the daemon must be able to write to %s", err, host.RunDir)
	}
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, errors.Join(errors.New("the daemon already runs; see `okenode status`"), lock.Close())
	}
	if err := service.MakeGPULocks(h); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func openLock(h *host.Host) (*os.File, error) {
	if err := os.MkdirAll(h.Path(host.RunDir), 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(h.Path(lockPath), os.O_CREATE|os.O_RDWR, 0o600)
}
