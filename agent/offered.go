package agent

import (
	"okenode/agent/config"
	"okenode/agent/kube"
	"okenode/probes/gpu"
	"okenode/probes/gpu/offered"
	"okenode/probes/result"
)

// followOffers returns the gpu.offered check, or nil if it is off. Its subject is the cluster, as it says
// nothing of the GPUs' health: so it is no part of a condition, and holds no cordon.
func (d *Daemon) followOffers(cfg *config.Config, resource string, gpusOnBus int) *kube.Offers {
	observe := func(f result.Finding) {
		d.board.setCheck(result.Result{Name: offered.Check, Subject: "cluster", Finding: f})
	}
	if cfg.Checks.Health.Checks[offered.Check] == "off" {
		observe(result.Skipped.Because(result.ReasonCheckOff, "health.checks turns it off"))
		return nil
	}
	return kube.NewOffers(offered.Machine{GPUs: gpusOnBus, AMD: resource == gpu.AMD}, observe)
}
