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

// apt is the package manager of Ubuntu and Debian.
type apt struct{ *Node }

// command returns the install's command line. The flags select a simulation, a download or the real install.
func (a apt) command(status distro.Status, flags ...string) []string {
	argv := append([]string{"apt-get", "install"}, flags...)
	argv = append(argv, "--yes", "--quiet", "--fix-broken", "--allow-downgrades",
		"-o", "APT::Cmd::Pattern-Only=true", // or a missing 1.34.2 would match 1.34.20 as a regular expression
		"-o", "Dir::Cache::archives="+archiveDir)
	suite := ""
	if a.downgrade { // apt downgrades kubelet too only if the suite is named.
		suite = "/" + repos.Suite
	}
	// apt takes a half-unpacked package for installed, even with --fix-broken, and dpkg then fails on it for good.
	if len(status.ToReinstall) > 0 {
		argv = append(argv, "--reinstall")
	}
	for _, name := range status.ToReinstall {
		if !strings.HasPrefix(name, distro.NodePrefix) {
			argv = append(argv, name+suite)
		}
	}
	argv = append(argv, a.name()+suite)
	for _, other := range status.NodeVersions {
		argv = append(argv, distro.NodePrefix+other+"-") // a trailing - removes the package
	}
	return argv
}

// dryRun asks apt about the transaction. A plan must not write even apt's cache, and so does without it.
func (a apt) dryRun(ctx context.Context, h *host.Host, status distro.Status, flags ...string) (string, error) {
	if !a.cacheFresh {
		flags = append(flags, "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache=")
	}
	return h.Run(ctx, a.command(status, append(flags, "-o", "Debug::NoLocking=true")...)...)
}

var (
	// simulatedAction captures the action and the package in a line of `apt-get --simulate`.
	simulatedAction   = regexp.MustCompile(`(?m)^(Inst|Remv|Purg) ([^\s:]+)`)
	aptDriverOrKernel = regexp.MustCompile(`^((lib)?nvidia-|libnvsdm|nvlsm|cuda-(drivers|compat)|` +
		`xserver-xorg-video-nvidia|amdgpu|mlnx-ofed-kernel|` +
		`linux-(image|modules|headers|objects|signatures|oracle|nvidia|generic|virtual))`)
	aptNoSuchPackage = regexp.MustCompile(`Unable to locate package|has no installation candidate`)
)

func (a apt) simulate(ctx context.Context, h *host.Host, status distro.Status) ([]packageChange, error) {
	out, err := a.dryRun(ctx, h, status, "--simulate")
	if exit, ok := errors.AsType[*host.ExitError](err); ok {
		if aptNoSuchPackage.MatchString(exit.Output) {
			names, _ := h.Run(ctx, "apt-cache", "pkgnames", distro.NodePrefix)
			return nil, a.notFound(strings.Fields(strings.ReplaceAll(names, distro.NodePrefix, "")))
		}
		exit.Output = out + exit.Output // the unmet dependencies are on standard output
	}
	var changes []packageChange
	for _, match := range simulatedAction.FindAllStringSubmatch(out, -1) {
		action, name := match[1], match[2]
		changes = append(changes, packageChange{
			name: name, removes: action != "Inst", driverOrKernel: aptDriverOrKernel.MatchString(name),
		})
	}
	return changes, err
}

// remoteURI matches a line of --print-uris that needs the network. apt reads a local repository in place.
var remoteURI = regexp.MustCompile(`(?m)^'(https?|mirror[a-z+]*|ftp):`)

func (a apt) downloaded(ctx context.Context, h *host.Host, status distro.Status) bool {
	if !h.Exists(archiveDir + "/partial") {
		return false
	}
	uris, err := a.dryRun(ctx, h, status, "--print-uris")
	return err == nil && !remoteURI.MatchString(uris)
}

var (
	// fetchLine matches a line of `apt-get update` about one numbered file, with the cause on the line below an Err.
	fetchLine = regexp.MustCompile(`(?m)^(Hit|Get|Ign|Err):(\d+) .*(?:\n .*)?`)
	// summaryError matches what its summary says of a source that failed.
	// A warning about a signature is no failure: apt gives one for a trusted source whose key it lacks, and still uses it.
	summaryError = regexp.MustCompile(`(?m)^([EW]: (Failed to fetch|The repository).*|` +
		`E: (GPG error|OpenPGP signature).*)$`)
	schemeAndUser = regexp.MustCompile(`^[a-z]+:/*([^/@]*@)?`)
)

// sourceErrors returns what `apt-get update` has printed about the sources that failed.
// The summary is not enough: once one source lacks a Release file, it leaves out the others.
// An Err counts only as the last word on its file, since apt tries one compression after another.
func sourceErrors(output string) (messages []string) {
	lines := fetchLine.FindAllStringSubmatch(output, -1)
	lastLineOf := map[string]int{}
	for i, line := range lines {
		file := line[2]
		lastLineOf[file] = i
	}
	for i, line := range lines {
		text, outcome, file := line[0], line[1], line[2]
		if outcome == "Err" && lastLineOf[file] == i {
			messages = append(messages, text)
		}
	}
	return append(messages, summaryError.FindAllString(output, -1)...)
}

// refresh goes by apt's output. Its exit status is no guide: it fails for any dead source,
// and succeeds with a stale index when a server is unreachable.
func (a apt) refresh(ctx context.Context, m *step.Machine) (refreshFailures, error) {
	if err := os.MkdirAll(m.Path(archiveDir+"/partial"), 0o755); err != nil {
		return refreshFailures{}, err
	}
	update := []string{"apt-get", "update", "--quiet", "-o", "Acquire::Retries=1", "-o", "Acquire::Languages=none"}
	out, err := a.run(ctx, m, "download", update)
	messages := sourceErrors(out)
	_, exited := errors.AsType[*host.ExitError](err)
	explained := exited && len(messages) > 0
	if err != nil && !explained {
		return refreshFailures{}, err
	}
	for i, message := range messages {
		messages[i] = strings.Join(strings.Fields(message), " ")
	}
	return a.classify(messages), nil
}

// classify separates the errors about our URIs, of which it keeps one for each URI, from the rest.
func (a apt) classify(messages []string) refreshFailures {
	var ours []string
	aptURIs := a.source.AptURIs()
	for n, uri := range a.source.URIs {
		// apt names a source with a mirror list sometimes by the list, and sometimes by the URL in it.
		names := regexp.QuoteMeta(schemeAndUser.ReplaceAllString(uri, "")) + "|" + regexp.QuoteMeta(aptURIs[n])
		mentionsURI := regexp.MustCompile(`(` + names + `)(/dists/|/? )`).MatchString
		if i := slices.IndexFunc(messages, mentionsURI); i >= 0 {
			ours = append(ours, messages[i])
			messages = slices.DeleteFunc(messages, mentionsURI)
		}
	}
	return refreshFailures{ours: ours, others: messages, allOurs: len(ours) > 0 && len(ours) == len(a.source.URIs)}
}

func (a apt) download(ctx context.Context, m *step.Machine, status distro.Status) error {
	_, err := a.run(ctx, m, "download", a.command(status, "--download-only", "-o", "Debug::NoLocking=true"))
	return err
}

func (a apt) install(ctx context.Context, m *step.Machine, status distro.Status) error {
	if err := os.MkdirAll(m.Path(archiveDir+"/partial"), 0o755); err != nil {
		return err
	}
	if !a.Approval.take(a.inputs(m.Host, status)) {
		if err := a.checkTransaction(ctx, m.Host, status); err != nil {
			return err
		}
	}
	keepConfigFiles := []string{"-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold"}
	_, err := a.run(ctx, m, "packages", a.command(status, keepConfigFiles...))
	if err != nil {
		return err
	}
	for _, archive := range m.Glob(archiveDir + "/*.deb") {
		err = errors.Join(err, os.Remove(m.Path(archive)))
	}
	return err
}

// repair finishes the work of an interrupted dpkg.
func (a apt) repair(ctx context.Context, m *step.Machine) error {
	configure := []string{"dpkg", "--configure", "--pending", "--force-confdef", "--force-confold"}
	out, err := a.run(ctx, m, "packages", configure)
	if _, exited := errors.AsType[*host.ExitError](err); !exited {
		return err
	}
	status, readErr := distro.Packages(m.Host)
	if readErr != nil {
		return readErr
	}
	if len(status.HalfInstalled)+len(status.ToReinstall) > 0 || strings.Contains(out, " is not installed.") {
		return nil // the install unpacks what is missing, and then its dependants can be configured
	}
	return result.Blocked.
		Because(ReasonDpkgBroken, "dpkg cannot configure %s: %v", strings.Join(status.Unconfigured, ", "), err).Err()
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
