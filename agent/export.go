package agent

import (
	"context"
	"sync"
	"time"

	"okenode/agent/metrics"
	"okenode/agent/report"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// heartbeat is how often the textfile is written when nothing changes.
	heartbeat = time.Minute
	// textfileDelay gathers changes, and keeps the work out of the way of the patch that reports them.
	textfileDelay = time.Second
)

// export keeps the metrics available. Its trouble is logged once, and is no reason to stop.
func (d *Daemon) export(ctx context.Context, s metrics.Settings) {
	registry := metrics.Registry(d.Version, func() (report.Report, []result.Reading) {
		if ctx.Err() != nil {
			return d.board.snapshot().Stop(), nil
		}
		return d.board.snapshot(), d.board.measurements()
	})
	if s.Listen != metrics.Off {
		go func() {
			var once sync.Once
			for ok := true; ok; ok = host.Sleep(ctx, heartbeat) {
				if err := metrics.Serve(ctx, s.Listen, registry); err != nil {
					once.Do(func() {
						d.Log.Warn("cannot serve the metrics; okenode keeps trying, or set metrics.listen: " + err.Error())
					})
				}
			}
		}()
	}
	var once sync.Once
	for running := s.Textfile != metrics.Off; running; {
		select {
		case <-ctx.Done():
		case <-time.After(heartbeat):
		case <-d.board.exportable:
			host.Sleep(ctx, textfileDelay)
		}
		running = ctx.Err() == nil // the last one says that we have stopped
		if err := metrics.Write(d.Machine.Path(s.Textfile), registry); err != nil {
			once.Do(func() { d.Log.Warn("cannot write metrics.textfile: " + err.Error()) })
		}
	}
}
