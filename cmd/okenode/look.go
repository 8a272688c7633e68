package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/agent/kube"
	"okenode/agent/oneshot"
	"okenode/probes/host"
)

func (c *cli) plan() *cobra.Command {
	cmd := &cobra.Command{
		Use: "plan", Short: "Show every change and every blocker, changing nothing", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, cfg, err := c.load()
			if err != nil {
				return err
			}
			return c.showPlan(cmd.Context(), h, cfg)
		},
	}
	c.rootFlag(cmd)
	return cmd
}

func (c *cli) showPlan(ctx context.Context, h *host.Host, cfg *config.Config) error {
	inst, err := complete(ctx, h, cfg, true)
	if err != nil {
		return err
	}
	if err := cfg.CheckMIG(h); err != nil {
		return err
	}
	if !h.Captured && os.Geteuid() != 0 {
		fmt.Fprintln(os.Stderr, "okenode: only root can probe the disks and read kubelet's credential; run it with sudo")
	}
	kube.Quiet()
	plan := oneshot.Plan(ctx, h, cfg, inst)
	plan.CordonNote = oneshot.ForecastCordon(ctx, h, cfg, inst)
	return c.show(plan, true)
}

func (c *cli) check() *cobra.Command {
	var shape string
	cmd := &cobra.Command{
		Use: "check", Short: "Run the health checks once; needs no config, daemon or cluster", Args: cobra.NoArgs,
		Long: "Run the health checks once; needs no config, daemon or cluster.\n" +
			"Exit status: 0 every check passes or warns, 1 one has failed, 3 none has failed and one cannot tell.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, cfg, inst, err := c.loadShape(cmd.Context(), shape)
			if err != nil {
				return err
			}
			checked := oneshot.Check(cmd.Context(), h, cfg, inst)
			if err := c.show(checked, false); err != nil || !checked.LacksVerdict() {
				return err
			}
			fmt.Fprintln(os.Stderr, "okenode: no verdict: nothing has failed, but not every check could tell")
			return errNoVerdict
		},
	}
	cmd.Flags().StringVar(&shape, "shape", "", "the `SHAPE` to expect, in place of the metadata's")
	c.rootFlag(cmd)
	return cmd
}
