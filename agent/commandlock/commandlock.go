// Package commandlock lets one of `okenode join`, `leave` and `upgrade` change the machine at a time.
package commandlock

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"okenode/probes/host"
	"okenode/probes/result"
)

// lockPath names the holder. The lock is the kernel's and ends with its process, so the file itself
// means nothing, and is never removed.
const lockPath = host.RunDir + "/command.lock"

// Take fails at once if another command has the lock. release may be called more than once.
func Take(h *host.Host, command, user string) (release func(), err error) {
	if err := os.MkdirAll(h.Path(host.RunDir), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(h.Path(lockPath), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	release = sync.OnceFunc(func() { _ = file.Close() }) // nothing in it needs to last

	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		release()
		holder := cmp.Or(result.Plain(h.Text(lockPath), 200), "another okenode command")
		return nil, fmt.Errorf("%s is changing this machine; run this again once it has ended. "+
			"Nothing was changed", holder)
	}
	if err != nil {
		release()
		return nil, fmt.Errorf("cannot lock %s: %w", lockPath, err)
	}

	// On a full /run the lock still holds, and only the holder goes unnamed.
	_ = file.Truncate(0)
	_, _ = fmt.Fprintf(file, "`okenode %s` (pid %d, run by %s at %s)\n",
		command, os.Getpid(), user, time.Now().Format(time.DateTime))
	return release, nil
}
