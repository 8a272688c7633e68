package storage

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/host"
)

const (
	lockTimeout  = 30 * time.Second
	lockInterval = 50 * time.Millisecond
)

// lockDevices takes the exclusive lock on whole devices. They are opened for writing,
// so that closing them makes udev probe them again.
func lockDevices(ctx context.Context, m *step.Machine, devices ...string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	var held []*os.File
	unlock = func() {
		for _, f := range held {
			_ = f.Close()
		}
	}
	for _, device := range devices {
		f, err := os.OpenFile(m.Path(device), os.O_RDWR, 0)
		if err != nil {
			unlock()
			return nil, err
		}
		held = append(held, f)
		for syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
			if !host.Sleep(ctx, lockInterval) {
				unlock()
				return nil, fmt.Errorf("another program has held the lock on %s for %v", device, lockTimeout)
			}
		}
	}
	return unlock, nil
}
