package agent

import "context"

// send gives up once ctx has ended: what a worker finds while we interrupt it is no verdict.
func send[T any](ctx context.Context, c chan<- T, value T) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case c <- value:
		return true
	case <-ctx.Done():
		return false
	}
}

// trySend reports whether c had room.
func trySend[T any](c chan<- T, value T) bool {
	select {
	case c <- value:
		return true
	default:
		return false
	}
}

// replace makes value the one that waits in c. c must have room for one, and no other sender.
func replace[T any](c chan T, value T) {
	select {
	case <-c:
	default:
	}
	c <- value
}

// signal leaves a signal in c, unless one waits there.
func signal(c chan<- struct{}) { trySend(c, struct{}{}) }

// flushes asks an output to write all that waits for it. The output closes the channel that it gets when it has.
type flushes chan chan<- struct{}

func (f flushes) request(ctx context.Context) {
	done := make(chan struct{})
	if send(ctx, f, chan<- struct{}(done)) {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}
