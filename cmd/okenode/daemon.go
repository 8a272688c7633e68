package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"okenode/agent"
	"okenode/agent/config"
	"okenode/agent/gate"
	"okenode/agent/journal"
	"okenode/agent/kube"
	"okenode/agent/service"
	"okenode/bootstrap/step"
	"okenode/probes/host"
)

func (c *cli) run() *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Run the daemon, which changes this machine; okenode.service starts it",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// One core is plenty, and the runtime would keep caches and threads for each of a GPU machine's 224.
			runtime.GOMAXPROCS(1)
			// The live heap is a few MiB, so collecting early costs little time, and saves resident memory.
			debug.SetGCPercent(50)
			d := agent.Daemon{
				Machine:    step.LiveMachine(),
				ConfigPath: cmp.Or(c.configPath, config.DefaultPath),
				Version:    version,
				Log:        journal.New(),
			}
			if _, err := os.Stat(d.ConfigPath); err != nil {
				return usageError{fmt.Errorf("%w; write a config, or use `okenode join`", err)}
			}
			if left, ok := service.Left(d.Machine.Host); ok {
				return fmt.Errorf("%s. %s", left.Message, left.Remedy)
			}
			kube.Quiet()
			if err := d.Run(cmd.Context()); err != nil {
				return err
			}
			d.Shutdown()
			return nil
		},
	}
}

func (c *cli) gate() *cobra.Command {
	return &cobra.Command{
		Use:    "gate",
		Short:  "Prepare the GPUs before kubelet starts; okenode-gate.service runs it",
		Args:   cobra.NoArgs,
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if os.Geteuid() != 0 {
				return errNotRoot
			}
			m := step.LiveMachine()
			return gate.Run(cmd.Context(), m, c.sources(cmd.Context(), m.Host), journal.New())
		},
	}
}

func (c *cli) stopped() *cobra.Command {
	return &cobra.Command{
		Use:    "stopped",
		Short:  "Record on the Node that the daemon has exited; okenode.service runs it",
		Args:   cobra.NoArgs,
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ending := agent.Ending{Result: os.Getenv("SERVICE_RESULT"), Status: os.Getenv("EXIT_STATUS")}
			return ending.Report(cmd.Context(), host.Live(), cmp.Or(c.configPath, config.DefaultPath), version)
		},
	}
}
