package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/agent/oneshot"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

func (c *cli) rootFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.root, "root", "",
		"read the unpacked bundle or captured tree in `DIR` in place of this machine; "+
			"runs no command, opens no connection")
}

func (c *cli) machine() (*host.Host, error) {
	if c.root == "" {
		return host.Live(), nil
	}
	h, err := host.Capture(c.root)
	if err != nil {
		return nil, usageError{fmt.Errorf("--root: %w", err)}
	}
	return h, nil
}

// sources names the config that --config gives, or else the machine's own if it has one.
// A command goes on without metadata, and says so.
func (c *cli) sources(ctx context.Context, h *host.Host) config.Sources {
	return config.Sources{
		File:     cmp.Or(c.configPath, h.Path(config.DefaultPath)),
		Optional: c.configPath == "",
		Host:     h,
		Metadata: func() instance.Instance {
			inst, err := oneshot.Instance(ctx, h)
			if err != nil && !errors.Is(err, instance.ErrNotOCI) {
				fmt.Fprintln(os.Stderr, "okenode: going on without fresh metadata:", result.Redact(err.Error()))
			}
			return inst
		},
	}
}

// resolve returns the machine and its config in effect.
func (c *cli) resolve(
	ctx context.Context, purpose config.Purpose, flags ...config.Flag,
) (*host.Host, *config.Config, error) {
	h, err := c.machine()
	if err != nil {
		return nil, nil, err
	}
	sources := c.sources(ctx, h)
	sources.Flags = flags
	cfg, err := config.Resolve(ctx, sources, purpose)
	return h, cfg, err
}

// shapeFlag returns --shape, if it is given.
func shapeFlag(shape string) []config.Flag {
	if shape == "" {
		return nil
	}
	return []config.Flag{{Name: "--shape", Key: "instance.shape", Value: shape}}
}
