package agent

import (
	"context"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"okenode/bootstrap/step"
	"okenode/probes/host"
)

const (
	// storeDelay lets the report of a fault go out before the disk is asked to store it. A crash in
	// between loses nothing: the position in the kernel log is in the same file as the fault.
	storeDelay = 200 * time.Millisecond
	// storeRetry is for a write that failed, since a check may have nothing new to store for days.
	storeRetry = time.Minute
)

// fileQueue stores what the checks and the loop remember, so that neither waits for a disk.
type fileQueue struct {
	due chan struct{}

	mu sync.Mutex
	// latest is each file's content, by path.
	latest map[string]string
}

func newFileQueue() *fileQueue {
	return &fileQueue{due: make(chan struct{}, 1), latest: map[string]string{}}
}

// enqueue is a state.Queue.
func (q *fileQueue) enqueue(path string, data []byte) {
	content := string(data) + "\n"
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.latest[path] != content {
		q.latest[path] = content
		signal(q.due)
	}
}

// run writes what has changed, and once more when ctx ends.
func (q *fileQueue) run(ctx context.Context, m *step.Machine, log *zap.Logger) {
	written, failing := map[string]string{}, map[string]bool{}
	var retry <-chan time.Time
	for running := true; running; {
		select {
		case <-ctx.Done():
		case <-q.due:
		case <-retry:
		}
		running = host.Sleep(ctx, storeDelay)
		for path, content := range q.contents() {
			if written[path] == content {
				continue
			}
			err := m.Write(step.File{Path: path, Content: content})
			if err == nil {
				written[path], failing[path] = content, false
				continue
			}
			if !failing[path] {
				log.Warn("a restart may forget what the checks have seen: " + err.Error())
			}
			failing[path], retry = true, time.After(storeRetry)
		}
	}
}

func (q *fileQueue) contents() map[string]string {
	q.mu.Lock()
	defer q.mu.Unlock()
	return maps.Clone(q.latest)
}
