package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

func TestAChildGivesTheStartOfItsOutputAndItsStatus(t *testing.T) {
	var c Child
	for range 2 {
		stdout, stderr, err := c.Run(t.Context(), []string{"sh", "-c", "head -c 3000000 /dev/zero; echo oops >&2; exit 3"})
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 3 || len(stdout) != maxOutput || string(stderr) != "oops\n" || c.Busy() {
			t.Errorf("got %d bytes, %q and %v; busy: %v", len(stdout), stderr, err, c.Busy())
		}
	}
	if _, _, err := c.Run(t.Context(), []string{t.TempDir() + "/missing"}); !errors.Is(err, os.ErrNotExist) || c.Busy() {
		t.Errorf("got %v; busy: %v", err, c.Busy())
	}
}

func TestWhatAChildLeavesBehindBlocksTheNextUntilItIsKilled(t *testing.T) {
	check := func(t *testing.T, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// Orphans come to us, so that we can see how they ended.
	check(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	defer func() { check(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)) }()
	// The grandchild ignores SIGTERM from its birth.
	const start = "trap '' TERM; sleep 600 >/dev/null 2>&1 3>&- & trap - TERM; echo $! >&3; "
	for script, want := range map[string]error{start + "wait": ErrStuck, start + "exit 0": nil} {
		synctest.Test(t, func(t *testing.T) {
			r, w, err := os.Pipe()
			check(t, err)
			defer r.Close()
			defer w.Close()
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			grandchild := make(chan int, 1)
			go func() {
				var pid int
				if _, err := fmt.Fscanln(r, &pid); err != nil || want != nil {
					giveUp()
				}
				grandchild <- pid
			}()
			var c Child
			if _, _, err := c.Run(ctx, []string{"sh", "-c", script}, w); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
			pid := <-grandchild

			time.Sleep(killDelay - time.Second)
			if _, _, err := c.Run(t.Context(), []string{"true"}); !errors.Is(err, ErrStuck) {
				t.Errorf("a second one ran beside the grandchild: %v", err)
			}
			time.Sleep(3 * time.Second)
			var status syscall.WaitStatus
			_, err = syscall.Wait4(pid, &status, 0, nil)
			check(t, err)
			time.Sleep(2 * time.Second)
			if status.Signal() != syscall.SIGKILL || c.Busy() {
				t.Errorf("the grandchild ended with %v; busy: %v", status.Signal(), c.Busy())
			}
		})
	}
}
