// Package packages downloads and installs the one node package of the configured version.
package packages

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"okenode/bootstrap/repos"
	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/dpkg"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// archiveDir is our own, so that a download needs none of apt's locks and survives `apt-get clean`.
	archiveDir = "/var/cache/okenode/archives"
	// proxyConfig carries the proxy to apt, since a command line or a unit would show its password.
	proxyConfig = host.RunDir + "/apt-proxy.conf"
	jobTimeout  = time.Hour
)

// Settings is the packages part of the config.
type Settings struct {
	// LockTimeout is how long another program may hold apt's lock before the wait counts as a failure.
	LockTimeout time.Duration `yaml:"lockTimeout,omitempty" default:"15m"`
}

// Apt is what the download and packages steps share.
type Apt struct {
	Settings Settings
	Repos    repos.Settings
	Proxy    step.Proxy
	Version  string
	Kubelet  cluster.Kubelet

	lockedSince time.Time
	downgrade   bool
}

func (a *Apt) name() string { return dpkg.NodePrefix + a.Version }

// survey reads dpkg's database. A verdict comes with it if nothing is to be installed.
func (a *Apt) survey(h *host.Host) (dpkg.Status, *result.Finding, error) {
	status, err := dpkg.Read(h)
	if slices.Contains(status.NodeVersions, a.Version) {
		return status, new(result.OK.Say("%s is installed", a.name())), nil
	}
	joined, joinErr := a.Kubelet.Joined()
	request, asked := upgrade.Asked(h, a.Version)
	if a.downgrade = asked && request.Downgrade; joined && !asked {
		return status, new(result.Warning.Because("VersionDiffers", "the config asks for %s, and this node has [%s]; an edit alone does not change the version of a node",
			a.name(), strings.Join(status.NodeVersions, " ")).Fix("Drain the node and run `okenode upgrade`, or set cluster.kubernetesVersion to what it runs.")), nil
	}
	if _, osErr := a.Repos.Find(h, a.Version); osErr != nil {
		return status, nil, osErr
	}
	return status, nil, errors.Join(err, joinErr)
}

// install returns the command line of the transaction, with flags that say how far to take it.
func (a *Apt) install(status dpkg.Status, flags ...string) []string {
	argv := append([]string{"apt-get", "install"}, flags...)
	argv = append(argv, "--yes", "--quiet", "--fix-broken", "--allow-downgrades",
		"-o", "APT::Cmd::Pattern-Only=true", // or a missing 1.34.2 would match 1.34.20 as a regular expression
		"-o", "Dir::Cache::archives="+archiveDir, a.name())
	if a.downgrade { // Only with its suite named does apt take an older kubelet too.
		argv[len(argv)-1] += "/" + repos.Suite
	}
	for _, other := range status.NodeVersions {
		argv = append(argv, dpkg.NodePrefix+other+"-")
	}
	return argv
}

// dryRun asks apt about the transaction without letting it write even its cache.
func (a *Apt) dryRun(ctx context.Context, h *host.Host, status dpkg.Status, flags ...string) (string, error) {
	return h.Run(ctx, a.install(status, append(flags, "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache=", "-o", "Debug::NoLocking=true")...)...)
}

var (
	simulated = regexp.MustCompile(`(?m)^(Inst|Remv|Purg) ([^\s:]+)`)
	protected = regexp.MustCompile(`^((lib)?nvidia-|libnvsdm|nvlsm|cuda-(drivers|compat)|xserver-xorg-video-nvidia|amdgpu|mlnx-ofed-kernel|` +
		`linux-(image|modules|headers|objects|signatures|oracle|nvidia|generic|virtual))`)
	toolkit = regexp.MustCompile(`^(lib)?nvidia-container`)
)

// guard simulates the transaction, and refuses one that moves the driver or the kernel or removes
// anything but another version of the node package.
func (a *Apt) guard(ctx context.Context, h *host.Host, status dpkg.Status) error {
	out, err := a.dryRun(ctx, h, status, "--simulate")
	if exit, ok := errors.AsType[*host.ExitError](err); ok {
		if strings.Contains(exit.Output, "Unable to locate package") || strings.Contains(exit.Output, "has no installation candidate") {
			names, _ := h.Run(ctx, "apt-cache", "pkgnames", dpkg.NodePrefix)
			offered := strings.Fields(strings.ReplaceAll(names, dpkg.NodePrefix, ""))
			slices.Sort(offered)
			return result.Blocked.Because("PackageNotFound", "the repository has no %s; it has [%s]", a.name(), strings.Join(offered, " ")).
				Fix("Set cluster.kubernetesVersion to one of those, then `systemctl restart okenode`.").Err()
		}
		exit.Output = out + exit.Output // the unmet dependencies are on standard output
	}
	if err != nil {
		return err
	}
	var refused []string
	for _, m := range simulated.FindAllStringSubmatch(out, -1) {
		if m[1] != "Inst" && !strings.HasPrefix(m[2], dpkg.NodePrefix) {
			refused = append(refused, "remove "+m[2])
		} else if protected.MatchString(m[2]) && !toolkit.MatchString(m[2]) {
			refused = append(refused, "change "+m[2])
		}
	}
	if len(refused) > 0 {
		return result.Blocked.Because("WouldMoveOtherPackages", "installing %s would %s", a.name(), strings.Join(refused, ", ")).
			Fix("okenode never moves the driver or the kernel and removes nothing. Make that change yourself if you want it, then `systemctl restart okenode`.").Err()
	}
	return nil
}

var (
	locked     = regexp.MustCompile(`Could not get lock (/\S*[^\s.])|(dpkg[a-z ]* lock) (?:was|is) locked`)
	lockHolder = regexp.MustCompile(`(?:held by process|process with pid) (\d+)`)
)

// run runs apt or dpkg as a job. A held lock comes back as a finding that names its holder:
// the runner's retry is the wait, and no lock is ever removed.
func (a *Apt) run(ctx context.Context, m *step.Machine, stepName string, argv []string) (string, error) {
	// needrestart would restart slurmd, or us, because a library changed.
	env := []string{"DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_MODE=l", "NEEDRESTART_SUSPEND=1"}
	if argv[0] == "apt-get" && a.Proxy.URL != "" {
		conf := fmt.Sprintf("Acquire::http::Proxy \"%[1]s\";\nAcquire::https::Proxy \"%[1]s\";\n", a.Proxy.URL)
		if err := m.Write(step.File{Path: proxyConfig, Content: conf, Secret: true}); err != nil {
			return "", err
		}
		argv = append(slices.Clone(argv), "--config-file", proxyConfig)
		env = append(env, "no_proxy="+strings.Join(a.Proxy.NoProxy, ","))
	}
	out, err := m.RunJob(ctx, step.Job{Step: stepName, Argv: argv, Env: env, Timeout: jobTimeout})
	lock := locked.FindStringSubmatch(out)
	if err == nil || lock == nil {
		a.lockedSince = time.Time{}
		return out, err
	}
	if a.lockedSince.IsZero() {
		a.lockedSince = time.Now()
	}
	holder := "another process"
	if pid := lockHolder.FindStringSubmatch(out); pid != nil {
		holder = fmt.Sprintf("%s (pid %s)", m.Text("/proc/"+pid[1]+"/comm"), pid[1])
	}
	state, waited := result.Waiting, time.Since(a.lockedSince)
	if waited > a.Settings.LockTimeout {
		state = result.Failed
	}
	return out, state.Because("PackageLockHeld", "%s holds %s; waited %v", holder, lock[1]+lock[2], waited.Truncate(time.Second)).
		Fix("Let it finish; okenode tries again by itself. Never delete the lock file.").Err()
}
