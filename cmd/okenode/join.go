package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/bootstrap/step"
	"okenode/probes/host"
)

const service = "okenode.service"

// joinFlags are `oke bootstrap`'s own, and the version, with the keys that they set.
var joinFlags = []struct{ name, key, help string }{
	{"apiserver-host", "cluster.endpoint", "the cluster's private `ENDPOINT`"},
	{"ca", "cluster.ca", "the cluster's `CA`: base64, PEM, or the path of either or of a kubeconfig"},
	{"kubernetes-version", "cluster.kubernetesVersion", "the `VERSION` to install, such as 1.34.2"},
	{"crio-extra-args", "bootstrap.crioExtraArgs", "`FLAGS` for CRI-O; a --root is put on the array"},
	{"kubelet-extra-args", "bootstrap.kubeletExtraArgs", "`FLAGS` for kubelet"},
	{"manage-gpu-services", "bootstrap.manageGPUServices", "passed on to oke bootstrap"},
}

func (c *cli) join() *cobra.Command {
	var dryRun, noWait bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "join", Short: "Write the config from flags, start the daemon and follow it", Args: cobra.NoArgs,
		Long: "Write the config from flags, start the daemon and follow it. Flags are laid over the config that is there.\n" +
			"The daemon does the work, so a dropped connection or Ctrl-C stops only the following.",
		Example: "  sudo okenode join --apiserver-host 10.0.0.10 --ca LS0tLS1CRUdJTi... --kubernetes-version 1.34.2",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.root != "" && !dryRun {
				return usageError{errors.New("--root goes with --dry-run: a captured tree cannot be joined")}
			}
			h, cfg, err := c.load()
			if err != nil {
				return err
			}
			rewrite := c.configPath != "" && c.configPath != config.DefaultPath || !h.Exists(config.DefaultPath)
			for _, f := range joinFlags {
				if flag := cmd.Flag(f.name); flag.Changed {
					cfg.Set(f.key, flag.Value.String(), "--"+f.name)
					rewrite = true
				}
			}
			if dryRun {
				return c.showPlan(cmd.Context(), h, cfg)
			}
			// A dropped connection must not fall between writing the config and starting the daemon.
			signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
			if err := start(cmd.Context(), cfg, rewrite); err != nil || noWait {
				return err
			}
			signal.Reset(syscall.SIGHUP, syscall.SIGPIPE)
			return c.follow(cmd.Context(), h, timeout)
		},
	}
	for _, f := range joinFlags {
		if f.name == "manage-gpu-services" {
			cmd.Flags().Bool(f.name, false, f.help)
		} else {
			cmd.Flags().String(f.name, "", f.help)
		}
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the plan, and change nothing")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return once the daemon has started")
	cmd.Flags().DurationVar(&timeout, "timeout", defaultWait, "how long to follow the daemon")
	c.rootFlag(cmd)
	return cmd
}

// start stores only what was given, so that defaults and metadata stay live.
func start(ctx context.Context, cfg *config.Config, rewrite bool) error {
	cfg.Normalise()
	given, err := cfg.YAML()
	if err != nil {
		return err
	}
	m := step.LiveMachine()
	if _, err := complete(ctx, m.Host, cfg, true); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return errors.New("join changes this machine, so run it with sudo; --dry-run only looks")
	}
	unit, err := m.Unit(ctx, service)
	if err != nil {
		return err
	} else if !unit.Loaded {
		return fmt.Errorf("%s is not installed, or is masked; install okenode's .deb or .rpm first", service)
	}
	if old, _ := host.ReadFile(config.DefaultPath, 1<<20); rewrite && string(old) != given {
		if err := m.Replace(step.File{Path: config.DefaultPath, Content: given, Secret: true}); err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "wrote", config.DefaultPath)
	}
	if !unit.Enabled {
		if _, err := m.Run(ctx, "systemctl", "enable", "--no-reload", service); err != nil {
			return err
		}
	}
	return m.Control(ctx, step.Restart, service)
}
