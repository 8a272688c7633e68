package probes

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"okenode/probes/result"
)

func TestAHungCheckIsUnknownAndNeverRunsTwiceAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		release := make(chan struct{})
		c := &Check{Deadline: time.Minute, Run: func(context.Context) result.Finding {
			n := runs.Add(1)
			<-release
			return result.OK.Say("run %d", n)
		}}
		for range 2 {
			if got := c.Result(t.Context()); got.State != result.Unknown || got.Reason != "CheckTimeout" || runs.Load() != 1 {
				t.Errorf("got %+v after %d runs", got, runs.Load())
			}
		}
		close(release)
		synctest.Wait()
		if got := c.Result(t.Context()); got.Message != "run 2" {
			t.Errorf("got %+v, want a fresh answer", got)
		}
	})
}
