// Package upgrade is `okenode upgrade`, which asks the daemon for another Kubernetes version.
package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Upgrade is the part of `okenode upgrade` that decides and asks. The daemon's steps do the work.
type Upgrade struct {
	// Config names the version to go to, and File is how it is stored.
	Config    *config.Config
	File      step.File
	Downgrade bool
}

// Runner is a dry run until it is given a Systemd.
func (u Upgrade) Runner(h *host.Host) *step.Runner {
	return &step.Runner{Graph: step.MustGraph(step.Step{Name: "upgrade", Planner: u}), Host: h}
}

// Plan also calls off an upgrade that has installed nothing, if given the version that runs.
func (u Upgrade) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	to, node := u.Config.Cluster.KubernetesVersion, oneshot.Node(h, u.Config)
	status, statusErr := distro.Packages(h)
	daemon, unitErr := service.Installed(ctx, h)
	standing, err := node.Look(ctx)
	if _, left := service.Left(h); left || errors.Is(err, cluster.ErrNotJoined) {
		return step.Only(result.Blocked.Because(cluster.ReasonNotJoined, "the machine is not a node").Fix("`okenode join --kubernetes-version %s`.", to))
	} else if !h.Exists(config.DefaultPath) {
		return step.Only(result.Blocked.Because(report.ReasonNoConfig, "okenode does not look after this node, as there is no %s", config.DefaultPath).
			Fix("`okenode join` takes it over and restarts nothing; then run this again."))
	} else if err = cmp.Or(statusErr, unitErr, err); err != nil {
		return step.Only(unconfirmed(err))
	}
	if u.Config.Repos.ImageOnly(h) && cluster.Runs(standing.KubeletVersion, to) {
		status.NodeVersions = []string{to} // an image need not have it as a package
	}
	asked, resumed := upgrade.Asked(h, to)
	request := upgrade.Request{Versioned: host.V1, To: to, Downgrade: u.Downgrade || resumed && asked.Downgrade}
	plan := step.Plan{Finding: result.OK.Say("the daemon takes the node from %s to %s", standing.KubeletVersion, to)}
	present := append(slices.Clone(status.NodeVersions), standing.KubeletVersion)
	job, _ := h.Unit(ctx, step.JobUnit("packages"))
	begun := asked.To != "" && (job.Live() || status.Interrupted() || slices.Contains(present, asked.To))
	if begun { // the install goes on whatever is asked now
		present = append(present, asked.To)
	}
	if !resumed && !begun && slices.Contains(status.NodeVersions, to) && cluster.Runs(standing.KubeletVersion, to) {
		plan.Message, request = "the node runs "+to+" already", upgrade.Request{}
	} else if refusal, refused := u.refusal(ctx, h, present, request); refused {
		return step.Only(refusal)
	} else if !standing.Empty() { // a cordon of the daemon's will do, as an upgrade has a hold on it
		return step.Only(drain.NotDrained(standing))
	} else {
		plan.Note("it downloads %s%s first, installs it, restarts CRI-O and kubelet, and waits until the Node shows it", distro.NodePrefix, to)
		if standing.Drained() {
			plan.Note("the Node stays cordoned")
		} else {
			plan.Note("the cordon is okenode's own: it stays until the upgrade has ended, " +
				"and then for as long as its cause")
		}
	}
	rewrite := h.Text(u.File.Path) != strings.TrimSpace(u.File.Content) && u.File.Content != ""
	if rewrite || asked.To != request.To || asked.Downgrade != request.Downgrade || !daemon.Live() && request.To != "" {
		plan.Add(result.Safe, "set cluster.kubernetesVersion to "+to+", and restart the daemon", func(ctx context.Context, m *step.Machine) error {
			return u.ask(ctx, m, request, rewrite)
		})
	}
	return plan, nil
}

func (u Upgrade) refusal(ctx context.Context, h *host.Host, present []string, request upgrade.Request) (result.Finding, bool) {
	for _, name := range []string{"packages", "join"} {
		if mode := u.Config.Steps[name]; mode == step.Off || mode == step.Observe {
			return result.Blocked.Because(step.ReasonStepOff, "steps.%s is %s, and an upgrade is its work", name, mode).Fix("Remove that key from the config."), true
		}
	}
	if u.Config.Repos.ImageOnly(h) {
		return result.Blocked.Because(repos.ReasonNoRepository, "the node's software came with its image, and there is no repository to get %s from", request.To).
			Fix("Replace its boot volume with the OKE image for %s, or, except on Canonical's images, "+
				"put a repository's URL in repos.mirrors. Nothing was changed.", request.To), true
	}
	if src, _ := u.Config.Repos.Find(h, request.To); len(src.Untrusted) > 0 && u.Config.Steps["repos"] != step.Off {
		return repos.UntrustedFinding(result.Blocked, src.Untrusted), true
	}
	server, err := oneshot.Node(h, u.Config).ServerVersion(ctx)
	oldest, newest := cluster.Minors(server)
	newer := slices.IndexFunc(present, func(version string) bool { return cluster.Older(request.To, version) })
	switch minor := cluster.Minor(request.To); {
	case err != nil || newest == 0:
		return result.Blocked.Because(oke.ReasonVersionUnconfirmed, "the control plane does not tell its version: %v", cmp.Or(err, errors.New(server))).Fix("Try again when it answers."), true
	case minor > newest || minor < oldest:
		return result.Blocked.Because(cluster.ReasonVersionSkew, "kubelet %s cannot work with a control plane at %s", request.To, server).
			Fix("Choose a version from 1.%d to 1.%d, or upgrade the control plane first.", oldest, newest), true
	case newer >= 0 && !request.Downgrade:
		return result.Blocked.Because(ReasonDowngrade, "%s is older than the node's %s", request.To, present[newer]).Fix("If that is meant, add --allow-downgrade."), true
	}
	return result.Finding{}, false
}

// ask stops the daemon first: with its old config, it would drop the request.
func (u Upgrade) ask(ctx context.Context, m *step.Machine, request upgrade.Request, rewrite bool) error {
	err := m.Control(ctx, step.Stop, service.Unit)
	if err == nil && request.To != "" {
		err = u.confirmDrain(ctx, m.Host)
	}
	if err == nil && rewrite {
		err = m.Replace(u.File)
	}
	if err == nil && request.To == "" {
		err = m.Remove(upgrade.RequestFile.Path)
	} else if err == nil {
		err = upgrade.RequestFile.Save(m, request)
	}
	return errors.Join(err, service.Start(context.WithoutCancel(ctx), m))
}

// Reached fails if the upgrade has ended at another version, as it does when a second command calls it off.
func (u Upgrade) Reached(ctx context.Context, h *host.Host) error {
	to := u.Config.Cluster.KubernetesVersion
	standing, err := oneshot.Node(h, u.Config).Look(ctx)
	if err != nil {
		return fmt.Errorf("cannot confirm that the Node runs %s: %w", to, err)
	}
	if !cluster.Runs(standing.KubeletVersion, to) {
		return fmt.Errorf("the Node runs %s, as the upgrade to %s was called off or replaced",
			standing.KubeletVersion, to)
	}
	return nil
}

// confirmDrain looks again once the daemon has stopped. Until then it could lift a cordon of its own;
// from the request on, it keeps it.
func (u Upgrade) confirmDrain(ctx context.Context, h *host.Host) error {
	standing, err := oneshot.Node(h, u.Config).Look(ctx)
	if err != nil {
		return unconfirmed(err).Err()
	}
	if !standing.Empty() {
		return drain.NotDrained(standing).Err()
	}
	return nil
}

func unconfirmed(err error) result.Finding {
	return result.Blocked.Because(drain.ReasonDrainUnconfirmed, "cannot tell whether the node may be upgraded: %v", err).
		Fix("See `okenode status`. Nothing was changed.")
}

// UnderWay returns the version that the daemon is taking the node to, or "". That work goes on
// after `okenode upgrade` has returned or been interrupted, so the commands' lock does not cover it.
func UnderWay(ctx context.Context, h *host.Host) string {
	if daemon, _ := h.Unit(ctx, service.Unit); !daemon.Live() {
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
