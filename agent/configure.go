package agent

import (
	"context"
	"errors"
	"strings"
	"sync"

	"okenode/agent/config"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/oci"
	"okenode/probes/result"
)

// configure stays up on a bad config, so that `status`, the console and the Node can say what is wrong.
func (d *Daemon) configure(ctx context.Context) (*config.Config, instance.Instance, bool) {
	var wg sync.WaitGroup
	defer wg.Wait()
	unconfigured, stop := context.WithCancel(ctx)
	defer stop()
	for delay := firstRetry; ; delay = min(2*delay, maxRetry) {
		cfg, inst, finding := d.load(ctx)
		if ctx.Err() != nil || finding.State == result.OK {
			return cfg, inst, ctx.Err() == nil
		}
		d.board.setCheck(result.Result{Name: configCheck, Finding: finding.Redacted()})
		if delay == firstRetry { // kubelet's kubeconfig is all that this takes
			wg.Go(func() { d.report(ctx, unconfigured, d.reporter(cluster.Kubelet{Host: d.Machine.Host})) })
		}
		if !d.retryIn(ctx, delay) {
			return nil, inst, false
		}
	}
}

func (d *Daemon) load(ctx context.Context) (*config.Config, instance.Instance, result.Finding) {
	h := d.Machine.Host
	invalid := func(err error) result.Finding {
		return result.Blocked.Because("InvalidConfig", "%s", strings.ReplaceAll(err.Error(), "\n", " | ")).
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
		if cached, _ := host.Load[instance.Instance](h, instance.CachePath); cached != inst {
			err = step.Store(d.Machine, instance.CachePath, inst)
		}
		if err != nil {
			d.Log.Warn("cannot keep the metadata for when its service is away: " + err.Error())
		}
	} else if !errors.Is(err, instance.ErrNotOCI) && !h.Exists(cluster.KubeletConfig) {
		// A node needs no metadata, but a new machine is not built on guesses or on its image's cache.
		return nil, inst, result.Waiting.Because("MetadataUnavailable", "%v", err).Fix("Check the route to the metadata service. okenode keeps trying.")
	}
	found, err := cfg.Discover(ctx, h)
	if err != nil {
		return nil, inst, result.Of(err, result.Waiting, oci.Unavailable)
	} else if err := cfg.Complete(h, inst, true); err != nil {
		return nil, inst, invalid(err)
	}
	if found.ID != "" {
		if err := step.Store(d.Machine, oci.ClusterPath, found); err != nil {
			d.Log.Warn("cannot keep what cluster.id stands for: " + err.Error())
		}
	}
	return cfg, inst, result.Finding{State: result.OK}
}
