package agent

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"

	"okenode/agent/report"
	"okenode/probes/host"
	"okenode/probes/result"
)

// statusRetry is how often a status that could not be written is tried again.
const statusRetry = 5 * time.Second

// statusFile keeps the report where `okenode status` reads it, and its first line in `systemctl status`.
type statusFile struct {
	host *host.Host
	log  *zap.Logger
	// unwritten is the latest report, while it cannot be written.
	unwritten *report.Report
}

// run writes each report that it gets to, until ctx has ended and none is left.
func (f *statusFile) run(ctx context.Context, reports <-chan report.Report, flush flushes) {
	for ctx.Err() == nil || len(reports) > 0 {
		var retry <-chan time.Time
		if f.unwritten != nil {
			retry = time.After(statusRetry)
		}
		select {
		case <-ctx.Done():
		case r := <-reports:
			f.write(r)
		case done := <-flush:
			select {
			case r := <-reports:
				f.write(r)
			default:
			}
			close(done)
		case <-retry:
			f.write(*f.unwritten)
		}
	}
}

// write never leaves an older report to pass for this one. On a full disk, the older one's room takes a line
// that says so.
func (f *statusFile) write(r report.Report) {
	err := report.StatusFile.Save(f, r)
	_, _ = daemon.SdNotify(false, "STATUS="+strings.ReplaceAll(r.Line(), "\n", " ")) // there may be no systemd
	if err == nil {
		f.unwritten = nil
		return
	}
	if f.unwritten == nil {
		f.log.Error("cannot write the status: " + err.Error())
	}
	f.unwritten = &r

	finding := result.Failed.Because(ReasonStatusNotWritten, "the daemon runs, and cannot write its report: %v", err)
	short := report.New(nil, []result.Result{{Name: statusCheck, Finding: finding}})
	short.Phase, short.PID, short.PIDStart = r.Phase, r.PID, r.PIDStart
	_ = errors.Join(os.Remove(f.host.Path(report.StatusFile.Path)), report.StatusFile.Save(f, short)) // logged above
}

// WriteState replaces the file without syncing it, as it does not outlive the boot.
func (f *statusFile) WriteState(path string, data []byte) error {
	name := f.host.Path(path)
	if err := os.WriteFile(name+".new", data, 0o644); err != nil {
		return err
	}
	return os.Rename(name+".new", name)
}
