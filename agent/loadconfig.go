package agent

import (
	"context"
	"errors"
	"strings"

	"okenode/agent/config"
	"okenode/probes/cluster"
	"okenode/probes/instance"
	"okenode/probes/oci"
	"okenode/probes/result"
)

// loadConfig returns the config in effect, or a finding that says why there is none yet.
func (d *Daemon) loadConfig(ctx context.Context) (*config.Config, instance.Instance, result.Finding) {
	h := d.Machine.Host
	invalid := func(err error) result.Finding {
		return result.Blocked.Because(cluster.ReasonInvalidConfig, "%s", strings.ReplaceAll(err.Error(), "\n", " | ")).
			Fix("Mend the file and try it with `okenode validate`; okenode reads it again by itself.")
	}
	cfg, err := config.Load(d.ConfigPath, false)
	if err == nil {
		cfg.Normalise()
		err = cfg.Err()
	}
	if err != nil {
		return nil, instance.Instance{}, invalid(err)
	}
	inst, err := instance.Fetch(ctx, h)
	if err == nil {
		if cached := instance.CacheFile.LoadOrZero(h); cached != inst {
			err = instance.CacheFile.Save(d.Machine, inst)
		}
		if err != nil {
			d.Log.Warn("cannot keep the metadata for when its service is away: " + err.Error())
		}
	} else if !errors.Is(err, instance.ErrNotOCI) && !h.Exists(cluster.KubeletConfig) {
		// A node needs no metadata, but a new machine is not built on guesses or on its image's cache.
		return nil, inst, result.Waiting.Because(ReasonMetadataUnavailable, "%v", err).Fix("Check the route to the metadata service. okenode keeps trying.")
	}
	found, err := cfg.Discover(ctx, h)
	if err != nil {
		return nil, inst, result.Of(err, result.Waiting, oci.ReasonOCIUnavailable)
	} else if err := cfg.Complete(h, inst, true); err != nil {
		return nil, inst, invalid(err)
	}
	if found.ID != "" {
		if err := oci.ClusterFile.Save(d.Machine, found); err != nil {
			d.Log.Warn("cannot keep what cluster.id stands for: " + err.Error())
		}
	}
	return cfg, inst, result.Finding{State: result.OK}
}
