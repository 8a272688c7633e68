package crio

import (
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
)

const (
	// proxyEnv is separate from the unit's drop-in, which every user can read, as the URL may have a password.
	proxyEnv    = "/etc/crio/okenode-proxy.env"
	proxyDropIn = step.UnitDir + "/" + unit + ".d/30-okenode-proxy.conf"
)

// planProxy writes or removes CRI-O's proxy settings, and reports whether they change.
func (s Step) planProxy(h *host.Host, plan *step.Plan, crio host.Unit) (changed bool, err error) {
	env := step.File{Path: proxyEnv, Why: "CRI-O's proxy", Secret: true}
	dropIn := step.File{Path: proxyDropIn, Why: "CRI-O's proxy"}
	wanted := s.Proxy.URL != ""
	if wanted {
		direct := append([]string{"localhost", "127.0.0.1", "169.254.169.254", s.Cluster.Endpoint}, s.Proxy.NoProxy...)
		env.Content = step.Header +
			step.EnvLine("HTTP_PROXY", s.Proxy.URL) +
			step.EnvLine("HTTPS_PROXY", s.Proxy.URL) +
			step.EnvLine("NO_PROXY", strings.Join(direct, ","))
		dropIn.Content = step.Header + "[Service]\nEnvironmentFile=-" + proxyEnv + "\n"
	}
	changed, err = plan.Ensure(h, env, dropIn)
	dropInLoaded := slices.Contains(crio.DropIns, proxyDropIn)
	if crio.Loaded && dropInLoaded != wanted {
		plan.Reload()
		changed = true
	}
	return changed, err
}
