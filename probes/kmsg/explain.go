package kmsg

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"okenode/probes/host"
	"okenode/probes/result"
)

// The limits of Explain.
const (
	MaxLog      = 1 << 30
	maxFindings = 1000
)

// Explanation is what a saved log shows.
type Explanation struct {
	Lines    int       `json:"lines"`
	Findings []Finding `json:"findings"`
	// FromUserSpace counts lines that would be findings had the kernel written them.
	FromUserSpace int `json:"fromUserSpace,omitempty"`
	// Unread counts lines that quote an Xid in a form that is not known, so that they do not pass for a clean log.
	Unread int `json:"unread,omitempty"`
	// Garbled is set if some lines are not as the kernel wrote them, so that a fault in them may be missed.
	Garbled *Garbled `json:"garbled,omitempty"`
}

// noBreakProblem is in no log that the kernel wrote, and would hide a fault from every rule.
const noBreakProblem = "has no-break spaces, as text copied from a web page does; " +
	"replace them with plain spaces, as `sed 's/\\xc2\\xa0/ /g'` does"

// Garbled counts the lines that are not valid text, and says what is wrong with the first.
type Garbled struct {
	Count   int    `json:"count"`
	Line    int    `json:"line"`
	Problem string `json:"problem"`
}

// garbling returns what is wrong with a decoded line, or "".
func garbling(line string) string {
	switch {
	case strings.Contains(strings.Trim(line, "\x00"), "\x00"): // a crash leaves zero bytes between lines
		return host.HasZero
	case strings.ContainsRune(line, utf8.RuneError):
		return host.NotUTF8
	}
	return ""
}

func (x *Explanation) noteGarbling(line string) {
	problem := garbling(line)
	if problem == "" {
		return
	}
	if x.Garbled == nil {
		x.Garbled = &Garbled{Line: x.Lines, Problem: problem}
	}
	x.Garbled.Count++
}

// Finding is every line of one reason and class on one device.
type Finding struct {
	Event
	UUID  string `json:"uuid,omitempty"`
	Count int    `json:"count,omitempty"`
	// First is the time of the first line as the log gives it, and Line its number.
	First  string        `json:"first,omitempty"`
	Line   int           `json:"line,omitempty"`
	Action result.Action `json:"action,omitempty"`
	Remedy string        `json:"remedy"`

	tally tally
}

// Describe returns the event with the class that the settings give it, and what to do.
func (s Settings) Describe(e Event) Finding {
	e.Class = s.Classes.parse().apply(e)
	return Finding{Event: e, Action: e.Class.Action(), Remedy: e.Class.Advice()}
}

var gpuAt = regexp.MustCompile(`^NVRM: GPU at PCI:([0-9A-Fa-f:]{10,14}): (GPU-[0-9a-f-]{36})`)

// Explain reads a saved log in bounded memory, and returns its findings with the gravest first.
// A real log may have a few garbled lines, which are reported. One that is largely garbled is refused.
func (s Settings) Explain(log io.Reader) (Explanation, error) {
	e := explainer{settings: s, Explanation: Explanation{Findings: []Finding{}}, uuids: map[string]string{}}
	split := lines{each: e.readLine}
	size, err := io.Copy(&split, io.LimitReader(host.DecodeStream(log), MaxLog+1))
	split.flush()
	if size > MaxLog {
		err = errors.Join(err, fmt.Errorf("it is larger than the limit of %d GiB; split it", MaxLog>>30))
	}
	// The limit is a third: UTF-16 with CRLF reads as garbled and empty lines in turn, and so never exceeds half.
	if e.Garbled != nil && e.Garbled.Count*3 > e.Lines {
		err = errors.Join(err, &host.LineError{Line: e.Garbled.Line, Problem: e.Garbled.Problem})
	}
	slices.SortStableFunc(e.Findings, func(a, b Finding) int { return b.Class.rank() - a.Class.rank() })
	return e.Explanation, cmp.Or(err, e.noBreakErr)
}

// explainer builds an Explanation line by line.
type explainer struct {
	Explanation
	settings   Settings
	parser     textParser
	classifier classifier
	// uuids are the GPUs', by PCI address.
	uuids map[string]string
	// noBreakErr names the first line with a no-break space.
	noBreakErr error
}

func (e *explainer) readLine(line string) {
	e.Lines++
	if e.noBreakErr == nil && strings.ContainsRune(line, '\u00a0') {
		e.noBreakErr = &host.LineError{Line: e.Lines, Problem: noBreakProblem}
	}
	e.noteGarbling(line)
	r := e.parser.parse(line)
	if m := gpuAt.FindStringSubmatch(r.text); m != nil && len(e.uuids) < maxFindings {
		e.uuids[address(m[1]+".0")] = strings.Clone(m[2])
	}
	event, ok := e.classifier.classify(r)
	switch {
	case !ok:
		if strings.Contains(line, "NVRM: Xid (") {
			e.Unread++
		}
	case r.user && !e.settings.Drill:
		e.FromUserSpace++
	case event.Reason != "":
		found := e.settings.Describe(event)
		found.UUID, found.First, found.Line = e.uuids[event.Device], result.Plain(r.stamp, 40), e.Lines
		e.add(found)
	}
}

func (x *Explanation) add(found Finding) {
	i := slices.IndexFunc(x.Findings, func(f Finding) bool {
		sameEvent := f.Reason == found.Reason && f.Class == found.Class
		return sameEvent && f.Device == found.Device
	})
	if i < 0 {
		limit := maxFindings
		if found.Class.fault() { // faults have room of their own, so that noise cannot hide one
			limit *= 2
		}
		if len(x.Findings) >= limit {
			return
		}
		i = len(x.Findings)
		x.Findings = append(x.Findings, found)
	}
	f := &x.Findings[i]
	f.tally.add(found.Event)
	f.Count = f.tally.Count()
}
