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
	"okenode/bootstrap/upgrade"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	defaultWait = 30 * time.Minute
	pollStatus  = 250 * time.Millisecond
)

// follow prints progress to standard error until the node is ready, or needs a person. Only Ready is success.
func (c *cli) follow(ctx context.Context, h *host.Host, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	said := progress{}
	var heldSince time.Time
	for {
		upgrading := h.Exists(upgrade.RequestFile.Path) // A node stays a node through most of that.
		r, err := readStatus(h)
		if err != nil {
			return err
		}
		hasVerdict := !upgrading && (r.Phase == report.Ready || r.Phase == report.Unhealthy)
		hasLeft := r.Find(report.DaemonCheck).Is(service.ReasonLeft)
		if hasVerdict || r.Phase == report.Blocked || hasLeft {
			return c.show(r, false)
		}
		onlyTheCordonHolds := r.Phase == report.Held && len(r.Holds) == 0
		waitsForAPerson := onlyTheCordonHolds && r.Cordon == lifecycle.Kept
		if waitsForAPerson && !upgrading {
			_ = c.show(r, false)
			return fmt.Errorf("the node is not Ready: the cordon is %s", r.CordonNote)
		}
		for _, res := range r.All() {
			said.print(res)
		}
		if r.Phase == report.Held && heldSince.IsZero() {
			heldSince = time.Now()
		}
		// Only Slurm's jobs are waited for without end.
		heldTooLong := timeout == math.MaxInt64 && !heldSince.IsZero() && time.Since(heldSince) > defaultWait
		if heldTooLong || !host.Sleep(ctx, pollStatus) {
			_ = c.show(r, false)
			return fmt.Errorf("stopped waiting in phase %s; that does not stop the daemon, and `okenode status --wait` follows it again", r.Phase)
		}
	}
}

// progress holds the last line of each result, and the notes that have been shown.
type progress map[string]string

func (said progress) print(res result.Result) {
	line := report.Describe(res)
	alwaysPassed := (res.State == result.OK || res.State == result.Skipped) && said[res.Name] == "" && strings.Contains(res.Name, ".")
	if alwaysPassed || res.State == result.Pending || res.BlockedByOtherCheck() || said[res.Name] == line {
		return
	}
	said[res.Name] = line
	if res.Remedy != "" {
		line += "\n         Remedy: " + res.Remedy
	}
	for _, note := range res.Notes {
		if said[note] == "" {
			line, said[note] = line+"\n         Note: "+note, note
		}
	}
	fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), result.Printable(line))
}
