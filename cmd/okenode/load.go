package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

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

// load returns the machine, and the config that was named or else the machine's own if it has one.
func (c *cli) load() (h *host.Host, cfg *config.Config, err error) {
	if h, err = c.machine(); err != nil {
		return nil, nil, err
	}
	cfg, err = config.Load(cmp.Or(c.configPath, h.Path(config.DefaultPath)), c.configPath == "")
	return h, cfg, err
}

// loadAsRoot is for a command that must read kubelet's credential even in a dry run.
func (c *cli) loadAsRoot() (*host.Host, *config.Config, error) {
	if os.Geteuid() != 0 {
		return nil, nil, errNotRoot
	}
	return c.load()
}

// loadShape needs no cluster, and takes the shape from a flag if it is given.
func (c *cli) loadShape(ctx context.Context, shape string) (*host.Host, *config.Config, instance.Instance, error) {
	h, cfg, err := c.load()
	if err != nil {
		return nil, nil, instance.Instance{}, err
	}
	if shape != "" {
		cfg.Set("instance.shape", shape, "--shape")
	}
	inst, err := complete(ctx, h, cfg, false)
	return h, cfg, inst, err
}

// complete adds the machine's fallbacks. A command goes on without metadata, and says so.
func complete(ctx context.Context, h *host.Host, cfg *config.Config, needCluster bool) (instance.Instance, error) {
	inst, err := oneshot.Instance(ctx, h)
	if err != nil && !errors.Is(err, instance.ErrNotOCI) {
		fmt.Fprintln(os.Stderr, "okenode: going on without fresh metadata:", result.Redact(err.Error()))
	}
	if needCluster {
		if _, err := cfg.Discover(ctx, h); err != nil {
			return inst, notFoundError{result.Of(err, result.Waiting, result.Reason{})}
		}
	}
	return inst, cfg.Complete(h, inst, needCluster)
}

// notFoundError is a cluster.id that OCI gives no cluster for.
type notFoundError struct{ result.Finding }

func (e notFoundError) Error() string {
	return strings.TrimSuffix(e.Message+"\nRemedy: "+e.Remedy, "\nRemedy: ")
}
