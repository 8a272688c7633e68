package oneshot

import (
	"context"
	"maps"
	"slices"

	"okenode/agent/config"
	"okenode/agent/holds"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/site"
)

// ForecastCordon says when the daemon would cordon this machine's Node. It runs the built-in checks,
// but neither asks OCI nor starts a site's programs, which may load the GPUs.
func ForecastCordon(ctx context.Context, h *host.Host, cfg *config.Config, inst instance.Instance) string {
	settings := cfg.Checks
	settings.Health.Site = nil
	settings.Health.Checks = map[string]string{}
	maps.Copy(settings.Health.Checks, cfg.Checks.Health.Checks)
	settings.Health.Checks["oci.maintenance"] = "off"
	suite := probes.New(h, cfg.Shape(), inst, settings, nil)
	suite.Once(ctx)
	checks := suite.Results()

	status := report.StatusFile.LoadOrZero(h) // a daemon that runs knows the site's verdicts
	for _, res := range status.Checks {
		isConfigured := func(c site.Check) bool { return res.Name == "site."+c.Name }
		if slices.ContainsFunc(cfg.Checks.Health.Site, isConfigured) {
			checks = append(checks, res)
		}
	}

	node := lifecycle.Node{Joining: true}
	if joined, _ := cfg.Kubelet(h).Joined(); joined {
		standing, _ := Node(h, cfg).Look(ctx) // a Node that cannot be read counts as uncordoned
		node = standing.Cordon()
	}
	return lifecycle.Forecast(settings.Health.Cordon, node, holds.Machine(report.New(nil, checks)))
}
