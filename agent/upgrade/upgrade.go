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
	"okenode/agent/kube"
	"okenode/agent/oneshot"
	"okenode/agent/service"
	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Upgrade decides whether the node may be upgraded, and stores the request. The daemon's steps do the work.
type Upgrade struct {
	// Config names the version to go to.
	Config *config.Config
	// File is the config file to write, if its version changes.
	File      step.File
	Downgrade bool
	// InDaemon is set by the daemon, which does not restart itself: it calls store while no step runs,
	// and then applies its config.
	InDaemon func(ctx context.Context, store func() error) error
}

// Runner is a dry run until it is given a Systemd.
func (u Upgrade) Runner(h *host.Host) *step.Runner {
	return &step.Runner{Graph: step.MustGraph(step.Step{Name: "upgrade", Planner: u}), Host: h}
}

// Plan requests the upgrade. Given the version that runs, it cancels an upgrade that has installed nothing yet.
func (u Upgrade) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	to := u.Config.Cluster.KubernetesVersion
	packages, packagesErr := distro.Packages(h)
	daemon, daemonErr := service.Installed(ctx, h)
	node, nodeErr := oneshot.Node(h, u.Config).Look(ctx)
	if refusal, refused := refuseUnmanaged(h, to, nodeErr); refused {
		return step.Only(refusal)
	}
	if err := cmp.Or(packagesErr, daemonErr, nodeErr); err != nil {
		return step.Only(unconfirmed(err))
	}

	runsTarget := cluster.Runs(node.KubeletVersion, to)
	if u.Config.Repos.ImageOnly(h) && runsTarget {
		packages.NodeVersions = []string{to} // an image need not have it as a package
	}
	stored, resumed := upgrade.Asked(h, to)
	present := append(slices.Clone(packages.NodeVersions), node.KubeletVersion)
	installBegun := hasInstallBegun(ctx, h, stored, packages.Interrupted(), present)
	if installBegun { // that install goes on, whatever is requested now
		present = append(present, stored.To)
	}

	inProgress := resumed || installBegun
	atTarget := runsTarget && slices.Contains(packages.NodeVersions, to)
	if atTarget && !inProgress {
		plan := step.Plan{Finding: result.OK.Say("the node runs %s already", to)}
		u.planRequest(&plan, h, stored, upgrade.Request{}, daemon)
		return plan, nil
	}

	downgradeAllowedEarlier := resumed && stored.Downgrade
	request := upgrade.Request{To: to, Downgrade: u.Downgrade || downgradeAllowedEarlier}
	if refusal, refused := u.RefuseConfig(h, to); refused {
		return step.Only(refusal)
	}
	if refusal, refused := u.refuseVersion(ctx, h, present, request); refused {
		return step.Only(refusal)
	}
	if !node.Empty() { // the daemon's own cordon counts, since an upgrade keeps it on
		return step.Only(drain.NotDrained(node, drain.NothingChanged))
	}
	plan := describe(node, to)
	u.planRequest(&plan, h, stored, request, daemon)
	return plan, nil
}

// hasInstallBegun reports whether the package manager has started on the stored request.
func hasInstallBegun(
	ctx context.Context, h *host.Host, stored upgrade.Request, interrupted bool, present []string,
) bool {
	job, _ := h.Unit(ctx, step.JobUnit("packages")) // Plan has already reported a systemd that does not answer
	installing := job.Live() || interrupted
	installed := slices.Contains(present, stored.To)
	if stored.To == "" {
		return false
	}
	return installing || installed
}

func describe(node kube.Standing, to string) step.Plan {
	plan := step.Plan{Finding: result.OK.Say("the daemon takes the node from %s to %s", node.KubeletVersion, to)}
	plan.Note("it downloads %s%s first, installs it, restarts CRI-O and kubelet, and waits until the Node shows it",
		distro.NodePrefix, to)
	if node.Drained() {
		plan.Note("the Node stays cordoned")
	} else {
		plan.Note("the cordon is okenode's own: it stays until the upgrade has ended, " +
			"and then for as long as its cause")
	}
	return plan
}

// planRequest adds the change, unless the config and the request are stored and the daemon is running.
// An empty request cancels the stored one.
func (u Upgrade) planRequest(plan *step.Plan, h *host.Host, stored, request upgrade.Request, daemon host.Unit) {
	configChanges := h.Text(u.File.Path) != strings.TrimSpace(u.File.Content) && u.File.Content != ""
	requestChanges := stored.To != request.To || stored.Downgrade != request.Downgrade
	mustWrite := configChanges || requestChanges
	mustStartDaemon := request.To != "" && !daemon.Live()
	if !mustWrite && !mustStartDaemon {
		return
	}
	summary := "set cluster.kubernetesVersion to " + u.Config.Cluster.KubernetesVersion + ", and restart the daemon"
	plan.Add(result.Safe, summary, func(ctx context.Context, m *step.Machine) error {
		store := func() error { return u.store(ctx, m, request, configChanges) }
		if u.InDaemon != nil {
			return u.InDaemon(ctx, store)
		}
		// The daemon stops first: with its old config, it would drop the request.
		err := m.Control(ctx, step.Stop, service.Unit)
		if err == nil {
			err = store()
		}
		return errors.Join(err, service.Start(context.WithoutCancel(ctx), m))
	})
}

func (u Upgrade) store(ctx context.Context, m *step.Machine, request upgrade.Request, writeConfig bool) error {
	cancels := request.To == ""
	if !cancels {
		if err := u.confirmDrain(ctx, m.Host); err != nil {
			return err
		}
	}
	if writeConfig {
		if err := m.Replace(u.File); err != nil {
			return err
		}
	}
	if cancels {
		return m.Remove(upgrade.RequestFile.Path)
	}
	return upgrade.RequestFile.Save(m, request)
}

// confirmDrain checks again once the daemon has stopped. Until then the daemon could lift its own cordon;
// once the request is stored, it keeps it.
func (u Upgrade) confirmDrain(ctx context.Context, h *host.Host) error {
	node, err := oneshot.Node(h, u.Config).Look(ctx)
	if err != nil {
		return unconfirmed(err).Err()
	}
	if !node.Empty() {
		return drain.NotDrained(node, drain.NothingChanged).Err()
	}
	return nil
}

// Reached fails if the upgrade has ended at another version, as it does when a second command cancels it.
func (u Upgrade) Reached(ctx context.Context, h *host.Host) error {
	to := u.Config.Cluster.KubernetesVersion
	standing, err := oneshot.Node(h, u.Config).Look(ctx)
	if err != nil {
		return fmt.Errorf("cannot confirm that the Node runs %s: %w", to, err)
	}
	if !cluster.Runs(standing.KubeletVersion, to) {
		return fmt.Errorf("the Node runs %s, as the upgrade to %s was canceled or replaced",
			standing.KubeletVersion, to)
	}
	return nil
}
