package config

import (
	"context"
	"errors"
	"slices"

	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/oci"
)

// Discover comes before Complete, and sets what cluster.id leaves open. It returns an answer of
// OCI's that is worth keeping. A node asks only if its cluster.id has changed, and can do without an answer.
func (c *Config) Discover(ctx context.Context, h *host.Host) (fresh oci.Cluster, err error) {
	c.Normalise()
	missing := func(key string) bool { return c.Sources[key] == "" }
	if valid := c.Err() == nil; !valid || c.Cluster.ID == "" || !slices.ContainsFunc(required, missing) { // Complete tells of the mistakes
		return fresh, nil
	}
	found := oci.ClusterFile.LoadOrZero(h) // without it, a node has Oracle's files
	source, joined := "cluster.id", h.Exists(cluster.KubeletConfig)
	if !joined || found.ID != "" && found.ID != c.Cluster.ID {
		api := oci.API{Host: h, Proxy: c.Proxy.Env()}
		switch answer, err := api.Cluster(ctx, c.Cluster.ID); {
		case err == nil && joined:
			found = answer
		case err == nil:
			found, fresh = answer, answer
		case joined: // it stays in the cluster that it has joined
			source = "file " + oci.ClusterFile.Path
		case errors.Is(err, instance.ErrNotOCI):
			return fresh, nil
		default:
			return fresh, err
		}
	}
	if !missing("cluster.port") {
		found.Endpoint, _, _ = cluster.ParseEndpoint(found.Endpoint)
	}
	for i, value := range []string{found.Endpoint, found.CA, found.KubernetesVersion} {
		if missing(required[i]) && value != "" {
			c.Set(required[i], value, source)
		}
	}
	return fresh, nil
}
