package mig

import (
	"context"

	"okenode/probes/cluster"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/result"
)

// inUse returns what a change has to wait for, if anything.
func (s *Step) inUse(ctx context.Context, h *host.Host, o *outlook) (result.Finding, bool) {
	users, err := s.users(ctx, h, o)
	if err != nil {
		return o.podsUnknown(err), true
	}
	return result.Waiting.Because(ReasonGPUsInUse, "%s waits for %s", o.Config, host.Some(users)).
		Fix("okenode ends no work. Let it finish or evict it; okenode lifts its cordon after the change, even after `kubectl drain`. To call the change off, put the label %s back.", ConfigLabel), len(users) > 0
}

func (o *outlook) podsUnknown(err error) result.Finding {
	return result.Waiting.Because(ReasonPodsUnknown, "%s waits until the cluster says which pods have GPUs: %v", o.Config, err)
}

// users names the pods that have a GPU or, if there is none, the processes that compute on one.
func (s *Step) users(ctx context.Context, h *host.Host, o *outlook) (names []string, err error) {
	if o.labels == nil {
		if kubelet, _ := h.Unit(ctx, "kubelet.service"); kubelet.State == "active" || h.Containers() > 0 && h.Exists(cluster.KubeletConfig) {
			return nil, o.away
		}
	} else {
		pods, err := s.Cluster.Pods(ctx)
		if err != nil {
			return nil, err
		}
		for _, pod := range pods {
			if pod.HasGPU {
				names = append(names, "pod "+pod.String())
			}
		}
	}
	if computing, _ := gpu.Users(h); len(names) == 0 {
		for _, process := range computing {
			names = append(names, process.String())
		}
	}
	return names, nil
}
