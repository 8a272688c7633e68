package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/agent/service"
	"okenode/agent/upgrade"
	"okenode/bootstrap/step"
	"okenode/probes/host"
)

// joinFlags set keys of the config. The first are `oke bootstrap`'s own.
var joinFlags = []struct{ name, key, help string }{
	{"apiserver-host", "cluster.endpoint", "the cluster's private `ENDPOINT`"},
	{"ca", "cluster.ca", "the cluster's `CA`: base64, PEM, or the path of either or of a kubeconfig"},
	{"cluster-id", "cluster.id", "the cluster's `OCID`, from which OCI tells the endpoint, CA and version"},
	{"kubernetes-version", "cluster.kubernetesVersion", "the `VERSION` to install, such as 1.34.2"},
	{"crio-extra-args", "bootstrap.crioExtraArgs", "`FLAGS` for CRI-O; a --root is put on the array"},
	{"kubelet-extra-args", "bootstrap.kubeletExtraArgs", "`FLAGS` for kubelet"},
	{"manage-gpu-services", "bootstrap.manageGPUServices", "passed on to oke bootstrap"},
	{"from-slurm", "slurm.handOver", "drain the node in Slurm, wait for its jobs, and stop slurmd for good"},
	{"slurm-node", "slurm.node", "the machine's `NAME` in Slurm, if okenode cannot find it"},
	{"existing-disks", "storage.existing", "`WHAT` becomes of disks that hold data: refuse (the default), adopt or leave"},
	{"wipe", "storage.wipe", "erase the disks that `SERIAL@CODE,...` names; --dry-run shows the codes"},
}

func (c *cli) join() *cobra.Command {
	var dryRun, noWait bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "join", Short: "Write the config from flags, start the daemon and follow it", Args: cobra.NoArgs,
		Long: "Write the config from flags, start the daemon and follow it. Flags are laid over the config that is there.\n" +
			"The daemon does the work, so a dropped connection or Ctrl-C stops only the following.",
		Example: "  sudo okenode join --apiserver-host 10.0.0.10 --ca LS0tLS1CRUdJTi... --kubernetes-version 1.34.2\n" +
			"  sudo okenode join --config cluster.yaml --from-slurm --existing-disks adopt --dry-run",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.root != "" && !dryRun {
				return usageError{errors.New("--root goes with --dry-run: a captured tree cannot be joined")}
			}
			unlock, err := lockMachine(cmd, dryRun)
			if err != nil {
				return err
			}
			defer unlock()
			h, cfg, err := c.load()
			if err != nil {
				return err
			}
			rewrite := c.configPath != "" && c.configPath != config.DefaultPath || !h.Exists(config.DefaultPath)
			if _, left := service.Left(h); left && !rewrite && (cfg.Slurm.HandOver || len(cfg.Storage.Wipe) > 0) {
				fmt.Fprintln(os.Stderr, "okenode: the config's slurm.handOver and storage.wipe lapsed with `okenode leave`; only --from-slurm and --wipe count now")
				cfg.Slurm.HandOver, cfg.Storage.Wipe, rewrite = false, nil, true
			}
			if len(cfg.Storage.Wipe) > 0 && cmd.Flag("existing-disks").Changed && !cmd.Flag("wipe").Changed {
				fmt.Fprintln(os.Stderr, "okenode: --existing-disks withdraws the config's storage.wipe")
				cfg.Storage.Wipe = nil
			}
			for _, f := range joinFlags {
				if flag := cmd.Flag(f.name); flag.Changed {
					cfg.Set(f.key, flag.Value.String(), "--"+f.name)
					rewrite = true
				}
			}
			if dryRun {
				if err := c.showPlan(cmd.Context(), h, cfg, applyDryRun); err != nil {
					return err
				}
				return upgrade.CheckJoinKeepsUpgrade(h, cfg)
			}
			// A dropped connection must not fall between writing the config and starting the daemon.
			signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
			if err := start(cmd.Context(), cfg, rewrite); err != nil || noWait {
				return err
			}
			unlock() // the daemon has the work now, and `okenode leave` may call it off
			signal.Reset(syscall.SIGHUP, syscall.SIGPIPE)
			if cfg.Slurm.HandOver && !cmd.Flag("timeout").Changed {
				timeout = math.MaxInt64 // a job may run for weeks
			}
			return c.follow(cmd.Context(), h, timeout)
		},
	}
	for _, f := range joinFlags {
		if f.name == "manage-gpu-services" || f.name == "from-slurm" {
			cmd.Flags().Bool(f.name, false, f.help)
		} else {
			cmd.Flags().String(f.name, "", f.help)
		}
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the plan, and change nothing")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return once the daemon has started")
	cmd.Flags().DurationVar(&timeout, "timeout", defaultWait, "how long to follow the daemon; with --from-slurm, without end unless given")
	c.rootFlag(cmd)
	return cmd
}

func start(ctx context.Context, cfg *config.Config, rewrite bool) error {
	file, err := cfg.File()
	if err != nil {
		return err
	}
	m := step.LiveMachine()
	if _, err := complete(ctx, m.Host, cfg, true); err != nil {
		return err
	}
	if err := cfg.CheckMIG(m.Host); err != nil {
		return err
	}
	if err := upgrade.CheckJoinKeepsUpgrade(m.Host, cfg); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return errors.New("join changes this machine, so run it with sudo; --dry-run only looks")
	}
	if _, err := service.Installed(ctx, m.Host); err != nil {
		return err
	}
	if old, _ := host.ReadFile(config.DefaultPath, 1<<20); rewrite && string(old) != file.Content {
		if err := m.Replace(file); err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "wrote", config.DefaultPath)
	}
	return service.Start(ctx, m)
}
