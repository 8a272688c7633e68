package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"okenode/agent/fleet"
	"okenode/agent/fleet/hostlist"
	"okenode/agent/fleet/view"
	"okenode/cmd/kubectl-okenode/internal/output"
	"okenode/probes/host"
	"okenode/probes/httplimit"
	"okenode/probes/oci"
)

// relist is how often a command that keeps running asks OCI for the compartment again.
const relist = 30 * time.Second

// maxReplyMiB has room for 5,000 Nodes in one list. A watch that passes it is restarted.
const maxReplyMiB = 512

// expandNames also takes what `kubectl get nodes -o name` prints.
func expandNames(lists []string) ([]string, error) {
	return hostlist.Expand(strings.ReplaceAll(strings.Join(lists, ","), "node/", ""))
}

func (c *cli) selection(args []string) (s fleet.Selection, err error) {
	if s.Names, err = expandNames(args); err != nil {
		return s, usageError{err}
	}
	if len(args) > 0 && len(s.Names) == 0 { // an empty variable in a script must not mean all
		return s, usagef("NODES is empty")
	}
	if strings.TrimSpace(c.selector) == "" {
		return s, nil
	}
	if s.Labels, err = labels.Parse(c.selector); err != nil {
		return s, usagef("--selector: %w", err)
	}
	return s, nil
}

// connect returns the Nodes, and the compartment's instances if one is named.
func (c *cli) connect(ctx context.Context) (*kubernetes.Clientset, *view.View, error) {
	if c.compartment != "" {
		id, err := oci.ParseID("compartment", c.compartment)
		if err != nil {
			return nil, nil, usagef("--compartment %w", err)
		}
		c.compartment = id
	}
	client, err := c.newClient()
	if err != nil {
		return nil, nil, err
	}
	nodes, err := view.Load(ctx, client.CoreV1().Nodes())
	if err != nil {
		return nil, nil, fmt.Errorf("%w; see --kubeconfig and --context, and whether `kubectl get nodes` works", err)
	}
	return client, nodes, c.listInstances(ctx, nodes)
}

// connectAndPick also returns the machines that the arguments select. Each name must match exactly one.
func (c *cli) connectAndPick(
	ctx context.Context, args []string,
) (*kubernetes.Clientset, *view.View, []fleet.Machine, error) {
	selection, err := c.selection(args)
	if err != nil {
		return nil, nil, nil, err
	}
	client, nodes, err := c.connect(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	picked := selection.Pick(nodes.Machines())
	return client, nodes, picked.Machines, checkNames(picked)
}

func (c *cli) newClient() (*kubernetes.Clientset, error) {
	config, err := c.kube.ToRESTConfig()
	if err != nil {
		return nil, explainKubeconfig(err, c.kube.ToRawKubeConfigLoader().ConfigAccess().GetLoadingPrecedence())
	}
	if config.Host == clientGoFallback && !c.namesServer(clientGoFallback) {
		return nil, errors.New("the kubeconfig names no cluster for its current context; " +
			"see `kubectl config get-contexts`, or give --kubeconfig or --context")
	}
	config.UserAgent = fleet.Manager
	config.ContentType = runtime.ContentTypeProtobuf
	config.QPS, config.Burst = 100, 200
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return httplimit.Transport{RoundTripper: next, MiB: maxReplyMiB}
	})
	return kubernetes.NewForConfig(config)
}

// clientGoFallback is where client-go connects when it finds no server. Whatever listens there is not the cluster.
const clientGoFallback = "http://localhost:8080"

// namesServer reports whether --server or the kubeconfig has the address.
func (c *cli) namesServer(address string) bool {
	kubeconfig, _ := c.kube.ToRawKubeConfigLoader().RawConfig() // ToRESTConfig has read it already
	for _, cluster := range kubeconfig.Clusters {
		if cluster.Server == address {
			return true
		}
	}
	return *c.kube.APIServer == address
}

func (c *cli) listInstances(ctx context.Context, nodes *view.View) error {
	if c.compartment == "" {
		return nil
	}
	inSameRegion := ""
	for _, m := range nodes.Machines() {
		if strings.HasPrefix(m.Instance, "ocid1.") {
			inSameRegion = m.Instance
		}
	}
	instances, err := c.compute.List(ctx, c.compartment, inSameRegion)
	if err != nil {
		return err
	}
	nodes.SetInstances(instances)
	return nil
}

// follow keeps both the Nodes and the instances current.
func (c *cli) follow(ctx context.Context, nodes *view.View) {
	nodes.Follow(ctx)
	go func() {
		for host.Sleep(ctx, relist) {
			if err := c.listInstances(ctx, nodes); err != nil && ctx.Err() == nil {
				fmt.Fprintln(os.Stderr, "warning: the instances may be out of date:", output.Explain(err))
			}
		}
	}()
}
