package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"okenode/agent"
	"okenode/agent/config"
	"okenode/agent/kube"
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
	return c.show(agent.Plan(ctx, h, cfg, inst), true)
}

func (c *cli) check() *cobra.Command {
	var shape string
	cmd := &cobra.Command{
		Use: "check", Short: "Run the health checks once; needs no config, daemon or cluster", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, cfg, inst, err := c.loadShape(cmd.Context(), shape)
			if err != nil {
				return err
			}
			return c.show(agent.Check(cmd.Context(), h, cfg, inst), false)
		},
	}
	cmd.Flags().StringVar(&shape, "shape", "", "the `SHAPE` to expect, in place of the metadata's")
	c.rootFlag(cmd)
	return cmd
}
