package agent

import (
	"context"
	"sync"

	"okenode/agent/config"
	"okenode/probes/cluster"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// configure stays up on a bad config, so that `status`, the console and the Node can say what is wrong.
func (d *Daemon) configure(ctx context.Context) (*config.Config, instance.Instance, bool) {
	var wg sync.WaitGroup
	defer wg.Wait()
	unconfigured, stop := context.WithCancel(ctx)
	defer stop()
	for delay := firstRetry; ; delay = min(2*delay, maxRetry) {
		cfg, inst, finding := d.loadConfig(ctx)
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
