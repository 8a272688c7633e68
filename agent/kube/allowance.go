package kube

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"
)

// errSuperseded ends a write that a newer intent has overtaken before it was sent.
var errSuperseded = errors.New("there is a newer report")

// awaitTurn waits until the rate limit allows a write. It gives way to a new intent, which may be a fault:
// pods would land while its cordon waited behind an older report.
func (r *Reporter) awaitTurn(ctx context.Context, limit *rate.Limiter) error {
	turn := limit.Reserve()
	delay := turn.Delay()
	if delay == 0 {
		return nil
	}
	select {
	case <-time.After(delay):
		return nil
	case r.intent = <-r.Link.Intents:
		turn.Cancel() // the next write gets this turn, so a report that keeps changing still goes out
		r.intentIsNew = true
		return errSuperseded
	case <-ctx.Done():
		return ctx.Err()
	}
}
