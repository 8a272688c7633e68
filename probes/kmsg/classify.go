package kmsg

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"okenode/probes/result"
)

// The Xids that get more than their class from xid.tsv.
const (
	xidRowRemapped = 63
	xidOffTheBus   = 79
	xidNVLinkNetIR = 149
	xidRecovery    = 154
)

func isNVLinkXid(code int) bool { return code >= 144 && code <= 150 }

// recoveryClasses are by the number of the recovery action that Xid 154 names.
var recoveryClasses = map[string]Class{
	"0": Cleared, "1": NeedsReset, "2": NeedsReboot, "4": NeedsReset, "6": NeedsReset, "7": NeedsReboot,
}

var (
	// The code is the number after the first bracket: what follows may hold a process's name.
	xidLine = regexp.MustCompile(`^NVRM: Xid \((?:PCI:)?([0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2})(?:\.[0-7])?` +
		`(?: GPU-I:\d+)?(?: GPU-CI:\d+)?\): (\d{1,5})(?:,(.*))?$`)
	sxidLine = regexp.MustCompile(`^nvidia-nvswitch\d+: SXid \(PCI:([0-9A-Fa-f:.]{12,16})\): ` +
		`(\d{1,5}), (Fatal|Non-fatal|Correctable)`)
	process = regexp.MustCompile(`^ pid=(\d{1,10}),(?: name=(.*?),)?`)
	// These two are longer than a process's name can be, and end the line.
	linkError = regexp.MustCompile(` Fatal +XC\d+ i\d+ Link -?\d+ \(0x([0-9a-f]{8})[ 0-9a-fx]*\)$`)
	recovery  = regexp.MustCompile(`recovery action changed from 0x([0-9a-f]+) .* to 0x([0-9a-f]+) \(([^()]{1,40})\)$`)
)

// classifier reads lines in order, since a few take their meaning from an earlier one.
type classifier struct {
	// bertUntil is the end of the firmware's error records (BERT) of the previous boot.
	bertUntil time.Duration
}

// classify returns false for a line that says nothing about health.
func (c *classifier) classify(r record) (Event, bool) {
	if m := xidLine.FindStringSubmatch(r.text); m != nil {
		e := xidEvent(m[2], m[3])
		e.Device = address(m[1] + ".0")
		return e, e.Code != 0
	}
	if m := sxidLine.FindStringSubmatch(r.text); m != nil {
		e := sxidEvent(m[2], m[3])
		e.Device = address(m[1])
		return e, true
	}
	if strings.HasPrefix(r.text, "BERT: Error records from previous boot") {
		c.bertUntil = r.at + time.Second
	}
	for _, rule := range rules {
		m := rule.pattern.FindStringSubmatch(r.text)
		if m == nil {
			continue
		}
		e := rule.Event
		if len(m) > 1 {
			e.Device = address(m[1])
		}
		if e.Reason == reasonFirmware && c.fromPreviousBoot(r) {
			e.Class, e.Meaning = Warning, "the firmware reports a fatal hardware error in the boot before this one"
		}
		return e, e.Class != Ignore
	}
	return Event{}, false
}

// fromPreviousBoot reports whether a hardware error is among the firmware's records of the previous boot.
func (c *classifier) fromPreviousBoot(r record) bool {
	// Saved text may not have the time since boot, but only a live error starts with a {number}.
	savedLiveError := !r.numbered && strings.HasPrefix(r.text, "{")
	return r.at < c.bertUntil && !savedLiveError
}

// sxidEvent lets the severity that the driver gives outrank the catalog.
func sxidEvent(number, severity string) Event {
	code, _ := strconv.Atoi(number) // the pattern allows only digits
	e := coded("sxid", code)
	if severity != "Fatal" {
		e.Class = Warning
	} else if !e.Class.fault() {
		e.Class = NeedsReset
	}
	return e
}

// xidEvent takes the code and the text after it.
func xidEvent(number, details string) Event {
	code, _ := strconv.Atoi(number) // the pattern allows only digits
	e := coded("xid", code)
	if m := process.FindStringSubmatch(details); m != nil {
		e.Process = strings.TrimSpace(result.Plain(m[2], 32) + " (pid " + m[1] + ")")
	}
	if isNVLinkXid(code) && isFatalLinkError(code, details) {
		e.Class = NeedsReset
	}
	if code != xidRecovery {
		return e
	}
	if m := recovery.FindStringSubmatch(details); m != nil {
		from, to, name := m[1], m[2], m[3]
		e.Class = cmp.Or(recoveryClasses[to], Warning)
		e.noReset = recoveryClasses[from] != NeedsReset
		e.Meaning = "the driver's recovery action is now " + result.Plain(name, 40)
	}
	return e
}

func isFatalLinkError(code int, details string) bool {
	m := linkError.FindStringSubmatch(details)
	if m == nil {
		return false
	}
	if code != xidNVLinkNetIR {
		return true
	}
	// NVIDIA exempts two ways in which a link goes down on purpose.
	info, _ := strconv.ParseUint(m[1], 16, 32) // the pattern allows only eight hex digits
	subcode := info >> 20 & 0x3f
	return subcode != 38 && subcode != 40
}

// address gives a PCI address the form that sysfs has, and bounds any other name.
func address(device string) string {
	device = result.Plain(device, 32)
	if strings.Count(device, ":") != 2 {
		return strings.Clone(device)
	}
	device = strings.ToLower(device)
	for len(device) > len("0000:00:00.0") && device[0] == '0' {
		device = device[1:]
	}
	return strings.Clone(device) // or it would keep its whole line alive
}
