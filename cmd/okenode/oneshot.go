package main

import (
	"context"
	"fmt"
	"os"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/agent/kube"
	"okenode/agent/oneshot"
	"okenode/probes/host"
)

func (c *cli) plan() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what is in the way, what would be lost and every change, without making any",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, cfg, err := c.resolve(cmd.Context(), config.ForPlan)
			if err != nil {
				return err
			}
			return c.showPlan(cmd.Context(), h, cfg, c.applyPlan())
		},
	}
	c.rootFlag(cmd)
	return cmd
}

// applyPlan is the next step after `okenode plan` has found nothing in the way.
func (c *cli) applyPlan() string {
	command := "sudo okenode join"
	if c.configPath != "" {
		command += " --config " + shellquote.Join(c.configPath)
	}
	return "To go ahead, run `" + command + "` on the machine."
}

func (c *cli) showPlan(ctx context.Context, h *host.Host, cfg *config.Config, howToApply string) error {
	if !h.Offline() && os.Geteuid() != 0 {
		fmt.Fprintln(os.Stderr,
			"okenode: only root can probe the disks and read kubelet's credential; run it with sudo")
	}
	kube.Quiet()
	plan := oneshot.Plan(ctx, h, cfg, cfg.Metadata)
	plan.CordonNote = oneshot.ForecastCordon(ctx, h, cfg, cfg.Metadata)
	return c.show(plan, plan.PlanText(c.verbose, howToApply))
}

func (c *cli) check() *cobra.Command {
	var shape string
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Run the health checks once; needs no config, daemon or cluster",
		Args:  noArguments,
		Long: "Run the health checks once; needs no config, daemon or cluster.\n" +
			"Exit status: 0 every check passes or warns, 1 one has failed, 3 none has failed and one cannot tell.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, cfg, err := c.resolve(cmd.Context(), config.WithoutCluster, shapeFlag(shape)...)
			if err != nil {
				return err
			}
			checked := oneshot.Check(cmd.Context(), h, cfg, cfg.Metadata)
			if err := c.show(checked, checked.CheckText(c.verbose)); err != nil {
				return err
			}
			if checked.LacksVerdict() {
				fmt.Fprintln(os.Stderr, "okenode: no verdict: nothing has failed, but not every check could tell")
				return errNoVerdict
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&shape, "shape", "", "the `SHAPE` to expect, in place of the metadata's")
	c.rootFlag(cmd)
	return cmd
}
