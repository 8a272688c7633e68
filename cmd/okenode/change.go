package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"okenode/agent/commandlock"
	"okenode/agent/config"
	"okenode/agent/kube"
	"okenode/agent/report"
	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// namesOtherConfig reports whether --config names another file than the daemon's.
func (c *cli) namesOtherConfig() bool {
	return c.configPath != "" && c.configPath != config.DefaultPath
}

// lockMachine comes before the config is read, as the command that has the lock may write that.
// A dry run needs no lock. Nor does another user than root, who is refused before any change.
func lockMachine(cmd *cobra.Command, dryRun bool) (unlock func(), err error) {
	if dryRun || os.Geteuid() != 0 {
		return func() {}, nil
	}
	return commandlock.Take(host.Live(), cmd.Name(), operator())
}

// runOnce makes one pass over the steps, which a dropped connection does not interrupt.
func runOnce(ctx context.Context, runner *step.Runner, dryRun bool) report.Report {
	kube.Quiet()
	if !dryRun {
		signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
		runner.Systemd = step.LiveMachine().Systemd
		runner.Progress = func(res result.Result) {
			if res.State == result.Running {
				res.Notes = nil // they are printed once, with the outcome
				progress{}.print(res)
			}
		}
	}
	return report.New(runner.Pass(ctx), nil)
}
