package packages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/repos"
	"okenode/bootstrap/step"
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// archiveDir is our own, so that a download needs none of apt's locks and survives `apt-get clean`.
	archiveDir = "/var/cache/okenode/archives"
	// proxyConfig carries the proxy to apt, since a command line or a unit would show its password.
	proxyConfig = host.RunDir + "/apt-proxy.conf"
)

// apt is the manager of Ubuntu and Debian.
type apt struct{ *Node }

// command returns the command line of the transaction, with flags that say how far to take it.
func (a apt) command(status distro.Status, flags ...string) []string {
	argv := append([]string{"apt-get", "install"}, flags...)
	argv = append(argv, "--yes", "--quiet", "--fix-broken", "--allow-downgrades",
		"-o", "APT::Cmd::Pattern-Only=true", // or a missing 1.34.2 would match 1.34.20 as a regular expression
		"-o", "Dir::Cache::archives="+archiveDir, a.name())
	if a.downgrade { // Only with its suite named does apt take an older kubelet too.
		argv[len(argv)-1] += "/" + repos.Suite
	}
	for _, other := range status.NodeVersions {
		argv = append(argv, distro.NodePrefix+other+"-")
	}
	return argv
}

// dryRun asks apt about the transaction without letting it write even its cache.
func (a apt) dryRun(ctx context.Context, h *host.Host, status distro.Status, flags ...string) (string, error) {
	return h.Run(ctx, a.command(status, append(flags, "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache=", "-o", "Debug::NoLocking=true")...)...)
}

var (
	simulated = regexp.MustCompile(`(?m)^(Inst|Remv|Purg) ([^\s:]+)`)
	aptFixed  = regexp.MustCompile(`^((lib)?nvidia-|libnvsdm|nvlsm|cuda-(drivers|compat)|xserver-xorg-video-nvidia|amdgpu|mlnx-ofed-kernel|` +
		`linux-(image|modules|headers|objects|signatures|oracle|nvidia|generic|virtual))`)
)

func (a apt) simulate(ctx context.Context, h *host.Host, status distro.Status) ([]move, error) {
	out, err := a.dryRun(ctx, h, status, "--simulate")
	if exit, ok := errors.AsType[*host.ExitError](err); ok {
		if strings.Contains(exit.Output, "Unable to locate package") || strings.Contains(exit.Output, "has no installation candidate") {
			names, _ := h.Run(ctx, "apt-cache", "pkgnames", distro.NodePrefix)
			return nil, a.notFound(strings.Fields(strings.ReplaceAll(names, distro.NodePrefix, "")))
		}
		exit.Output = out + exit.Output // the unmet dependencies are on standard output
	}
	var moves []move
	for _, m := range simulated.FindAllStringSubmatch(out, -1) {
		moves = append(moves, move{name: m[2], removes: m[1] != "Inst", driverOrKernel: aptFixed.MatchString(m[2])})
	}
	return moves, err
}

// toFetch matches what --print-uris lists, unless it is read in place from a local repository.
var toFetch = regexp.MustCompile(`(?m)^'(https?|mirror[a-z+]*|ftp):`)

func (a apt) downloaded(ctx context.Context, h *host.Host, status distro.Status) bool {
	if !h.Exists(archiveDir + "/partial") {
		return false
	}
	uris, err := a.dryRun(ctx, h, status, "--print-uris")
	return err == nil && !toFetch.MatchString(uris)
}

var (
	// The Err lines count too: once one source lacks a Release file, apt's summary leaves out the others.
	// A warning about a signature is none: apt gives one for a trusted source whose key it lacks, and uses the source.
	complaint = regexp.MustCompile(`(?m)^(Err:\d+ .*(\n .*)?|` +
		`[EW]: (Failed to fetch|The repository).*|E: (GPG error|OpenPGP signature).*)$`)
	userInfo = regexp.MustCompile(`^[a-z]+:/*([^/@]*@)?`)
)

// refresh reads apt's complaints. Its exit status cannot tell: it fails for any dead source,
// and succeeds with a stale index when a server is unreachable.
func (a apt) refresh(ctx context.Context, m *step.Machine) (failures, error) {
	if err := os.MkdirAll(m.Path(archiveDir+"/partial"), 0o755); err != nil {
		return failures{}, err
	}
	out, err := a.run(ctx, m, "download", []string{"apt-get", "update", "--quiet", "-o", "Acquire::Retries=1", "-o", "Acquire::Languages=none"})
	complaints := complaint.FindAllString(out, -1)
	if _, ran := errors.AsType[*host.ExitError](err); err != nil && (!ran || len(complaints) == 0) {
		return failures{}, err
	}
	for i, c := range complaints {
		complaints[i] = strings.Join(strings.Fields(c), " ")
	}
	var ours []string
	for n, uri := range a.source.URIs {
		// apt names a source with a mirror list now by the list, and now by the URL in it.
		names := regexp.QuoteMeta(userInfo.ReplaceAllString(uri, "")) + "|" + regexp.QuoteMeta(a.source.AptURIs()[n])
		mentions := regexp.MustCompile(`(` + names + `)(/dists/|/? )`).MatchString
		if i := slices.IndexFunc(complaints, mentions); i >= 0 {
			ours = append(ours, complaints[i])
			complaints = slices.DeleteFunc(complaints, mentions)
		}
	}
	return failures{ours: ours, others: complaints, allOurs: len(ours) > 0 && len(ours) == len(a.source.URIs)}, nil
}

func (a apt) download(ctx context.Context, m *step.Machine, status distro.Status) error {
	_, err := a.run(ctx, m, "download", a.command(status, "--download-only", "-o", "Debug::NoLocking=true"))
	return err
}

func (a apt) install(ctx context.Context, m *step.Machine, status distro.Status) error {
	if err := os.MkdirAll(m.Path(archiveDir+"/partial"), 0o755); err != nil {
		return err
	}
	if err := a.guard(ctx, m.Host, status); err != nil {
		return err
	}
	_, err := a.run(ctx, m, "packages", a.command(status, "-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold"))
	if err != nil {
		return err
	}
	for _, archive := range m.Glob(archiveDir + "/*.deb") {
		err = errors.Join(err, os.Remove(m.Path(archive)))
	}
	return err
}

func (a apt) repair(ctx context.Context, m *step.Machine) error {
	out, err := a.run(ctx, m, "packages", []string{"dpkg", "--configure", "--pending", "--force-confdef", "--force-confold"})
	if _, ran := errors.AsType[*host.ExitError](err); !ran {
		return err
	}
	status, readErr := distro.Packages(m.Host)
	if readErr != nil || len(status.HalfInstalled) > 0 || strings.Contains(out, " is not installed.") {
		return readErr // the install unpacks what is missing, and then its dependants can be configured
	}
	return result.Blocked.Because(ReasonDpkgBroken, "dpkg cannot configure %s: %v", strings.Join(status.Unconfigured, ", "), err).
		Fix("Mend or remove that package until `dpkg --configure -a` succeeds, then `systemctl restart okenode`.").Err()
}

var aptLock = regexp.MustCompile(`Could not get lock (/\S*[^\s.])|(dpkg[a-z ]* lock) (?:was|is) locked`)

// run runs apt or dpkg as a job.
func (a apt) run(ctx context.Context, m *step.Machine, stepName string, argv []string) (string, error) {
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
	return a.runJob(ctx, m, step.Job{Step: stepName, Argv: argv, Env: env}, aptLock)
}
