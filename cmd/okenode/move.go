package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"okenode/agent/commandlock"
	"okenode/agent/config"
	"okenode/agent/kube"
	"okenode/agent/leave"
	"okenode/agent/oneshot"
	"okenode/agent/report"
	"okenode/agent/upgrade"
	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

func (c *cli) upgrade() *cobra.Command {
	var version string
	var downgrade, dryRun, noWait bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "upgrade", Short: "Move a drained node to another Kubernetes version", Args: cobra.NoArgs,
		Long: "Move a drained node to the given Kubernetes version, or to the config's. The daemon does the work: it downloads\n" +
			"first, installs, restarts CRI-O and kubelet, and confirms the version on the Node, which stays cordoned.",
		Example: "  sudo okenode upgrade --kubernetes-version 1.35.1",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.configPath != "" && c.configPath != config.DefaultPath {
				return usageError{errors.New("upgrade works on the node's own config; leave --config out")}
			}
			unlock, err := lockMachine(cmd, dryRun)
			if err != nil {
				return err
			}
			defer unlock()
			h, cfg, err := c.loadAsRoot()
			if err != nil {
				return err
			}
			move := upgrade.Upgrade{Config: cfg, Downgrade: downgrade}
			if cmd.Flag("kubernetes-version").Changed {
				cfg.Set("cluster.kubernetesVersion", version, "--kubernetes-version")
				if move.File, err = cfg.File(); err != nil {
					return err
				}
			}
			if _, err := complete(cmd.Context(), h, cfg, true); err != nil {
				return err
			}
			r := carryOut(cmd.Context(), move.Runner(h), dryRun)
			if dryRun || noWait || r.Bad() || !h.Exists(state.Upgrade.Path) {
				return c.showSteps(r, dryRun, "Accepted; `okenode status --wait` follows the daemon")
			}
			unlock() // the daemon has the work now, and another command may call it off
			signal.Reset(syscall.SIGHUP, syscall.SIGPIPE)
			progress{}.print(r.Steps[0])
			if err := c.follow(cmd.Context(), h, timeout); err != nil {
				return err
			}
			return move.Reached(cmd.Context(), h)
		},
	}
	cmd.Flags().StringVar(&version, "kubernetes-version", "", "the `VERSION` to go to; it is written to the config")
	cmd.Flags().BoolVar(&downgrade, "allow-downgrade", false, "allow a version older than the node's")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check the drain and the skew, and change nothing")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return once the daemon has been asked")
	cmd.Flags().DurationVar(&timeout, "timeout", defaultWait, "how long to follow the daemon")
	return cmd
}

func (c *cli) leave() *cobra.Command {
	var dryRun bool
	departure := leave.Leave{By: operator()}
	cmd := &cobra.Command{
		Use: "leave", Short: "Take a drained node out of its cluster and undo okenode's changes; deletes no data", Args: cobra.NoArgs,
		Long: "Take a drained node out of its cluster: stop kubelet and CRI-O, undo okenode's mounts, drop-ins and sources,\n" +
			"and turn on again the swap and the firewall that the join turned off.\n" +
			"It deletes no data, and the machine stays out until `okenode join`. Run again, it goes on where it stopped.",
		Example: "  sudo okenode leave --to-slurm --dry-run",
		RunE: func(cmd *cobra.Command, _ []string) error {
			unlock, err := lockMachine(cmd, dryRun)
			if err != nil {
				return err
			}
			defer unlock()
			h, cfg, err := c.loadAsRoot()
			if err != nil {
				return err
			}
			inst, err := complete(cmd.Context(), h, cfg, false)
			if err != nil {
				return err
			}
			departure.Config = cfg
			departure.Checks = func(ctx context.Context) []result.Result { return oneshot.Check(ctx, h, cfg, inst).Checks }
			r := carryOut(cmd.Context(), departure.Runner(h), dryRun)
			unfinished := slices.ContainsFunc(r.Steps, func(res result.Result) bool { return !res.State.Passes() })
			if err = c.showSteps(r, dryRun, "The machine is out of the cluster"); err == nil && unfinished && !dryRun {
				return errShown
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&departure.ToSlurm, "to-slurm", false,
		"then start slurmd, and resume the node if its checks pass and the drain was okenode's; "+
			"also calls off a move that waits for jobs")
	cmd.Flags().BoolVar(&departure.Force, "force", false,
		"go on during an upgrade, or if the cluster cannot be asked whether the node is drained; "+
			"running containers are ended")
	cmd.Flags().BoolVar(&departure.KeepMIG, "keep-mig", false, "with --to-slurm, go on although the GPUs have a MIG layout")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show every change, and make none")
	return cmd
}

// lockMachine comes before the config is read, as the command that has the lock may write that.
// A dry run needs no lock. Nor does another user than root, who is refused before any change.
func lockMachine(cmd *cobra.Command, dryRun bool) (unlock func(), err error) {
	if dryRun || os.Geteuid() != 0 {
		return func() {}, nil
	}
	return commandlock.Take(host.Live(), cmd.Name(), operator())
}

// carryOut makes one pass, which a dropped connection does not cut short.
func carryOut(ctx context.Context, runner *step.Runner, dryRun bool) report.Report {
	kube.Quiet()
	if !dryRun {
		signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
		runner.Systemd = step.LiveMachine().Systemd
		runner.Progress = func(res result.Result) {
			if res.Notes = nil; res.State == result.Running {
				progress{}.print(res)
			}
		}
	}
	return report.New(runner.Pass(ctx), nil)
}
