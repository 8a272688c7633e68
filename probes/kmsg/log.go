// Package kmsg reads the kernel log as it is written, and holds each fault until it is repaired.
package kmsg

import (
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/probes/state"
)

var memoryFile = state.Of[logState](state.KernelLog)

const (
	// maxEntries bounds each check's entries, and so what a flood can cost.
	maxEntries = 48
	// A fault that is seen in serviceBoots boots, none more than historyLasts after the last, needs service.
	serviceBoots = 3
	historyLasts = 30 * 24 * time.Hour
	maxHistory   = 256
)

// Settings is the kernel log's part of the config.
type Settings struct {
	// Drill lets lines that programs write count as the kernel's.
	Drill   bool      `yaml:"drill,omitempty"`
	Classes Overrides `yaml:"classes,omitempty" oneof:"ignore application warning needs-gpu-reset needs-reboot needs-hardware-service"`
}

// Entry is every record of one reason on one device.
type Entry struct {
	Event
	// Line is the first record, as evidence once the log has wrapped.
	Line  string    `json:"line"`
	First time.Time `json:"first,omitzero"`
	// Boot, Sequence and At are the latest record's.
	Boot     string        `json:"boot"`
	Sequence uint64        `json:"sequence"`
	At       time.Duration `json:"at"`
	tally
	Drill bool `json:"drill,omitempty"`
	// Old is set if it was a day old when okenode first ran here.
	Old bool `json:"old,omitempty"`
	// Confirmed is set once NVML has asked for a reset too, and Reset once the driver has told of one.
	Confirmed bool `json:"confirmed,omitempty"`
	Reset     bool `json:"reset,omitempty"`

	// changed is when this process last learnt something of it. Only a later look at the device counts.
	changed time.Time
	// told is the count that the last notice covered.
	told int
}

// tally counts an event that may be logged in two wordings.
type tally struct {
	Records int `json:"records"`
	Echoes  int `json:"echoes,omitempty"`
}

func (t *tally) add(e Event) {
	if e.echo {
		t.Echoes++
	} else {
		t.Records++
	}
}

// Count is how often it happened.
func (t tally) Count() int { return max(t.Records, t.Echoes) }

// recurrence is a fault's history across boots.
type recurrence struct {
	Reason string    `json:"reason"`
	Device string    `json:"device,omitempty"`
	Boots  []string  `json:"boots"`
	Last   time.Time `json:"last"`
}

// logState is stored as a whole, so that the position and what was made of it never disagree.
type logState struct {
	host.Versioned
	// Host is the host's serial. A boot volume or an image may move to other hardware.
	Host string `json:"host"`
	Boot string `json:"boot"`
	// Next is the first sequence number that has not been read.
	Next    uint64       `json:"next"`
	Entries []*Entry     `json:"entries"`
	History []recurrence `json:"history,omitempty"`
}

// Log is the kernel log and what it has shown.
type Log struct {
	Host     *host.Host
	Settings Settings
	// PortWindow is how long after boot an adapter's warnings are part of coming up.
	PortWindow time.Duration
	Keep       state.Queue
	// News, if set, is told when a verdict may have changed, with the subject concerned. It must not block.
	News func(subject string)

	mu sync.Mutex
	logState
	classifier
	classes overrides
	// seen is where this reading of the log began to be new.
	seen     uint64
	firstRun bool
	err      error
}

// resume loads the state the first time.
func (l *Log) resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Version == 0 {
		var err error
		l.classes = l.Settings.Classes.parse()
		l.logState, err = memoryFile.Load(l.Host)
		serial, boot := instance.HostSerial(l.Host), l.Host.BootID()
		if l.firstRun = l.Version == 0 || serial != "" && serial != l.logState.Host; l.firstRun {
			l.logState = logState{Versioned: host.V1, Host: serial}
		}
		if l.Boot != boot && boot != "" { // a captured tree may not tell
			l.Boot, l.Next = boot, 0
		}
		l.Entries = slices.DeleteFunc(l.Entries, func(e *Entry) bool { return e == nil || e.Drill && !l.Settings.Drill })
		for _, e := range l.Entries {
			e.told = e.Count()
		}
		if err != nil {
			l.note(record{at: l.Host.Uptime()}, "StateLost", memoryFile.Path+" was unreadable, damaged or a newer okenode's, so faults that the kernel log no longer holds may be forgotten")
		}
	}
	l.seen = l.Next
}

// note enters a warning of our own.
func (l *Log) note(r record, reason, meaning string) {
	l.enter(record{sequence: r.sequence, at: r.at}, Event{Kind: "log", Check: "host.log", Reason: reason, Class: Warning, Meaning: meaning})
}

func (l *Log) add(r record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.numbered {
		if r.sequence < l.seen {
			return
		}
		// On a machine that is new to us, the start of the log may be months gone.
		if r.sequence > l.Next && !l.Host.Partial() && (l.Next > 0 || !l.firstRun) {
			l.note(r, "RecordsLost", "the kernel overwrote records before they were read, so a fault may have been missed")
		}
		l.Next = max(l.Next, r.sequence+1)
	}
	if r.user && !l.Settings.Drill {
		return
	}
	e, ok := l.classify(r)
	switch {
	case !ok:
	case e.Class == Cleared:
		l.reset(e, r.user)
	case e.Kind == "fs" && !l.vital(e.Device):
		e.Class = Warning
		fallthrough
	default:
		l.enter(r, e)
	}
}

// vital tells the node's own filesystems from a pod's volume, which stops whenever it is detached by force.
func (l *Log) vital(name string) bool {
	mounts, _ := l.Host.Mounts()
	root, known := mounts.At("/")
	return !known || strings.HasPrefix(name, "md") || strings.HasPrefix(name, "nvme") ||
		path.Base(root.Source) == name || l.Host.Text("/sys/class/block/"+name+"/dev") == root.Device
}

// reset notes that a GPU, or every GPU and switch, has been reset. A drill repairs only drills.
func (l *Log) reset(cleared Event, drill bool) {
	for _, e := range l.Entries {
		concerned := strings.HasPrefix(e.Check, "gpu.") && (cleared.Device == "" || e.Device == cleared.Device) && (e.Drill || !drill)
		if concerned && !e.Reset && (l.class(e) == NeedsReset && !cleared.noReset || e.Code == xidRecovery) {
			e.Reset, e.changed = true, time.Now()
			l.tell(e)
		}
	}
}

func (l *Log) tell(e *Entry) {
	if subject, _, _ := strings.Cut(e.Check, "."); l.News != nil {
		l.News(subject)
	}
}

func (l *Log) class(e *Entry) Class { return l.classes.apply(e.Event) }

func (l *Log) enter(r record, event Event) {
	i := slices.IndexFunc(l.Entries, func(e *Entry) bool {
		return e.Reason == event.Reason && e.Device == event.Device && e.Drill == r.user
	})
	if i < 0 {
		if !l.makeRoom(event) {
			return
		}
		i, l.Entries = len(l.Entries), append(l.Entries, &Entry{Event: event, Drill: r.user})
	}
	e := l.Entries[i]
	worse := event.Class.rank() > e.Class.rank() || e.Check == "rdma.log" && !e.Class.fault() && e.At < l.PortWindow && r.at >= l.PortWindow
	if e.Count() > 0 && event.Class.rank() < e.Class.rank() && e.Boot == l.Boot && !e.Reset {
		return // a milder record neither renews a fault nor ends it
	}
	news := e.Count() == 0 || worse || e.Boot != l.Boot || e.Reset || e.Old
	if news {
		age := max(0, l.now(r.at)-r.at)
		if e.Count() == 0 || worse || e.Old && age < warningLasts {
			e.Line = strings.Clone(result.Plain(r.text, 300))
			if !l.Host.Partial() {
				e.First = l.Host.Now().Add(-age).UTC().Truncate(time.Second)
			}
		}
		e.Old = l.firstRun && age >= warningLasts
	}
	e.Event, e.Boot, e.Sequence, e.At = event, l.Boot, r.sequence, r.at
	e.Confirmed, e.Reset, e.changed = false, false, time.Now()
	if e.add(event); news {
		l.remember(e)
		l.tell(e)
	}
}

// now is the time since boot, which a captured tree may not tell.
func (l *Log) now(otherwise time.Duration) time.Duration {
	if !l.Host.Exists("/proc/uptime") {
		return otherwise
	}
	return l.Host.Uptime()
}

// makeRoom drops a check's mildest entry for a graver one.
func (l *Log) makeRoom(event Event) bool {
	class, count, mildest := l.classes.apply(event), 0, -1
	for i, e := range l.Entries {
		if e.Check == event.Check {
			if count++; mildest < 0 || l.class(e).rank() < l.class(l.Entries[mildest]).rank() {
				mildest = i
			}
		}
	}
	if count >= maxEntries && class.rank() > l.class(l.Entries[mildest]).rank() {
		l.Entries, count = slices.Delete(l.Entries, mildest, mildest+1), count-1
	}
	return count < maxEntries && class != Ignore
}

func (l *Log) history(e *Entry) *recurrence {
	if i := slices.IndexFunc(l.History, func(r recurrence) bool { return r.Reason == e.Reason && r.Device == e.Device }); i >= 0 && !e.Drill {
		return &l.History[i]
	}
	return nil
}

func (l *Log) remember(e *Entry) {
	if e.Drill || !l.class(e).fault() {
		return
	}
	l.History = slices.DeleteFunc(l.History, func(r recurrence) bool { return l.Host.Now().Sub(r.Last) > historyLasts && !l.Host.Partial() })
	if l.history(e) == nil {
		l.History = append(l.History[max(0, len(l.History)+1-maxHistory):], recurrence{Reason: e.Reason, Device: e.Device})
	}
	r := l.history(e)
	if r.Last = l.Host.Now().UTC().Truncate(time.Second); !slices.Contains(r.Boots, l.Boot) {
		r.Boots = append(r.Boots[max(0, len(r.Boots)+1-serviceBoots):], l.Boot)
	}
}
