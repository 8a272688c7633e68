package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"okenode/agent"
	"okenode/agent/config"
	"okenode/agent/kube"
	"okenode/agent/report"
	"okenode/probes"
	"okenode/probes/host"
	"okenode/probes/instance"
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
	return c.show(report.New(agent.Runner(h, cfg, inst).Pass(ctx), nil), true)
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
			checks, r := probes.New(h, cfg.Shape(), inst, cfg.Checks, nil), report.New(nil, nil)
			for _, o := range checks.Once(cmd.Context()) {
				r.TakeDevices(o.Group, o.Devices)
			}
			r.Checks, r.Instance, r.Shape, r.HostSerial = checks.Results(), inst.ID, cfg.Instance.Shape, instance.HostSerial(h)
			return c.show(r, false)
		},
	}
	cmd.Flags().StringVar(&shape, "shape", "", "the `SHAPE` to expect, in place of the metadata's")
	c.rootFlag(cmd)
	return cmd
}
