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

// keepDelay lets the report of a fault go out before the disk is asked to store it. A crash in
// between loses nothing: the position in the kernel log is in the same file.
const keepDelay = 200 * time.Millisecond

// keepRetry is for a write that failed, since a probe may have nothing new to keep for days.
const keepRetry = time.Minute

// keeper stores what the probes remember, so that no probe waits for a disk.
type keeper struct {
	machine *step.Machine
	log     *zap.Logger
	due     chan struct{}

	mu     sync.Mutex
	latest map[string]string
}

func newKeeper(m *step.Machine, log *zap.Logger) *keeper {
	return &keeper{machine: m, log: log, due: make(chan struct{}, 1), latest: map[string]string{}}
}

func (k *keeper) keep(path string, data []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.latest[path] = string(data) + "\n"
	wake(k.due)
}

// run writes what has changed, and once more when ctx ends.
func (k *keeper) run(ctx context.Context) {
	written, failing := map[string]string{}, map[string]bool{}
	var retry <-chan time.Time
	for running := true; running; {
		select {
		case <-ctx.Done():
		case <-k.due:
		case <-retry:
		}
		running = host.Sleep(ctx, keepDelay)
		k.mu.Lock()
		latest := maps.Clone(k.latest)
		k.mu.Unlock()
		for path, content := range latest {
			if written[path] == content {
				continue
			}
			err := k.machine.Write(step.File{Path: path, Content: content})
			if err == nil {
				written[path] = content
			} else if !failing[path] {
				k.log.Warn("a restart may forget what the checks have seen: " + err.Error())
			}
			if failing[path] = err != nil; err != nil {
				retry = time.After(keepRetry)
			}
		}
	}
}
