package oke

import (
	"context"
	"strings"
	"time"

	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
)

// versionWait is how long a restarted kubelet has to report its version on the Node.
const versionWait = 3 * time.Minute

// planUpgrade restarts the services on the new package, and removes the request once the Node shows their version.
func (s *Step) planUpgrade(ctx context.Context, h *host.Host, plan *step.Plan) error {
	version := s.Cluster.KubernetesVersion
	removeRequest := step.Removing(upgrade.RequestFile.Path)
	request, asked := upgrade.Asked(h, version)
	if !asked {
		if h.Exists(upgrade.RequestFile.Path) {
			plan.Add(result.Safe, "drop an upgrade that the config no longer asks for", removeRequest)
		}
		return nil
	}
	if request.RestartedAt.IsZero() {
		return s.planRestart(ctx, h, plan, request)
	}
	kubelet, err := h.Unit(ctx, "kubelet.service")
	if err != nil {
		return err
	}
	running, err := s.KubeletVersion(ctx)
	switch {
	case err != nil:
		plan.Finding = result.Waiting.
			Because(ReasonVersionUnconfirmed, "the cluster cannot be asked which version the Node runs: %v", err).
			Fix("See `cluster.node` in `okenode status`. okenode keeps trying.")
	case cluster.Runs(running, version):
		plan.Add(result.Safe, "note that the Node runs kubelet "+running, removeRequest)
	case h.Now().Sub(request.RestartedAt).Abs() < versionWait || kubelet.Queued:
		plan.Finding = result.Waiting.Because(ReasonVersionUnconfirmed, "the Node still shows kubelet %s", running)
	default:
		plan.Finding = result.Blocked.Because(ReasonWrongVersionRuns,
			"the package for %s is installed, and the Node shows kubelet %s", version, running).
			Fix("See `kubelet --version` and `journalctl -u kubelet -u crio`. "+
				"To go back, `okenode upgrade --kubernetes-version %s --allow-downgrade`.",
				strings.TrimPrefix(running, "v"))
	}
	return nil
}

func (s *Step) planRestart(ctx context.Context, h *host.Host, plan *step.Plan, request upgrade.Request) error {
	okeService, err := h.Unit(ctx, "oke.service")
	// This is a change, not a finding, because the runtime step may still fix the cause.
	if s.CheckRestart != nil && s.CheckRestart(ctx, h) != nil {
		plan.Add(result.Safe, "make sure that CRI-O will find its containers again",
			func(ctx context.Context, m *step.Machine) error { return s.CheckRestart(ctx, m.Host) })
	}
	plan.Reload()
	if Ours(h) {
		plan.Add(result.Disruptive, "run oke bootstrap for "+request.To, s.bootstrap)
	} else if okeService.Enabled { // The flags are someone else's, so this does what the next boot would.
		plan.Unit(step.Restart, "oke.service")
	}
	plan.Unit(step.Restart, "crio.service")
	plan.Unit(step.Restart, "kubelet.service")
	plan.Add(result.Safe, "note that the services have restarted", func(_ context.Context, m *step.Machine) error {
		request.RestartedAt = time.Now().UTC().Truncate(time.Second)
		return upgrade.RequestFile.Save(m, request)
	})
	return err
}
