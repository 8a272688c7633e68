package agent

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes/result"
)

// maxSaid bounds what is remembered of a result that keeps changing.
const maxSaid = 16

// say logs a result once, when it is news, and makes an event of a warning, and of a check's fault or recovery.
func (b *board) say(kind string, old, res result.Result) {
	alarms := kind == "check" && alarming(res.State)
	gist := string(res.State) + res.Reason + strings.Join(res.Devices, ",")
	stepWarns := kind == "step" && res.State == result.Warning
	if res.State == result.Running || stepWarns || alarms && res.Subject == "" { // a site's program may word one fault anew each time
		gist += res.Message
	}
	if res.State == result.Pending || res.BlockedByOtherCheck() {
		return
	}
	said := b.said[res.Name]
	if old.State.Passes() != res.State.Passes() {
		said = nil
	}
	if slices.Contains(said, gist) {
		return
	}
	if res.State.Passes() {
		said = nil
	}
	b.said[res.Name] = append(said[max(0, len(said)+1-maxSaid):], gist)
	fine := res.State == result.OK || res.State == result.Skipped
	_, alarmed := b.alarms[res.Name]
	if fine && !alarmed && (old.Reason == result.Unseen.Reason || old.BlockedByOtherCheck() || old.State == result.Skipped && res.State == result.Skipped) {
		return // there was nothing to take back
	}
	line := report.Describe(res)
	switch {
	case alarms:
		line = b.report.Page(res)
		b.event(res.State, res.Reason, line)
	case stepWarns:
		b.event(res.State, res.Reason, line)
	case fine && alarmed:
		delete(b.alarms, res.Name)
		b.event(result.OK, "Recovered", line)
	}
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
		zap.String("remedy", res.Remedy), zap.String("devices", strings.Join(res.Devices, " ")), zap.String("action", string(res.Action)))
	if level > zap.InfoLevel && res.State != result.Warning {
		b.console(line)
	}
}

// notice tells of something that is not a result.
func (b *board) notice(n result.Notice) {
	b.log.Info(n.Message, zap.String("reason", n.Reason))
	b.event(n.State, n.Reason, n.Message)
}

// sayCordon tells of our own cordon's start and end.
func (b *board) sayCordon(old string, now lifecycle.Status) {
	tell := func(state result.State, reason, message string) {
		b.notice(result.Notice{State: state, Reason: reason, Message: message})
	}
	wasOurs := lifecycle.IsOurs(old)
	switch {
	case now.By == lifecycle.Kept && old != lifecycle.Kept:
		tell(result.Waiting, "CordonKept", "the cordon is "+now.Note)
	case lifecycle.LiftsByItself(now.By) && !lifecycle.LiftsByItself(old):
		state := result.OK // every join waits a moment for its checks
		if b.report.Bad() {
			state = result.Waiting
		}
		tell(state, "Cordoned", "the cordon is "+now.Note)
	case wasOurs && now.By == lifecycle.Other:
		tell(result.OK, "CordonTakenOver", "the cordon is no longer okenode's, so okenode will not lift it")
	case wasOurs && now.By == "" && now.Note != "":
		tell(result.OK, "CordonLifted", "the cordon is "+now.Note)
	case wasOurs && now.By == "":
		tell(result.OK, "CordonLifted", "okenode's cordon is lifted")
	}
}

// event drops what the reporter cannot take: the journal has it too. Half of the room is kept for faults.
func (b *board) event(state result.State, reason, message string) {
	if !state.Bad() && len(b.events) >= maxEvents/2 {
		return
	}
	select {
	case b.events <- result.Notice{State: state, Reason: reason, Message: message}:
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
				_, _ = fmt.Fprintf(f, "okenode: %s\r\n", result.OneLine(line))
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
