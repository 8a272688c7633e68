package upgrade

import (
	"cmp"
	"context"
	"errors"

	"okenode/agent/config"
	"okenode/agent/drain"
	"okenode/agent/oneshot"
	"okenode/agent/report"
	"okenode/agent/service"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/repos"
	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
)

// refuseUnmanaged refuses a machine that is not a node, or whose daemon has no config.
func refuseUnmanaged(h *host.Host, to string, nodeErr error) (result.Finding, bool) {
	_, hasLeft := service.Left(h)
	if hasLeft || errors.Is(nodeErr, cluster.ErrNotJoined) {
		return result.Blocked.Because(cluster.ReasonNotJoined, "the machine is not a node").
			Fix("`okenode join --kubernetes-version %s`.", to), true
	}
	if !h.Exists(config.DefaultPath) {
		return result.Blocked.
			Because(report.ReasonNoConfig, "okenode does not manage this node, as there is no %s", config.DefaultPath).
			Fix("`okenode join` takes it over and restarts nothing; then run this again."), true
	}
	return result.Finding{}, false
}

// RefuseConfig refuses a config under which the daemon could not install the version.
func (u Upgrade) RefuseConfig(h *host.Host, to string) (result.Finding, bool) {
	for _, name := range []string{"packages", "join"} {
		mode := u.Config.Steps[name]
		if mode == step.Off || mode == step.Observe {
			return result.Blocked.
				Because(step.ReasonStepOff, "steps.%s is %s, and an upgrade needs that step", name, mode).
				Fix("Remove that key from the config."), true
		}
	}
	if u.Config.Repos.ImageOnly(h) {
		return result.Blocked.Because(repos.ReasonNoRepository,
			"the node's software came with its image, and there is no repository to get %s from", to).
			Fix("Replace its boot volume with the OKE image for %s, or, except on Canonical's images, "+
				"put a repository's URL in repos.mirrors. %s", to, drain.NothingChanged), true
	}
	source, _ := u.Config.Repos.Find(h, to) // the repos step reports any other problem
	if len(source.Untrusted) > 0 && u.Config.Steps["repos"] != step.Off {
		return repos.UntrustedFinding(result.Blocked, source.Untrusted), true
	}
	return result.Finding{}, false
}

// refuseVersion refuses a version that the control plane cannot work with, or that is older than one present.
func (u Upgrade) refuseVersion(
	ctx context.Context, h *host.Host, present []string, request upgrade.Request,
) (result.Finding, bool) {
	server, err := oneshot.Node(h, u.Config).ServerVersion(ctx)
	oldest, newest := cluster.Minors(server)
	if err != nil || newest == 0 {
		return result.Blocked.Because(oke.ReasonVersionUnconfirmed,
			"cannot read the control plane's version: %v", cmp.Or(err, errors.New(server))).
			Fix("Try again when it answers."), true
	}
	minor := cluster.Minor(request.To)
	if minor < oldest || minor > newest {
		return result.Blocked.
			Because(cluster.ReasonVersionSkew, "kubelet %s cannot work with a control plane at %s", request.To, server).
			Fix("Choose a version from 1.%d to 1.%d, or upgrade the control plane first.", oldest, newest), true
	}
	for _, version := range present {
		if cluster.Older(request.To, version) && !request.Downgrade {
			return result.Blocked.Because(ReasonDowngrade, "%s is older than the node's %s", request.To, version), true
		}
	}
	return result.Finding{}, false
}

func unconfirmed(err error) result.Finding {
	return result.Blocked.
		Because(drain.ReasonDrainUnconfirmed, "cannot tell whether the node may be upgraded: %v", err).
		Fix("See `okenode status`. %s", drain.NothingChanged)
}
