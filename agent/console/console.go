// Package console writes okenode's lines to the serial console, where a machine without a Node can still be read,
// and finds them again in what OCI has captured.
package console

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"okenode/probes/result"
)

// Device is the console.
const Device = "/dev/console"

// The lines that are no result. Each makes all earlier ones void.
const (
	// Started is written by a daemon as it starts.
	Started = "the daemon has started"
	// Left and ReturnedToSlurm are written by an `okenode leave` that has finished.
	Left            = "the machine has left its cluster"
	ReturnedToSlurm = "the machine has been returned to Slurm"
	// ready begins the line of a report in that phase.
	ready = "Ready"
)

const (
	prefix = "okenode: "
	// installerPrefix starts the lines of the user data's script, which writes only when it has failed.
	installerPrefix = "okenode-install: "
	// BeforeRemedy separates a result from its remedy.
	BeforeRemedy = ". Remedy: "

	maxText     = 1024
	maxProblems = 100
)

// Write may block, as a console is slow. It drops the line if there is no console: the journal has it too.
func Write(device, line string) {
	console, err := os.OpenFile(device, os.O_WRONLY|os.O_APPEND|syscall.O_NOCTTY, 0)
	if err != nil {
		return
	}
	defer console.Close()
	_, _ = fmt.Fprintf(console, "%s%s\r\n", prefix, result.OneLine(line))
}

// Standing is what okenode's lines add up to.
type Standing struct {
	// Milestone is the last line that is no result, or "".
	Milestone string
	// Problems are the results since then that have not passed, the oldest first.
	Problems []result.Result
	// Seen is set if there is any line of okenode's.
	Seen bool
}

// WasReady reports whether the machine has been a healthy node since the daemon started.
func (s Standing) WasReady() bool { return s.Milestone == ready }

// resultLine matches what report.Describe writes.
var resultLine = regexp.MustCompile(`^([\w.-]{1,64}) ` +
	`(ok|pending|running|waiting|blocked|warning|failed|unknown|skipped)(?: \((\w{1,64})\))?(?:[:.] (.*))?$`)

// Read takes a console's text. Other programs write there too, also at the start of one of our lines.
func Read(text string) Standing {
	var s Standing
	for line := range strings.Lines(text) {
		if _, said, isOurs := strings.Cut(line, prefix); isOurs {
			s.take(strings.TrimSpace(said))
		} else if _, said, isInstallers := strings.Cut(line, installerPrefix); isInstallers {
			s.takeFailedInstall(strings.TrimSpace(said))
		}
	}
	return s
}

// takeFailedInstall voids the earlier lines: the installer runs only until a daemon can start.
func (s *Standing) takeFailedInstall(line string) {
	failure := result.Finding{
		State: result.Failed, Message: result.Plain(line, maxText),
		Remedy: "Check the package's URL and SHA-256, or the repository, in the user data. " +
			"`journalctl -u okenode-install` has the whole error.",
	}
	*s = Standing{Seen: true, Problems: []result.Result{{Name: "okenode-install", Finding: failure}}}
}

func (s *Standing) take(line string) {
	if strings.HasPrefix(line, ready+" as node ") || strings.HasPrefix(line, ready+": ") {
		line = ready
	}
	if slices.Contains([]string{Started, Left, ReturnedToSlurm, ready}, line) {
		*s = Standing{Milestone: line, Seen: true}
		return
	}
	line, remedy, _ := strings.Cut(line, BeforeRemedy)
	parts := resultLine.FindStringSubmatch(line)
	if parts == nil {
		return
	}
	res := result.Result{Name: parts[1], Finding: result.Finding{
		State: result.State(parts[2]), Reason: parts[3],
		Message: result.Plain(parts[4], maxText), Remedy: result.Plain(remedy, maxText),
	}}
	s.Seen = true
	if res.State == result.Running { // a retry; the cause stands until it has passed
		return
	}
	s.Problems = slices.DeleteFunc(s.Problems, func(old result.Result) bool { return old.Name == res.Name })
	if !res.State.Passes() && len(s.Problems) < maxProblems {
		s.Problems = append(s.Problems, res)
	}
}
