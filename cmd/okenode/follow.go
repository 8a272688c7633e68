package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/agent/service"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

const (
	defaultWait = 30 * time.Minute
	pollStatus  = 250 * time.Millisecond
	// noTimeout is for a move from Slurm, whose jobs may run for weeks.
	noTimeout = time.Duration(math.MaxInt64)
)

// follow prints progress to standard error until the node is ready, or needs a person. Only Ready is success.
func (c *cli) follow(ctx context.Context, h *host.Host, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	printed := progress{}
	var heldSince time.Time
	for {
		upgrading := h.Exists(state.Upgrade.Path)
		r, err := readStatus(h)
		if err != nil {
			return err
		}
		if isSettled(r, upgrading) {
			return c.showStatus(r)
		}
		if waitsForUncordon(r) && !upgrading {
			_ = c.showStatus(r) // the error below says more
			return fmt.Errorf("the node is not Ready: the cordon is %s", r.CordonNote)
		}
		for _, res := range r.All() {
			printed.print(res)
		}

		if r.Phase == report.Held && heldSince.IsZero() {
			heldSince = time.Now()
		}
		heldTooLong := !heldSince.IsZero() && time.Since(heldSince) > defaultWait
		givesUp := heldTooLong && timeout == noTimeout // only Slurm's jobs are waited for without end
		if givesUp || !host.Sleep(ctx, pollStatus) {
			_ = c.showStatus(r) // the error below says more
			return fmt.Errorf("stopped waiting in phase %s; that does not stop the daemon, "+
				"and `okenode status --wait` follows it again", r.Phase)
		}
	}
}

// isSettled reports whether there is nothing more to wait for.
func isSettled(r report.Report, upgrading bool) bool {
	switch r.Phase {
	case report.Blocked:
		return true
	case report.Ready, report.Unhealthy:
		return !upgrading // a node keeps its phase through most of an upgrade
	}
	return r.Find(report.DaemonCheck).Is(service.ReasonLeft)
}

// waitsForUncordon reports whether nothing holds the node but a cordon that a person must lift.
func waitsForUncordon(r report.Report) bool {
	onlyTheCordonHolds := r.Phase == report.Held && len(r.Holds) == 0
	return onlyTheCordonHolds && r.Cordon == lifecycle.Kept
}

// progress holds the last line printed for each result, by its name, and each note that has been printed.
type progress map[string]string

// print writes a result's line to standard error if it is news.
func (printed progress) print(res result.Result) {
	line := report.Describe(res)
	if printed[res.Name] == line || printed.isRoutine(res) {
		return
	}
	printed[res.Name] = line
	if res.Remedy != "" {
		line += "\n         Remedy: " + res.Remedy
	}
	for _, note := range res.Notes {
		if printed[note] == "" {
			printed[note] = note
			line += "\n         Note: " + note
		}
	}
	fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), result.Printable(line))
}

// isRoutine is true for what has not run yet, what only points at another check, and a check that has always passed.
func (printed progress) isRoutine(res result.Result) bool {
	if res.State == result.Pending || res.BlockedByOtherCheck() {
		return true
	}
	isCheck := strings.Contains(res.Name, ".") // a step's name has no subject
	isFine := res.State == result.OK || res.State == result.Skipped
	alwaysPassed := isFine && printed[res.Name] == ""
	return isCheck && alwaysPassed
}
