package config

import (
	"context"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/oci"
)

// Sources are where a config's values come from. Flags win over the file. What neither gives comes from
// cluster.id, then from the machine's files and metadata, and last from the defaults.
type Sources struct {
	File string
	// Optional makes a missing file an empty one.
	Optional bool
	// Amend, if set, may withdraw values that the file has given, before the flags are applied.
	Amend func(*Config)
	Flags []Flag

	// Host is the machine that the config is for. It is nil for a purpose that reads nothing from one.
	Host *host.Host
	// Metadata, if set, is called once, and only if the file could be parsed and the purpose needs it.
	Metadata func() instance.Instance
	// ClusterFromMetadata is --from-metadata: the cluster's keys may be missing, as an instance will supply them.
	ClusterFromMetadata bool
}

// Flag is a command-line flag that sets a key.
type Flag struct{ Name, Key, Value string }

// Resolve returns the config in effect. Its error is Mistakes, with all of them, or a LookupError.
func Resolve(ctx context.Context, sources Sources, purpose Purpose) (*Config, error) {
	c, err := load(sources.File, sources.Optional)
	if err != nil {
		return nil, err
	}
	if sources.Amend != nil {
		sources.Amend(c)
	}
	c.dropOtherCluster(sources.Flags)
	for _, flag := range sources.Flags {
		c.set(flag.Key, flag.Value, flag.Name)
	}
	need := c.clusterNeed(sources, purpose)
	c.validate()
	c.noteWritten()

	if purpose.stores {
		text, err := c.YAML()
		if err != nil {
			return nil, err
		}
		c.ToStore = step.File{Path: DefaultPath, Content: text, Secret: true, Lasting: true}
	}
	if need == clusterInFile {
		c.requireCluster("and --from-metadata is not given (`okenode init` prints a whole config)")
	}
	if purpose.forOtherMachine {
		c.Cluster.ValidateForOtherMachine(c.collector)
	}

	var lookupErr error
	if purpose.fillsIn {
		if sources.Metadata != nil {
			c.Metadata = sources.Metadata()
		}
		need, lookupErr = c.lookUpIfNeeded(ctx, sources.Host, need)
		if lookupErr != nil && !purpose.readsEverything {
			return nil, lookupErr
		}
		c.fillIn(sources.Host, need != clusterNotNeeded)
	}

	c.checkMIG(sources.Host, purpose.mig)
	if lookupErr != nil {
		return nil, lookupErr
	}
	if err := c.collector.Err(); err != nil && !purpose.ignoresMistakes {
		return nil, err
	}
	if purpose.checksMirrorTrust {
		if err := c.checkMirrorTrust(sources.Host); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// clusterNeed narrows the purpose's need to what this config and this machine call for.
func (c *Config) clusterNeed(sources Sources, purpose Purpose) clusterNeed {
	hasID := c.Cluster.ID != ""
	switch {
	case sources.ClusterFromMetadata:
		return clusterNotNeeded
	case hasID && purpose.cluster == clusterInFile:
		return clusterNotNeeded
	case hasID && purpose.cluster == clusterIfReachable:
		if !oci.IsInstance(sources.Host) {
			return clusterNotNeeded
		}
	}
	return purpose.cluster
}

// fillIn gives a value to each key that has none: from the machine and its metadata, then from the defaults.
func (c *Config) fillIn(h *host.Host, needCluster bool) {
	if needCluster {
		c.fallBackOnMachine(h)
	}
	c.fallBack("instance.shape", c.Metadata.Shape, instance.ShapeFromMetadata)
	c.validate()
	if needCluster {
		c.requireCluster(c.whyClusterIsMissing())
	}
	c.applyDefaults()

	// Values that a second package needs too.
	c.GPU = c.Checks.GPU
	c.Cluster.Thresholds = c.Checks.Health.Thresholds.Cluster
	fabricMode := c.Checks.Health.Checks["gpu.fabric"]
	c.FabricOptional = fabricMode == "warn" || fabricMode == "off"
	c.Checks.Proxy = c.Proxy.Env()
	c.Repos.Region = c.Metadata.Region
}

// set gives a key a value from outside the file, such as a flag.
func (c *Config) set(key, value, source string) {
	c.collector.Replace(key, source)
	c.eachKey(func(other string, f field) {
		if other == key {
			c.assign(key, f, value)
		}
	})
}

// fallBack sets a key that no earlier source has given.
func (c *Config) fallBack(key, value, source string) {
	if value != "" && !c.collector.Given(key) {
		c.set(key, value, source)
	}
}

func (c *Config) applyDefaults() {
	c.eachKey(func(key string, f field) {
		value := f.tag.Get("default")
		unset := f.value.IsZero() && !c.collector.HasMistake(key)
		if value != "" && unset {
			c.Sources[key] = "default"
			c.assign(key, f, value)
		}
	})
}

func (c *Config) checkMIG(h *host.Host, check migCheck) {
	switch check {
	case migFileReadable:
		c.Checks.GPU.MIG.ValidateFile(c.collector, h)
	case migLayoutFits:
		c.Checks.GPU.MIG.ValidateFit(c.collector, h, c.Shape())
	}
}

// checkMirrorTrust is for a config without other mistakes: a bad repos.signedBy would make its mirrors look unsigned.
func (c *Config) checkMirrorTrust(h *host.Host) error {
	if c.Steps["repos"] == step.Off {
		return nil
	}
	c.Repos.ValidateTrust(c.collector)
	err := c.collector.Err()
	if err == nil {
		return nil
	}
	joined := h != nil && h.Exists(cluster.KubeletConfig)
	if joined { // a node has its software, and does without the mirror
		c.Warnings = append(c.Warnings, "warning: "+err.Error())
		return nil
	}
	return err
}
