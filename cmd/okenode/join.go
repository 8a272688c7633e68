package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/agent/service"
	"okenode/agent/upgrade"
	"okenode/bootstrap/step"
	"okenode/probes/host"
)

// joinFlags set keys of the config.
var joinFlags = slices.Concat(clusterFlags, keyFlags{
	{"from-slurm", "slurm.handOver", "drain the node in Slurm, wait for its jobs, and stop slurmd for good"},
	{"slurm-node", "slurm.node", "the machine's `NAME` in Slurm, if okenode cannot find it"},
	{"existing-disks", "storage.existing",
		"`WHAT` becomes of disks that hold data: refuse (the default), adopt or leave"},
	{"wipe", "storage.wipe", "erase the disks that `SERIAL@CODE,...` names; --dry-run shows the codes"},
})

// joinOptions are the flags of `okenode join` that set no key of the config.
type joinOptions struct {
	dryRun, noWait bool
	timeout        time.Duration
}

func (c *cli) join() *cobra.Command {
	var o joinOptions
	cmd := &cobra.Command{
		Use:   "join",
		Short: "Write the config from flags, start the daemon and follow it",
		Args:  noArguments,
		Long: "Write the config from flags, start the daemon and follow it. " +
			"Flags override the config that is there.\n" +
			"The daemon does the work, so it goes on after a dropped connection or Ctrl-C.",
		Example: "  sudo okenode join --apiserver-host 10.0.0.10 --ca LS0tLS1CRUdJTi... --kubernetes-version 1.34.2\n" +
			"  sudo okenode join --config cluster.yaml --from-slurm --existing-disks adopt --dry-run",
		RunE: func(cmd *cobra.Command, _ []string) error { return c.runJoin(cmd, o) },
	}
	joinFlags.addTo(cmd)
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "show the plan, and change nothing")
	cmd.Flags().BoolVar(&o.noWait, "no-wait", false, "return once the daemon has started")
	cmd.Flags().DurationVar(&o.timeout, "timeout", defaultWait,
		"how long to follow the daemon; with --from-slurm, without end unless given")
	c.rootFlag(cmd)
	return cmd
}

func (c *cli) runJoin(cmd *cobra.Command, o joinOptions) error {
	ctx := cmd.Context()
	if c.root != "" && !o.dryRun {
		return usageError{errors.New("--root goes with --dry-run: a captured tree cannot be joined")}
	}
	unlock, err := lockMachine(cmd, o.dryRun)
	if err != nil {
		return err
	}
	defer unlock()
	h, err := c.machine()
	if err != nil {
		return err
	}
	if !o.dryRun {
		// A dropped connection must not fall between writing the config and starting the daemon.
		signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
	}
	cfg, rewrite, err := c.resolveForJoin(cmd, h)
	if err != nil {
		return err
	}
	upgradeErr := upgrade.CheckJoinKeepsUpgrade(h, cfg)
	if o.dryRun {
		next := applyDryRun
		if upgradeErr != nil {
			next = "Join would be refused all the same: " + upgradeErr.Error() + "."
		}
		return cmp.Or(c.showPlan(ctx, h, cfg, next), upgradeErr)
	}
	if upgradeErr != nil {
		return upgradeErr
	}
	if err := startDaemon(ctx, cfg, rewrite); err != nil {
		return err
	}
	if o.noWait {
		return nil
	}
	unlock() // the daemon has the work now, and `okenode leave` may cancel it
	signal.Reset(syscall.SIGHUP, syscall.SIGPIPE)
	if cfg.Slurm.HandOver && !cmd.Flag("timeout").Changed {
		o.timeout = noTimeout // a job may run for weeks
	}
	return c.follow(ctx, h, o.timeout)
}

// resolveForJoin applies the flags to the config. rewrite is false if the machine's own file already is that config.
func (c *cli) resolveForJoin(cmd *cobra.Command, h *host.Host) (cfg *config.Config, rewrite bool, err error) {
	sources := c.sources(cmd.Context(), h)
	sources.Flags = joinFlags.given(cmd)
	usesOwnFile := !c.namesOtherConfig() && h.Exists(config.DefaultPath)
	rewrite = !usesOwnFile || len(sources.Flags) > 0

	sources.Amend = func(given *config.Config) {
		_, hasLeft := service.Left(h)
		hasConsent := given.Slurm.HandOver || len(given.Storage.Wipe) > 0
		consentLapsed := hasLeft && usesOwnFile
		if hasConsent && consentLapsed {
			fmt.Fprintln(os.Stderr, "okenode: the config's slurm.handOver and storage.wipe "+
				"lapsed with `okenode leave`; only --from-slurm and --wipe count now")
			given.Slurm.HandOver, given.Storage.Wipe = false, nil
			rewrite = true
		}
		overridesWipe := cmd.Flag("existing-disks").Changed && !cmd.Flag("wipe").Changed
		if overridesWipe && len(given.Storage.Wipe) > 0 {
			fmt.Fprintln(os.Stderr, "okenode: --existing-disks withdraws the config's storage.wipe")
			given.Storage.Wipe = nil
		}
	}
	cfg, err = config.Resolve(cmd.Context(), sources, config.ForJoin)
	return cfg, rewrite, err
}

func startDaemon(ctx context.Context, cfg *config.Config, rewrite bool) error {
	m := step.LiveMachine()
	if os.Geteuid() != 0 {
		return errors.New("join changes this machine, so run it with sudo; --dry-run changes nothing")
	}
	if _, err := service.Installed(ctx, m.Host); err != nil {
		return err
	}
	stored, _ := host.ReadFile(config.DefaultPath, 1<<20) // one that cannot be read differs
	if rewrite && string(stored) != cfg.ToStore.Content {
		if err := m.Replace(cfg.ToStore); err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "wrote", config.DefaultPath)
	}
	return service.Start(ctx, m)
}
