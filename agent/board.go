package agent

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

const (
	maxTimeline = 20
	maxEvents   = 64
)

// board holds the report, and passes each change of it on: to the status file, systemd's status
// line, the journal, the console and the reporter.
type board struct {
	host    *host.Host
	log     *zap.Logger
	console func(line string)
	// changed wakes the reporter, and exportable the textfile's writer.
	changed, exportable chan struct{}
	events              chan result.Notice

	mu       sync.Mutex
	report   report.Report
	nodeSeen bool
	// unsaved is set while the status file cannot be written.
	unsaved bool
	// said holds, by result, what has been logged since it last passed, so that a retry is quiet.
	said map[string][]string
	// lastTried holds, by step, the last change that was started.
	lastTried map[string]string
	// alarms holds each check's fault or warning until the check is fine again, so that neither a
	// restart nor a spell of not knowing loses when it began, or that its end is worth an event.
	alarms map[string]result.Finding
	// readings are by group of checks.
	readings map[string][]result.Reading
}

func newBoard(h *host.Host, log *zap.Logger, console func(string)) *board {
	b := &board{host: h, log: log, console: console, report: report.New(nil, nil),
		changed: make(chan struct{}, 1), exportable: make(chan struct{}, 1), events: make(chan result.Notice, maxEvents),
		said: map[string][]string{}, lastTried: map[string]string{}, alarms: map[string]result.Finding{}, readings: map[string][]result.Reading{}}
	earlier := report.StatusFile.LoadOrZero(h) // that of the daemon before this one, in this boot
	for _, res := range earlier.Checks {
		if alarming(res.State) {
			b.alarms[res.Name] = res.Finding
		}
	}
	b.update(func(r *report.Report) {
		r.PID, r.BootID, r.HostSerial, r.Hostname = os.Getpid(), h.BootID(), instance.HostSerial(h), h.Text("/proc/sys/kernel/hostname")
		r.Timeline, r.Node, r.Cordon, r.CordonNote = earlier.Timeline, earlier.Node, earlier.Cordon, earlier.CordonNote
		r.Checks = []result.Result{{Name: configCheck, Finding: result.Unseen}}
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

func (b *board) setOutcome(o probes.Outcome) {
	b.update(func(r *report.Report) {
		r.TakeDevices(o.Group, o.Devices)
		b.readings[o.Group] = o.Readings
		for _, n := range o.Notices {
			b.notice(n)
		}
		for _, res := range o.Results {
			r.Checks = b.set(r.Checks, "check", res)
		}
	})
}

func (b *board) measurements() []result.Reading {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(b.readings))...)
}

func (b *board) observeNode(f result.Finding, node string, cordon lifecycle.Status) {
	b.update(func(r *report.Report) {
		if node != "" {
			b.sayCordon(r.Cordon, cordon)
			r.Node, r.Cordon, r.CordonNote, b.nodeSeen = node, cordon.By, cordon.Note, true
		}
		r.Checks = b.set(r.Checks, "check", result.Result{Name: report.NodeCheck, Finding: f.Redacted()})
	})
}

func (b *board) update(change func(*report.Report)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before, r := b.copy(), &b.report
	change(r)
	r.Phase, r.Holds = report.PhaseOf(*r, b.nodeSeen), nil
	if b.nodeSeen && r.Phase != report.Starting { // until then nearly everything would be one
		r.Holds = report.HoldsOf(*r)
	}
	if n := len(r.Timeline); r.Phase != report.Starting && (n == 0 || r.Timeline[n-1].Phase != r.Phase) {
		r.Timeline = append(r.Timeline[max(0, n+1-maxTimeline):], report.Entry{Phase: r.Phase, At: time.Now().UTC().Truncate(time.Second)})
		b.log.Info("phase "+string(r.Phase), zap.String("phase", string(r.Phase)))
		if r.Phase == report.Ready {
			b.console(r.Line())
		}
	}
	changed := !reflect.DeepEqual(before, *r)
	if changed || b.unsaved {
		b.save()
	}
	if !changed {
		return
	}
	_, _ = daemon.SdNotify(false, "STATUS="+strings.ReplaceAll(r.Line(), "\n", " ")) // there may be no systemd
	wake(b.changed)
	wake(b.exportable)
}

// save never leaves an older report to pass for this one. On a full disk, that one's room takes a line that says so.
func (b *board) save() {
	file := b.host.Path(report.StatusFile.Path)
	write := func(r report.Report) error { // it does not outlive the boot, so nothing is synced
		data, _ := json.Marshal(r) // it holds nothing that cannot be marshalled
		if err := os.WriteFile(file+".new", data, 0o644); err != nil {
			return err
		}
		return os.Rename(file+".new", file)
	}
	err := write(b.report)
	if err != nil && !b.unsaved {
		b.log.Error("cannot write the status: " + err.Error())
	}
	if b.unsaved = err != nil; b.unsaved {
		short := report.New(nil, []result.Result{{Name: "daemon.status", Finding: result.Failed.Because(ReasonStatusNotWritten, "the daemon runs, and cannot write its report: %v", err).
			Fix("See `df /run`, and free some. Until then the journal and the Node have the report.")}})
		short.Phase, short.PID = b.report.Phase, b.report.PID
		_ = errors.Join(os.Remove(file), write(short)) // the journal has the cause
	}
}

func (b *board) set(results []result.Result, kind string, res result.Result) []result.Result {
	i := slices.IndexFunc(results, func(old result.Result) bool { return old.Name == res.Name })
	if i < 0 {
		i, results = len(results), append(results, result.Result{Finding: result.Unseen})
	}
	old := results[i]
	if kind == "check" && alarming(res.State) {
		if same := b.alarms[res.Name]; res.Since.IsZero() && same.Reason == res.Reason {
			res.Since = same.Since
		}
		if res.Since.IsZero() {
			res.Since = time.Now().UTC().Truncate(time.Second)
		}
		b.alarms[res.Name] = res.Finding
	}
	for _, note := range res.Notes {
		if !slices.Contains(old.Notes, note) {
			b.log.Info(res.Name+" note: "+note, zap.String(kind, res.Name))
		}
	}
	b.say(kind, old, res)
	// While a retry runs, why the last try failed is still the news.
	if retry := res.State == result.Running && res.Message == b.lastTried[res.Name]; retry && old.Reason != "" && !old.State.Passes() {
		res.Finding = old.Finding
	} else if res.State == result.Running {
		b.lastTried[res.Name] = res.Message
	}
	results[i] = res
	return results
}

func alarming(s result.State) bool { return s.Bad() || s == result.Warning }

// wake leaves a signal on a channel with room for one.
func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
