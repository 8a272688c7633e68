package config

import (
	"context"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/oci"
)

// The stages of Resolve, for the tests of one stage at a time.

var Load = load

func (c *Config) Set(key, value, source string) { c.set(key, value, source) }
func (c *Config) Normalise()                    { c.validate() }
func (c *Config) Err() error                    { return c.collector.Err() }

func (c *Config) Discover(ctx context.Context, h *host.Host) (oci.Cluster, error) {
	c.validate()
	err := c.lookUpCluster(ctx, h)
	return c.Discovered, err
}

func (c *Config) Complete(h *host.Host, inst instance.Instance, needCluster bool) error {
	c.validate()
	c.Metadata = inst
	c.fillIn(h, needCluster)
	return c.Err()
}

func (c *Config) CheckMIG(h *host.Host) error {
	c.checkMIG(h, migLayoutFits)
	return c.Err()
}
