// Package packages downloads and installs the one node package of the configured version.
package packages

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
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

const jobTimeout = time.Hour

// Settings is the packages part of the config.
type Settings struct {
	// LockTimeout is how long another program may hold apt's or dnf's lock before the wait counts as a failure.
	LockTimeout time.Duration `yaml:"lockTimeout,omitempty" default:"15m"`
}

// Node is the node package, which the download and packages steps share.
type Node struct {
	Settings Settings
	Repos    repos.Settings
	Proxy    step.Proxy
	Version  string
	Kubelet  cluster.Kubelet
	Instance instance.Instance

	lockedSince time.Time
	// source and downgrade are as the last survey found them.
	source    repos.Source
	downgrade bool
}

// manager is what differs between apt and dnf. Only refresh and download need the network.
type manager interface {
	// refresh fetches every source's index.
	refresh(context.Context, *step.Machine) (failures, error)
	// simulate returns what the install would do.
	simulate(context.Context, *host.Host, distro.Status) ([]move, error)
	downloaded(context.Context, *host.Host, distro.Status) bool
	download(context.Context, *step.Machine, distro.Status) error
	// install runs the guard first, and removes the download afterwards.
	install(context.Context, *step.Machine, distro.Status) error
}

// failures are a refresh's complaints about our URIs, and about other sources.
type failures struct {
	ours, others []string
	allOurs      bool
}

// move is one package's part in a transaction.
type move struct {
	name                    string
	removes, driverOrKernel bool
}

func (n *Node) manager() manager {
	if n.source.Manager == distro.DNF {
		return dnf{n}
	}
	return apt{n}
}

func (n *Node) name() string { return distro.NodePrefix + n.Version }

// survey reads the package database. A verdict comes with it if nothing is to be installed.
func (n *Node) survey(ctx context.Context, h *host.Host) (distro.Status, *result.Finding, error) {
	var osErr error
	n.source, osErr = n.Repos.Find(h, n.Version)
	joined, joinErr := n.Kubelet.Joined()
	if n.source.ImageOnly() {
		return distro.Status{}, new(n.judgeImage(ctx, h, joined || joinErr != nil)), nil
	}
	status, err := distro.Packages(h)
	if slices.Contains(status.NodeVersions, n.Version) {
		return status, new(result.OK.Say("%s is installed", n.name())), nil
	}
	request, asked := upgrade.Asked(h, n.Version)
	if n.downgrade = asked && request.Downgrade; joined && !asked && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		return status, new(result.Warning.Because(ReasonVersionDiffers, "the config asks for %s, and this node has [%s]; an edit alone does not change the version of a node",
			n.name(), strings.Join(status.NodeVersions, " ")).Fix("Drain the node and run `okenode upgrade`, or set cluster.kubernetesVersion to what it runs.")), nil
	}
	if osErr != nil {
		return status, nil, osErr
	}
	return status, nil, errors.Join(err, joinErr)
}

var toolkit = regexp.MustCompile(`^(lib)?nvidia-container`)

// guard simulates the transaction, and refuses one that moves the driver or the kernel or removes
// anything but another version of the node package.
func (n *Node) guard(ctx context.Context, h *host.Host, status distro.Status) error {
	moves, err := n.manager().simulate(ctx, h, status)
	if err != nil {
		return err
	}
	var refused []string
	for _, m := range moves {
		if m.removes && !strings.HasPrefix(m.name, distro.NodePrefix) {
			refused = append(refused, "remove "+m.name)
		} else if m.driverOrKernel && !toolkit.MatchString(m.name) {
			refused = append(refused, "change "+m.name)
		}
	}
	if len(refused) > 0 {
		return result.Blocked.Because(ReasonWouldMoveOtherPackages, "installing %s would %s", n.name(), strings.Join(refused, ", ")).
			Fix("okenode never moves the driver or the kernel and removes nothing. Make that change yourself if you want it, then `systemctl restart okenode`.").Err()
	}
	return nil
}

func (n *Node) notFound(offered []string) error {
	slices.Sort(offered)
	return result.Blocked.Because(ReasonPackageNotFound, "the repository has no %s; it has [%s]", n.name(), strings.Join(offered, " ")).
		Fix("Set cluster.kubernetesVersion to one of those, then `systemctl restart okenode`.").Err()
}

var lockHolder = regexp.MustCompile(`(?:held by process|process with pid|already locked by) (\d+)`)

// runJob turns output that matches locked, whose groups name the lock, into a finding that names
// the holder: the runner's retry is the wait, and no lock is ever removed.
func (n *Node) runJob(ctx context.Context, m *step.Machine, job step.Job, locked *regexp.Regexp) (string, error) {
	job.Timeout = jobTimeout
	out, err := m.RunJob(ctx, job)
	lock := locked.FindStringSubmatch(out)
	if err == nil || lock == nil {
		n.lockedSince = time.Time{}
		return out, err
	}
	if n.lockedSince.IsZero() {
		n.lockedSince = time.Now()
	}
	holder := "another process"
	if pid := lockHolder.FindStringSubmatch(out); pid != nil {
		holder = fmt.Sprintf("%s (pid %s)", m.Text("/proc/"+pid[1]+"/comm"), pid[1])
	}
	state, waited := result.Waiting, time.Since(n.lockedSince)
	if waited > n.Settings.LockTimeout {
		state = result.Failed
	}
	return out, state.Because(ReasonPackageLockHeld, "%s holds %s; waited %v", holder, strings.Join(lock[1:], ""), waited.Truncate(time.Second)).
		Fix("Let it finish; okenode tries again by itself. Never delete the lock file.").Err()
}
