package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"okenode/agent"
	"okenode/agent/config"
	"okenode/agent/journal"
	"okenode/agent/report"
	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	defaultWait = 30 * time.Minute
	pollStatus  = 250 * time.Millisecond
)

func (c *cli) run() *cobra.Command {
	return &cobra.Command{
		Use: "run", Short: "Be the daemon, which changes this machine; okenode.service runs it", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// One core is plenty, and the runtime would keep caches and threads for each of a GPU machine's 224.
			runtime.GOMAXPROCS(1)
			d := agent.Daemon{Machine: step.LiveMachine(), ConfigPath: cmp.Or(c.configPath, config.DefaultPath), Version: version, Log: journal.New()}
			if _, err := os.Stat(d.ConfigPath); err != nil {
				return usageError{fmt.Errorf("%w; write a config, or use `okenode join`", err)}
			}
			return d.Run(cmd.Context())
		},
	}
}

func (c *cli) status() *cobra.Command {
	var wait bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "status", Short: "Show the phase with its timeline, the steps and the checks", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if wait {
				return c.follow(cmd.Context(), host.Live(), timeout)
			}
			r, err := readStatus(host.Live())
			if err != nil {
				return err
			}
			return c.show(r, false)
		},
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until the node is ready or blocked; exit 0 only if it is ready")
	cmd.Flags().DurationVar(&timeout, "timeout", defaultWait, "how long --wait waits")
	return cmd
}

// readStatus never shows what a dead daemon left behind as current.
func readStatus(h *host.Host) (report.Report, error) {
	r, err := host.Load[report.Report](h, report.StatusPath)
	if err != nil || r.PID > 0 && !errors.Is(syscall.Kill(r.PID, 0), syscall.ESRCH) {
		return r, err
	}
	r = report.New(nil, nil).Stop()
	if !h.Exists(config.DefaultPath) {
		r.Checks[0].Finding = result.Failed.Because("NoConfig", "the daemon does not run, as there is no %s", config.DefaultPath).Fix("Run `okenode join`.")
	}
	return r, nil
}

// follow prints progress to standard error until the node is ready, unhealthy or blocked.
func (c *cli) follow(ctx context.Context, h *host.Host, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	last := map[string]string{}
	for {
		r, err := readStatus(h)
		if err != nil {
			return err
		}
		if r.Phase == report.Ready || r.Phase == report.Unhealthy || r.Phase == report.Blocked {
			return c.show(r, false)
		}
		for _, res := range r.All() {
			line := report.Describe(res)
			if quiet := res.State == result.OK || res.State == result.Skipped; quiet && last[res.Name] == "" && strings.Contains(res.Name, ".") {
				continue // a check that has always passed is no progress
			}
			if res.State == result.Pending || res.Echoes() || last[res.Name] == line {
				continue
			}
			last[res.Name] = line
			if res.Remedy != "" {
				line += "\n         Remedy: " + res.Remedy
			}
			fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), line)
		}
		select {
		case <-time.After(pollStatus):
		case <-ctx.Done():
			_ = c.show(r, false)
			return fmt.Errorf("stopped waiting in phase %s; that does not stop the daemon, and `okenode status --wait` follows it again", r.Phase)
		}
	}
}
