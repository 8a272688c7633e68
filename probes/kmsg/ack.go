package kmsg

import (
	"slices"
	"strings"
	"time"

	"okenode/probes/host"
	"okenode/probes/state"
)

// AcksFile is the stored Acks.
var AcksFile = state.Of[Acks](state.Acks)

const maxAcks = 20

// Acks is the record of the latest acknowledgements.
type Acks struct {
	host.Versioned
	Acks []Ack `json:"acks"`
}

// Ack is an operator's statement that faults are dealt with. It covers no later record.
type Ack struct {
	By     string    `json:"by"`
	At     time.Time `json:"at"`
	Note   string    `json:"note,omitempty"`
	Faults []Entry   `json:"faults"`
}

// With returns the record with one more.
func (a Acks) With(ack Ack) Acks {
	return Acks{Versioned: host.V1, Acks: appendBounded(a.Acks, ack, maxAcks)}
}

func (a Acks) covering(e *Entry) (Ack, bool) {
	for _, ack := range a.Acks {
		for _, acked := range ack.Faults {
			noLaterRecord := acked.Boot == e.Boot && acked.Sequence >= e.Sequence
			if acked.key() == e.key() && noLaterRecord {
				return ack, true
			}
		}
	}
	return Ack{}, false
}

// Open returns the faults and warnings that have not been acknowledged.
func (l *Log) Open(acks Acks) ([]Entry, error) {
	l.CatchUp()
	l.mu.Lock()
	defer l.mu.Unlock()
	var open []Entry
	for _, e := range l.Entries {
		_, acked := acks.covering(e)
		if !acked && l.class(e).rank() > Application.rank() {
			open = append(open, *e)
		}
	}
	return open, l.err
}

// Matches reports whether word names the entry: by its reason or code, its check (xid is enough) or its device.
func (e Entry) Matches(word string) bool {
	if reason, _ := ParseReason(word); reason == e.Reason {
		return true
	}
	// A PCI address may lack its domain or its function.
	named := address(word)
	spellings := []string{word, "gpu." + word, named, named + ".0", "0000:" + named, "0000:" + named + ".0"}
	return slices.ContainsFunc(spellings, func(name string) bool {
		namesDevice := e.Device != "" && strings.EqualFold(name, e.Device)
		return namesDevice || strings.EqualFold(name, e.Check)
	})
}
