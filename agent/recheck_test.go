package agent

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"okenode/agent/service"
	"okenode/test/fakehost"
)

func TestRecheckReachesADaemonOnlyWhileItRuns(t *testing.T) {
	h := fakehost.New(t, nil).Host
	for _, when := range []string{"before the first daemon", "with the pipe that a daemon has left"} {
		if service.Recheck(h) {
			t.Fatalf("a daemon answers %s", when)
		}
		ctx, stop := context.WithCancel(t.Context())
		asked, ended := make(chan struct{}), make(chan error)
		go func() { ended <- awaitRechecks(ctx, h, func() { asked <- struct{}{} }) }()
		for range 2 {
			for !service.Recheck(h) {
				select {
				case err := <-ended:
					t.Fatalf("%s: %v", when, err)
				case <-time.After(time.Millisecond):
				}
			}
			<-asked
		}
		stop()
		if err := <-ended; !errors.Is(err, os.ErrClosed) {
			t.Errorf("it ended with %v", err)
		}
	}
}
