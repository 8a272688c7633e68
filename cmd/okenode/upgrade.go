package main

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/agent/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/state"
)

type upgradeOptions struct {
	version                   string
	downgrade, dryRun, noWait bool
	timeout                   time.Duration
}

func (c *cli) upgrade() *cobra.Command {
	var o upgradeOptions
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Move a drained node to another Kubernetes version",
		Args:  cobra.NoArgs,
		Long: "Move a drained node to the given Kubernetes version, or to the config's. " +
			"The daemon does the work: it downloads\n" +
			"first, installs, restarts CRI-O and kubelet, and confirms the version on the Node, which stays cordoned.",
		Example: "  sudo okenode upgrade --kubernetes-version 1.35.1",
		RunE:    func(cmd *cobra.Command, _ []string) error { return c.runUpgrade(cmd, o) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.version, "kubernetes-version", "", "the `VERSION` to go to; it is written to the config")
	flags.BoolVar(&o.downgrade, "allow-downgrade", false, "allow a version older than the node's")
	flags.BoolVar(&o.dryRun, "dry-run", false, "check the drain and the skew, and change nothing")
	flags.BoolVar(&o.noWait, "no-wait", false, "return once the daemon has been asked")
	flags.DurationVar(&o.timeout, "timeout", defaultWait, "how long to follow the daemon")
	return cmd
}

func (c *cli) runUpgrade(cmd *cobra.Command, o upgradeOptions) error {
	ctx := cmd.Context()
	if c.namesOtherConfig() {
		return usageError{errors.New("upgrade works on the node's own config; leave --config out")}
	}
	if os.Geteuid() != 0 { // even a dry run reads kubelet's credential
		return errNotRoot
	}
	unlock, err := lockMachine(cmd, o.dryRun)
	if err != nil {
		return err
	}
	defer unlock()

	var flags []config.Flag
	if cmd.Flag("kubernetes-version").Changed {
		flags = append(flags, config.Flag{Name: "--kubernetes-version", Key: cluster.VersionKey, Value: o.version})
	}
	h, cfg, err := c.resolve(ctx, config.ForUpgrade, flags...)
	if err != nil {
		return err
	}
	request := upgrade.Upgrade{Config: cfg, Downgrade: o.downgrade}
	if len(flags) > 0 { // otherwise the file stays as it is, comments included
		request.File = cfg.ToStore
	}

	r := runOnce(ctx, request.Runner(h), o.dryRun)
	wantsToFollow := !o.dryRun && !o.noWait
	daemonHasWork := !r.Bad() && h.Exists(state.Upgrade.Path)
	if !daemonHasWork {
		return c.showSteps(r, o.dryRun, "The daemon has no upgrade to carry out")
	}
	if !wantsToFollow {
		return c.showSteps(r, o.dryRun, "Accepted; `okenode status --wait` follows the daemon")
	}
	unlock() // the daemon has the work now, and another command may cancel it
	signal.Reset(syscall.SIGHUP, syscall.SIGPIPE)
	progress{}.print(r.Steps[0])
	if err := c.follow(ctx, h, o.timeout); err != nil {
		return err
	}
	return request.Reached(ctx, h)
}
