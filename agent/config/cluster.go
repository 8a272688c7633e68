package config

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"okenode/bootstrap/oke"
	"okenode/probes/cluster"
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/oci"
	"okenode/probes/result"
)

// requiredKeys have no default.
var requiredKeys = []string{cluster.EndpointKey, cluster.CAKey, cluster.VersionKey}

var exampleOf = map[string]string{
	cluster.EndpointKey: "10.0.0.10",
	cluster.CAKey:       "LS0tLS1CRUdJTi... (a kubeconfig's certificate-authority-data)",
	cluster.VersionKey:  "1.34.2",
}

// LookupError says why OCI gave no cluster for cluster.id.
type LookupError struct{ result.Finding }

func (e LookupError) Error() string {
	if e.Remedy == "" {
		return e.Message
	}
	return e.Message + "\nRemedy: " + e.Remedy
}

// dropOtherCluster lets a flag for cluster.id override a file that names a cluster by its CA or by another OCID.
// The file's keys would otherwise win over the lookup, and the machine would join that cluster.
func (c *Config) dropOtherCluster(flags []Flag) {
	i := slices.IndexFunc(flags, func(flag Flag) bool { return flag.Key == cluster.IDKey })
	if i < 0 {
		return
	}
	given, written := strings.TrimSpace(flags[i].Value), strings.TrimSpace(c.Cluster.ID)
	namesCluster := c.Cluster.CA != "" || written != "" // an endpoint alone may only correct OCI's answer
	if given == "" || strings.EqualFold(given, written) || !namesCluster {
		return
	}
	c.Cluster.Endpoint, c.Cluster.Port, c.Cluster.CA = "", 0, ""
	for _, key := range []string{cluster.EndpointKey, cluster.PortKey, cluster.CAKey} {
		delete(c.Sources, key)
	}
}

// lookUpIfNeeded returns the need that remains: clusterIfReachable gives way if OCI cannot answer for now.
func (c *Config) lookUpIfNeeded(ctx context.Context, h *host.Host, need clusterNeed) (clusterNeed, error) {
	if need == clusterNotNeeded {
		return need, nil
	}
	err := c.lookUpCluster(ctx, h)
	if err == nil {
		return need, nil
	}
	failure := LookupError{result.Of(err, result.Waiting, oci.ReasonOCIUnavailable)}
	if need == clusterIfReachable && failure.State == result.Waiting {
		c.Warnings = append(c.Warnings, "going on without the cluster's keys: "+failure.Error())
		return clusterNotNeeded, nil
	}
	return need, failure
}

// lookUpCluster sets the required keys that are missing from cluster.id.
// A machine that has joined asks OCI only if its cluster.id has changed, and can do without an answer.
func (c *Config) lookUpCluster(ctx context.Context, h *host.Host) error {
	keyMissing := slices.ContainsFunc(requiredKeys, func(key string) bool { return !c.collector.Given(key) })
	hasWork := c.Cluster.ID != "" && keyMissing
	hasMistakes := c.collector.Err() != nil
	if !hasWork || hasMistakes {
		return nil //nolint:nilerr // Resolve reports the mistakes, all together
	}

	stored := oci.ClusterFile.LoadOrZero(h) // without it, a node has Oracle's files
	joined := h.Exists(cluster.KubeletConfig)
	idChanged := stored.ID != "" && stored.ID != c.Cluster.ID
	if joined && !idChanged {
		c.fallBackOnCluster(stored, cluster.IDKey)
		return nil
	}

	api := oci.API{Host: h, Proxy: c.Proxy.Env()}
	answer, err := api.Cluster(ctx, c.Cluster.ID)
	switch {
	case err == nil:
		c.fallBackOnCluster(answer, cluster.IDKey)
		if !joined {
			c.Discovered = answer
		}
	case joined: // it stays in the cluster that it has joined
		c.fallBackOnCluster(stored, "file "+oci.ClusterFile.Path)
	case !errors.Is(err, instance.ErrNotOCI):
		return err
	}
	return nil
}

func (c *Config) fallBackOnCluster(found oci.Cluster, source string) {
	if c.collector.Given(cluster.PortKey) { // the config's port wins over the one in OCI's endpoint
		found.Endpoint, _, _ = cluster.ParseEndpoint(found.Endpoint)
	}
	c.fallBack(cluster.EndpointKey, found.Endpoint, source)
	c.fallBack(cluster.CAKey, found.CA, source)
	c.fallBack(cluster.VersionKey, found.KubernetesVersion, source)
	c.validate() // a port in the endpoint sets cluster.port
}

// fallBackOnMachine uses the files and metadata keys that Oracle's Terraform sets, and what an earlier join has left.
func (c *Config) fallBackOnMachine(h *host.Host) {
	metadata := c.Metadata.Metadata
	c.fallBack(cluster.EndpointKey, h.Text(oke.EndpointPath), "file "+oke.EndpointPath)
	c.fallBack(cluster.EndpointKey, metadata.Endpoint, "metadata apiserver_host")
	c.fallBack(cluster.CAKey, h.Text(oke.CAPath), "file "+oke.CAPath)
	c.fallBack(cluster.CAKey, metadata.CA, "metadata cluster_ca_cert")
	if !c.collector.Given(cluster.EndpointKey) || !c.collector.Given(cluster.CAKey) {
		endpoint, ca := oke.JoinedCluster(c.Kubelet(h))
		c.fallBack(cluster.EndpointKey, endpoint.Value, endpoint.Source)
		c.fallBack(cluster.CAKey, ca.Value, ca.Source)
	}
	c.fallBack(cluster.VersionKey, metadata.Version, "metadata oke-k8version")
	c.fallBack(cluster.VersionKey, installedVersion(h), "the installed package")
	c.fallBack("bootstrap.kubeletExtraArgs", metadata.KubeletExtraArgs, "metadata kubelet-extra-args")
}

// installedVersion returns the Kubernetes version of the node's package, or "".
func installedVersion(h *host.Host) string {
	status, _ := distro.Packages(h) // a package database that cannot be read gives no version
	if len(status.NodeVersions) == 1 {
		return status.NodeVersions[0]
	}
	return status.CanonicalVersion
}

func (c *Config) whyClusterIsMissing() string {
	if c.Cluster.ID != "" {
		return "and cluster.id can be looked up only on an OCI instance that is not a node yet"
	}
	return "and neither this machine's files nor its metadata have it"
}

// requireCluster reports each required key that is not set, unless another mistake already explains that.
func (c *Config) requireCluster(detail string) {
	for _, key := range []string{"cluster", cluster.IDKey} {
		if c.collector.HasMistake(key) || c.misspelt[key] {
			return
		}
	}
	for _, key := range requiredKeys {
		if c.collector.Given(key) || c.misspelt[key] {
			continue
		}
		c.collector.ReportMissing(key, fmt.Sprintf("is not set, %s; under cluster, add %s: %s",
			detail, strings.TrimPrefix(key, "cluster."), exampleOf[key]))
	}
}
