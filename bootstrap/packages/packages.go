// Package packages downloads and installs the one node package of the configured version.
package packages

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"okenode/bootstrap/repos"
	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// Settings is the packages part of the config.
type Settings struct {
	// LockTimeout is how long another program may hold apt's or dnf's lock before the wait counts as a failure.
	LockTimeout time.Duration `yaml:"lockTimeout,omitempty" default:"15m"`
}

// Node describes the node package to install. The download and packages steps share it.
type Node struct {
	Settings Settings
	Repos    repos.Settings
	Proxy    step.Proxy
	Version  string
	Kubelet  cluster.Kubelet
	Instance instance.Instance
	// Approval, if set, is the same for both steps.
	Approval *Approval

	// lockedSince is when another program's lock was first seen, or zero.
	lockedSince time.Time
	// source and downgrade are set by inspect.
	source    repos.Source
	downgrade bool
	// cacheFresh is set during a download, which has just had apt build its cache.
	cacheFresh bool
}

// manager is what differs between apt and dnf. Only refresh and download need the network.
type manager interface {
	// refresh fetches every source's index.
	refresh(context.Context, *step.Machine) (refreshFailures, error)
	// simulate returns what the install would do.
	simulate(context.Context, *host.Host, distro.Status) ([]packageChange, error)
	// downloaded reports whether the install needs nothing more from the network.
	downloaded(context.Context, *host.Host, distro.Status) bool
	download(context.Context, *step.Machine, distro.Status) error
	// install runs checkTransaction first unless that has been done, and removes the download afterwards.
	install(context.Context, *step.Machine, distro.Status) error
}

// refreshFailures holds the package manager's errors from a refresh.
type refreshFailures struct {
	// ours are about the OKE repository, and others about any other source.
	ours, others []string
	// allOurs is set if none of the OKE repository's URIs answered.
	allOurs bool
}

func (n *Node) manager() manager {
	if n.source.Manager == distro.DNF {
		return dnf{n}
	}
	return apt{n}
}

func (n *Node) name() string { return distro.NodePrefix + n.Version }

// inspect reads the package database. If nothing is to be installed, it also returns the step's finding.
func (n *Node) inspect(ctx context.Context, h *host.Host) (distro.Status, *result.Finding, error) {
	var osErr error
	n.source, osErr = n.Repos.Find(h, n.Version)
	joined, joinErr := n.Kubelet.Joined()
	if n.source.ImageOnly() {
		mayBeNode := joined || joinErr != nil
		return distro.Status{}, new(n.checkImage(ctx, h, mayBeNode)), nil
	}
	status, err := distro.Packages(h)
	if slices.Contains(status.NodeVersions, n.Version) {
		return status, new(result.OK.Say("%s is installed", n.name())), nil
	}

	request, upgrading := upgrade.Asked(h, n.Version)
	n.downgrade = upgrading && request.Downgrade
	keepsVersion := joined && !upgrading
	statusKnown := err == nil || errors.Is(err, fs.ErrNotExist)
	if keepsVersion && statusKnown {
		return status, new(result.Warning.Because(ReasonVersionDiffers,
			"the config asks for %s, and this node has [%s]; an edit alone does not change the version of a node",
			n.name(), strings.Join(status.NodeVersions, " "))), nil
	}
	if osErr != nil {
		return status, nil, osErr
	}
	return status, nil, errors.Join(err, joinErr)
}

func (n *Node) notFound(offered []string) error {
	slices.Sort(offered)
	finding := result.Blocked.Because(ReasonPackageNotFound,
		"the repository has no %s; it has [%s]", n.name(), strings.Join(offered, " "))
	if isUpgrade, _ := n.Kubelet.Joined(); isUpgrade { // an edit of the config changes no node's version
		finding = finding.Fix("Run the upgrade again with a listed version, or with the node's own to call it off. " +
			"A roll needs --start-over for that.")
	}
	return finding.Err()
}
