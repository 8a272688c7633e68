package packages

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/result"
)

const jobTimeout = time.Hour

// lockHolder captures the process ID in apt's, dpkg's and dnf's messages about a lock.
var lockHolder = regexp.MustCompile(`(?:held by process|process with pid|already locked by) (\d+)`)

// runJob runs the package manager. If it fails with output that matches lockError, whose groups name the lock,
// the error is a finding that names the holder. The runner then retries; okenode never removes a lock.
func (n *Node) runJob(ctx context.Context, m *step.Machine, job step.Job, lockError *regexp.Regexp) (string, error) {
	job.Timeout = jobTimeout
	out, err := m.RunJob(ctx, job)
	lock := lockError.FindStringSubmatch(out)
	if err == nil || lock == nil {
		n.lockedSince = time.Time{}
		return out, err
	}
	if n.lockedSince.IsZero() {
		n.lockedSince = time.Now()
	}
	holder := "another process"
	if pid := lockHolder.FindStringSubmatch(out); pid != nil {
		holder = fmt.Sprintf("%s (pid %s)", m.Text("/proc/"+pid[1]+"/comm"), pid[1])
	}
	state, waited := result.Waiting, time.Since(n.lockedSince)
	if waited > n.Settings.LockTimeout {
		state = result.Failed
	}
	lockName := strings.Join(lock[1:], "")
	return out, state.
		Because(ReasonPackageLockHeld, "%s holds %s; waited %v", holder, lockName, waited.Truncate(time.Second)).
		Fix("%s", ReasonPackageLockHeld.Remedy).Err()
}
