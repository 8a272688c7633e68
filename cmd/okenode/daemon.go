package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"okenode/agent"
	"okenode/agent/config"
	"okenode/agent/gate"
	"okenode/agent/journal"
	"okenode/agent/report"
	"okenode/agent/service"
	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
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
			if left, ok := service.Left(d.Machine.Host); ok {
				return fmt.Errorf("%s. %s", left.Message, left.Remedy)
			}
			return d.Run(cmd.Context())
		},
	}
}

func (c *cli) gate() *cobra.Command {
	return &cobra.Command{
		Use: "gate", Short: "Prepare the GPUs before kubelet starts; okenode-gate.service runs it", Args: cobra.NoArgs, Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, cfg, err := c.loadAsRoot()
			if err != nil {
				return err
			}
			return gate.Run(cmd.Context(), step.LiveMachine(), cfg, journal.New())
		},
	}
}

func (c *cli) stopped() *cobra.Command {
	return &cobra.Command{
		Use: "stopped", Short: "Tell the Node that the daemon has ended; okenode.service runs it", Args: cobra.NoArgs, Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ending := agent.Ending{Result: os.Getenv("SERVICE_RESULT"), Status: os.Getenv("EXIT_STATUS")}
			return ending.Report(cmd.Context(), host.Live(), cmp.Or(c.configPath, config.DefaultPath), version)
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
	r, err := report.StatusFile.Load(h)
	if err != nil || r.PID > 0 && !errors.Is(syscall.Kill(r.PID, 0), syscall.ESRCH) {
		return r, err
	}
	r = report.New(nil, nil).Stop()
	if left, ok := service.Left(h); ok {
		r.Checks[0].Finding = left
	} else if !h.Exists(config.DefaultPath) {
		r.Checks[0].Finding = result.Failed.Because(report.ReasonNoConfig, "the daemon does not run, as there is no %s", config.DefaultPath).Fix("Run `okenode join`.")
	}
	return r, nil
}
