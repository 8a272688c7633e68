package agent

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/google/renameio/v2"
	"go.uber.org/zap"

	"okenode/agent/report"
	"okenode/probes/host"
	"okenode/probes/result"
)

const maxTimeline = 20

// board holds the report, and passes each change of it on: to the status file, systemd's status
// line, the journal, the console and the reporter.
type board struct {
	host    *host.Host
	log     *zap.Logger
	console func(line string)
	changed chan struct{}

	mu       sync.Mutex
	report   report.Report
	nodeSeen bool
	// said holds, by result, what has been logged since it last passed, so that a retry is quiet.
	said map[string][]string
	// lastTried holds, by step, the last change that was started.
	lastTried map[string]string
}

func newBoard(h *host.Host, log *zap.Logger, console func(string)) *board {
	b := &board{host: h, log: log, console: console, changed: make(chan struct{}, 1), report: report.New(nil, nil),
		said: map[string][]string{}, lastTried: map[string]string{}}
	earlier, _ := host.Load[report.Report](h, report.StatusPath) // a restart keeps this boot's timeline
	b.update(func(r *report.Report) {
		r.PID, r.BootID, r.Timeline = os.Getpid(), h.Text("/proc/sys/kernel/random/boot_id"), earlier.Timeline
		r.Checks = []result.Result{{Name: configCheck, Finding: report.Unseen}}
	})
	return b
}

func (b *board) snapshot() report.Report {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.copy()
}

func (b *board) copy() report.Report {
	r := b.report
	r.Steps, r.Checks, r.Timeline = slices.Clone(r.Steps), slices.Clone(r.Checks), slices.Clone(r.Timeline)
	return r
}

func (b *board) setStep(res result.Result) {
	b.update(func(r *report.Report) { r.Steps = b.set(r.Steps, "step", res) })
}

func (b *board) setCheck(res result.Result) {
	b.update(func(r *report.Report) { r.Checks = b.set(r.Checks, "check", res) })
}

func (b *board) observeNode(f result.Finding, node string) {
	b.update(func(r *report.Report) {
		if node != "" {
			r.Node, b.nodeSeen = node, true
		}
		r.Checks = b.set(r.Checks, "check", result.Result{Name: report.NodeCheck, Finding: f.Redacted()})
	})
}

func (b *board) update(change func(*report.Report)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before, r := b.copy(), &b.report
	change(r)
	r.Phase = report.PhaseOf(*r, b.nodeSeen)
	if n := len(r.Timeline); r.Phase != report.Starting && (n == 0 || r.Timeline[n-1].Phase != r.Phase) {
		r.Timeline = append(r.Timeline[max(0, n+1-maxTimeline):], report.Entry{Phase: r.Phase, At: time.Now().UTC().Truncate(time.Second)})
		b.log.Info("phase "+string(r.Phase), zap.String("phase", string(r.Phase)))
		if r.Phase == report.Ready {
			b.console(r.Line())
		}
	}
	if reflect.DeepEqual(before, *r) {
		return
	}
	data, _ := json.Marshal(r) // it holds nothing that cannot be marshalled
	if err := renameio.WriteFile(b.host.Path(report.StatusPath), data, 0o644); err != nil {
		b.log.Error("cannot write the status: " + err.Error())
	}
	_, _ = daemon.SdNotify(false, "STATUS="+strings.ReplaceAll(r.Line(), "\n", " ")) // there may be no systemd
	wake(b.changed)
}

func (b *board) set(results []result.Result, kind string, res result.Result) []result.Result {
	i := slices.IndexFunc(results, func(old result.Result) bool { return old.Name == res.Name })
	if i < 0 {
		i, results = len(results), append(results, result.Result{Finding: report.Unseen})
	}
	b.say(kind, results[i], res)
	// While a retry runs, why the last try failed is still the news.
	old := results[i]
	if retry := res.State == result.Running && res.Message == b.lastTried[res.Name]; retry && old.Reason != "" && !old.State.Passes() {
		res.Finding = old.Finding
	} else if res.State == result.Running {
		b.lastTried[res.Name] = res.Message
	}
	results[i] = res
	return results
}

// say logs a result once, when it is news.
func (b *board) say(kind string, old, res result.Result) {
	gist := string(res.State) + res.Reason + strings.Join(res.Devices, ",")
	if res.State == result.Running {
		gist += res.Message
	}
	if old.State.Passes() != res.State.Passes() {
		delete(b.said, res.Name)
	}
	if res.State == result.Pending || slices.Contains(b.said[res.Name], gist) {
		return
	}
	if res.State.Passes() {
		delete(b.said, res.Name)
	}
	b.said[res.Name] = append(b.said[res.Name], gist)
	if old.Reason == report.Unseen.Reason && (res.State == result.OK || res.State == result.Skipped) {
		return // all is as it was before the daemon started
	}
	line := report.Describe(res)
	if res.Remedy != "" {
		line += ". Remedy: " + res.Remedy
	}
	level := zap.InfoLevel
	switch {
	case res.State.Bad():
		level = zap.ErrorLevel
	case res.State == result.Warning || res.State == result.Unknown,
		res.State == result.Waiting && res.Remedy != "": // a wait with no remedy is part of every boot
		level = zap.WarnLevel
	}
	b.log.Log(level, line, zap.String(kind, res.Name), zap.String("state", string(res.State)), zap.String("reason", res.Reason),
		zap.String("remedy", res.Remedy), zap.String("devices", strings.Join(res.Devices, " ")))
	if level > zap.InfoLevel && res.State != result.Warning {
		b.console(line)
	}
}

// wake leaves a signal on a channel with room for one.
func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// systemConsole writes to the serial console, where a node that never joined can still be read.
// Lines that it cannot take are dropped: the journal has them too.
func systemConsole() func(string) {
	lines := make(chan string, 32)
	go func() {
		for line := range lines {
			if f, err := os.OpenFile("/dev/console", os.O_WRONLY|syscall.O_NOCTTY, 0); err == nil {
				_, _ = fmt.Fprintf(f, "okenode: %s\r\n", line)
				_ = f.Close()
			}
		}
	}()
	return func(line string) {
		select {
		case lines <- line:
		default:
		}
	}
}
