package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apiversion "k8s.io/apimachinery/pkg/version"

	"okenode/agent/fleet"
	"okenode/agent/request"
)

const versionTimeout = 30 * time.Second

func (c *cli) upgrade() *cobra.Command {
	var order request.Upgrade
	r := c.newRollCommand("upgrade [NODES]...",
		"Drain nodes and move them to another Kubernetes version a few at a time", "1")
	r.cmd.Example = "  kubectl okenode upgrade --kubernetes-version 1.35.1 --all --max-unavailable 4 --wait-for-jobs"
	r.addDrainFlags()
	r.cmd.Flags().StringVar(&order.Version, "kubernetes-version", "", "the `VERSION` to go to, such as 1.35.1")
	r.cmd.Flags().BoolVar(&order.AllowDowngrade, "allow-downgrade", false, "allow a version older than a node's")
	r.cmd.RunE = func(cmd *cobra.Command, args []string) error {
		order.Version = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(order.Version)), "v")
		if order.Version == "" {
			return usagef("give the version with --kubernetes-version, such as 1.35.1")
		}
		if order.Validate() != nil {
			return usagef("--kubernetes-version is %.40q; give all three numbers, such as 1.35.1", order.Version)
		}
		if _, _, err := r.parse(args); err != nil { // bad usage comes before any request
			return err
		}
		if err := c.checkSkew(cmd.Context(), order.Version); err != nil {
			return fmt.Errorf("nothing was changed: %w", err)
		}
		return r.run(cmd.Context(), fleet.Upgrade(order), args)
	}
	return r.cmd
}

func (c *cli) checkSkew(ctx context.Context, kubelet string) error {
	client, err := c.newClient()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	body, err := client.RESTClient().Get().AbsPath("/version").SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("cannot read the control plane's version: %w", err)
	}
	var controlPlane apiversion.Info
	_ = json.Unmarshal(body, &controlPlane) // CheckSkew refuses an empty version
	return fleet.CheckSkew(kubelet, controlPlane.GitVersion)
}
