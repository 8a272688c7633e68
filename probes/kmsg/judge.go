package kmsg

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"okenode/probes/result"
	"okenode/probes/trend"
)

// warningLasts is how long a line that is no fault stays in sight. A fault has no such limit.
const warningLasts = 24 * time.Hour

// Peer is the latest result of a check that looks at the devices themselves.
type Peer struct {
	result.Result
	// Started is when its look began.
	Started time.Time
}

// Facts is what the log holds open.
type Facts struct {
	err      error
	findings map[string][]result.Finding
	// amd is why no Xid can come.
	amd     *result.Finding
	Notices []result.Notice
}

// Look closes the entries that the peers show to be repaired or an operator has acknowledged, and returns the rest.
func (l *Log) Look(peers []Peer, ports []result.Device) *Facts {
	acks := AcksFile.LoadOrZero(l.Host) // a damaged file acknowledges nothing
	l.mu.Lock()
	defer l.mu.Unlock()
	f, now := &Facts{err: l.err, findings: map[string][]result.Finding{}}, l.now(0)
	if i := slices.IndexFunc(peers, func(p Peer) bool { return p.Reason == "NotNVIDIA" }); i >= 0 {
		f.amd = &peers[i].Finding
	}
	l.Entries = slices.DeleteFunc(l.Entries, func(e *Entry) bool {
		class, device := l.class(e), cmp.Or(port(ports, e.Device), e.Device)
		if ack, ok := acks.covering(e); ok {
			f.Notices = append(f.Notices, result.Notice{State: result.OK, Reason: "Acknowledged", Message: strings.TrimSuffix(fmt.Sprintf("%s acknowledged %s; %s", ack.By, e.Headline(), ack.Note), "; ")})
			return true
		}
		if !class.fault() && (class == Ignore || e.Boot != l.Boot || e.Reset) {
			return true
		}
		// A line that means nothing is kept unseen while it keeps coming, or each would be news again.
		over := class.fault() || now-e.At > time.Minute
		if !class.fault() && l.harmless(e, now, ports) {
			return over
		}
		if class == Application {
			if e.told < e.Count() {
				f.Notices = append(f.Notices, result.Notice{State: result.Skipped, Reason: "ApplicationError", Message: strings.TrimSuffix(e.Headline()+", in "+e.Process, ", in ")})
			}
			e.told = e.Count()
			return false
		}
		finding := l.finding(e, class, peers)
		if finding.State.Bad() && offFabric(e, ports, peers) {
			finding.State, finding.Action, finding.Message = result.Warning, "", finding.Message+"; it is not a fabric port"
		}
		if finding.State.Rank() > result.OK.Rank() {
			if device != "" {
				finding = finding.On(device)
			}
			f.findings[e.Check] = append(f.findings[e.Check], finding)
		}
		return finding.State == result.OK && over
	})
	memoryFile.Enqueue(l.Keep, l.logState)
	return f
}

// port returns the name of the fabric port that a line calls device.
func port(ports []result.Device, device string) string {
	for _, p := range ports {
		if device != "" && (p.Address == device || p.Interface == device) {
			return p.ID
		}
	}
	return ""
}

// offFabric is for an adapter's line about a front-end port or a virtual function, or on a machine without a cluster network.
func offFabric(e *Entry, ports []result.Device, peers []Peer) bool {
	unconnected := slices.ContainsFunc(peers, func(p Peer) bool { return p.Reason == "NoClusterNetwork" })
	return e.Check == "rdma.log" && !e.Drill && (unconnected || len(ports) > 0 && port(ports, e.Device) == "")
}

// harmless is for a warning that is over, or that is normal when and where it came.
func (l *Log) harmless(e *Entry, now time.Duration, ports []result.Device) bool {
	if e.Check == "rdma.log" && !e.Drill && e.At < l.PortWindow || offFabric(e, ports, nil) {
		return true
	}
	return now-e.At > warningLasts || e.Reason == reasonLinkDown && now-e.At > trend.Memory
}

// Headline is the title, which marks a drill as one.
func (e *Entry) Headline() string {
	if e.Drill {
		return "DRILL: " + e.Title()
	}
	return e.Title()
}

// overruled returns ok if the peer shows that the entry means nothing, and skipped if its next look may.
func (e *Entry) overruled(class Class, p Peer) result.State {
	decides, onFabric := p.Name == e.Decider, e.Check == "rdma.log" && p.Name == "rdma.link"
	switch {
	case e.Drill || !decides && !onFabric:
	case p.State == result.Pending, decides && p.State == result.OK && !p.Started.After(e.changed):
		return result.Skipped
	case decides && p.State == result.OK && p.StateOf(e.Device) == result.OK,
		onFabric && !class.fault() && p.State == result.Skipped && p.Reason != "CheckOff": // the machine has no fabric
		return result.OK
	}
	return ""
}

// finding is ok for an entry that is settled, and skipped for one that waits unseen for its decider.
func (l *Log) finding(e *Entry, class Class, peers []Peer) result.Finding {
	finding := result.Warning.Because(result.Reason{Code: e.Reason}, "%s", e.Headline()).Fix("%s", class.Advice())
	finding.Since = e.First
	subject, _, _ := strings.Cut(e.Check, ".")
	// passing needs a look that began after the last record.
	passing, failing, mayAsk, driverContent := true, false, false, false
	for _, p := range peers {
		fresh := p.Started.After(e.changed)
		if state := e.overruled(class, p); state != "" {
			return result.Finding{State: state}
		}
		if p.About() == subject {
			passing, failing = passing && fresh && !p.Holds(), failing || p.State.Bad()
			asks := p.Action == result.ResetGPU && slices.Contains(p.Devices, e.Device)
			e.Confirmed = e.Confirmed || asks && fresh && class == NeedsReset
			// A GPU that does not answer the question has not stopped asking.
			mayAsk = mayAsk || asks || p.StateOf(e.Device) == result.Unknown && p.Name != "gpu.count"
			driverContent = driverContent || p.Name == "gpu.recovery" && p.State == result.OK
		}
	}
	if !class.fault() {
		return finding
	}
	finding.State, finding.Action = result.Failed, class.Action()
	if r := l.history(e); r != nil && len(r.Boots) >= serviceBoots && class != NeedsService {
		finding.Message += "; it has returned after two reboots"
		finding.Action, finding.Remedy = result.Service, NeedsService.Advice()
	}
	switch repaired := e.Boot != l.Boot || e.Reset || e.Confirmed && !mayAsk; {
	case repaired && passing:
		return result.Finding{State: result.OK}
	case repaired && (e.Boot != l.Boot || e.Reset):
		if finding.Message += fmt.Sprintf("; that was before the last reboot or reset, and clears once the %s checks pass", subject); !failing {
			finding.State, finding.Action, finding.Remedy = result.Waiting, "", ""
		}
	case e.Old && passing && driverContent && class != NeedsService:
		finding.Message += fmt.Sprintf("; that was on %s, before okenode ran here, and the driver now asks for no recovery", e.First.Format(time.DateOnly))
		finding.State, finding.Action, finding.Remedy = result.Warning, "", "If it was repaired, `okenode ack`."
	default:
		finding.Remedy += " If it is repaired already, `okenode ack`."
	}
	return finding
}

// Waits reports whether there is an entry that a look at the devices could settle.
func (l *Log) Waits() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.Entries) > 0
}

// Counts returns how often each entry's event has happened.
func (l *Log) Counts() []result.Reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	var readings []result.Reading
	for _, e := range l.Entries {
		i := slices.IndexFunc(readings, func(r result.Reading) bool { return r.Device == e.Device && r.Reason == e.Reason })
		if i < 0 { // a drill may stand beside the real thing
			i, readings = len(readings), append(readings, result.Reading{Name: "kernel_events_total", Device: e.Device, Reason: e.Reason})
		}
		readings[i].Value += float64(e.Count())
	}
	return readings
}
