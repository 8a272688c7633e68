package upgrade

import (
	"context"
	"fmt"

	"okenode/agent/config"
	"okenode/agent/service"
	"okenode/bootstrap/upgrade"
	"okenode/probes/host"
)

// UnderWay returns the version that the daemon is taking the node to, or "". That work goes on
// after `okenode upgrade` has returned or been interrupted, so the commands' lock does not cover it.
func UnderWay(ctx context.Context, h *host.Host) string {
	daemon, _ := h.Unit(ctx, service.Unit) // the caller's next step reports a systemd that does not answer
	if !daemon.Live() {
		return ""
	}
	return upgrade.Pending(h)
}

// CheckJoinKeepsUpgrade refuses a config that names another version than an unfinished upgrade. The
// daemon would drop that upgrade, perhaps between its install and its restart.
func CheckJoinKeepsUpgrade(h *host.Host, cfg *config.Config) error {
	to, version := upgrade.Pending(h), cfg.Cluster.KubernetesVersion
	if to == "" || to == version {
		return nil
	}
	return fmt.Errorf("an upgrade to %s has not ended, and this config names %s. Add --kubernetes-version %s, "+
		"or change the version with `okenode upgrade`. Nothing was changed", to, version, to)
}
