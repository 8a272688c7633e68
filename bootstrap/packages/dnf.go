package packages

import (
	"cmp"
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/repos"
	"okenode/bootstrap/step"
	"okenode/probes/distro"
	"okenode/probes/host"
)

const (
	dnfCache = repos.DNFCache
	// rpmHome holds the macros of an install that accepts packages without a digest.
	rpmHome = host.RunDir + "/rpm-home"
	// dnfProxyConfig is the system's config with the proxy, since a command line or a unit would show its password.
	dnfProxyConfig = host.RunDir + "/dnf-proxy.conf"
)

// dnf is the package manager of Oracle Linux.
type dnf struct{ *Node }

// command returns a dnf command line, with the options that must not depend on the system's config.
func (d dnf) command(args ...string) []string {
	if d.source.HasSecret() { // The repository is off for the system's dnf, whose logs every user can read.
		args = append([]string{"--setopt=" + repos.RepoID + ".enabled=1", "--setopt=logdir=" + dnfCache}, args...)
	}
	return append([]string{
		"dnf", "--color=never", "--setopt=debuglevel=2", "--setopt=cachedir=" + dnfCache,
		"--setopt=*.skip_if_unavailable=1", // for this run only; refresh sees whether ours was skipped
		"--setopt=exit_on_lock=1",          // or it would wait without end, and say so only in its log
		"--setopt=strict=1", "--setopt=clean_requirements_on_remove=0",
	}, args...)
}

// transaction lets dnf erase what is in the way, so that checkTransaction can name it.
func (d dnf) transaction(status distro.Status, flags ...string) []string {
	verb := []string{"install"}
	if len(status.NodeVersions) > 0 {
		verb = []string{"swap", distro.NodePrefix + status.NodeVersions[0]}
	}
	return d.command(slices.Concat(flags, []string{"--allowerasing"}, verb, []string{d.name()})...)
}

// cacheOnly are the flags for a query that uses no network. dnf always writes logs, so they go to our cache.
var cacheOnly = []string{"--cacheonly", "--setopt=logdir=" + dnfCache}

// dryRun returns the transaction's table. dnf treats the answer of --assumeno as a failure.
func (d dnf) dryRun(ctx context.Context, h *host.Host, status distro.Status) (string, error) {
	out, err := h.Run(ctx, d.transaction(status, append(slices.Clone(cacheOnly), "--assumeno")...)...)
	exit, exited := errors.AsType[*host.ExitError](err)
	switch {
	case !exited:
		return out, err
	case strings.Contains(exit.Output, "Operation aborted") && strings.Contains(out, "\nTransaction Summary"):
		return out, nil
	case strings.Contains(exit.Output, "no cache for '"+repos.RepoID+"'"):
		return "", errors.New("the download step has not fetched the OKE repository's index, " +
			"and dnf installs only from what it fetches")
	case strings.Contains(out+exit.Output, "No match for argument: "+d.name()):
		query := []string{"repoquery", "--quiet", "--queryformat", distro.NodeFormat, distro.NodeGlob}
		offered, _ := h.Run(ctx, d.command(slices.Concat(cacheOnly, query)...)...)
		return "", d.notFound(distro.NodeVersions(offered))
	}
	return "", err
}

var (
	// tableLine captures one of three things in dnf's transaction table: a heading, a row's package, or a package
	// that a row replaces. A row starts with one space, and its continuation lines with more.
	tableLine         = regexp.MustCompile(`(?m)^(?:([A-Z][a-z]+).*:$| ([^\s]+)| +replacing +(\S+)\.\w+)`)
	dnfDriverOrKernel = regexp.MustCompile(`^((lib)?nvidia-|libnvsdm|nvlsm|cuda-(drivers|compat)|` +
		`amdgpu|mlnx-ofa_kernel|kmod-(nvidia|amdgpu|mlnx)|` +
		`kernel(-uek)?(-?64k)?($|-core|-modules|-devel))`)
)

func (d dnf) simulate(ctx context.Context, h *host.Host, status distro.Status) ([]packageChange, error) {
	out, err := d.dryRun(ctx, h, status)
	table, _, _ := strings.Cut(out, "\nTransaction Summary")
	var changes []packageChange
	var heading string
	for _, match := range tableLine.FindAllStringSubmatch(table, -1) {
		listed, replaced := match[2], match[3]
		name := cmp.Or(listed, replaced)
		switch {
		case name == "":
			heading = match[1]
		case name+"-" == distro.NodePrefix: // a node package whose version is not part of its name
		case heading == "Removing" || replaced != "":
			changes = append(changes, packageChange{name: name, removes: true})
		case slices.Contains([]string{"Installing", "Upgrading", "Downgrading", "Reinstalling"}, heading):
			changes = append(changes, packageChange{name: name, driverOrKernel: dnfDriverOrKernel.MatchString(name)})
		}
	}
	return changes, err
}

func (d dnf) downloaded(ctx context.Context, h *host.Host, status distro.Status) bool {
	if !h.Exists(dnfCache) {
		return false
	}
	out, err := d.dryRun(ctx, h, status)
	return err == nil && !strings.Contains(out, "Total download size")
}

var skippedRepositories = regexp.MustCompile(`(?m)^Ignoring repositories: (.*)$`)

// refresh reads which repositories dnf has skipped. To dnf, our URIs are one repository, tried in order.
func (d dnf) refresh(ctx context.Context, m *step.Machine) (refreshFailures, error) {
	var failed refreshFailures
	out, err := d.run(ctx, m, "download", d.command("--assumeyes", "--refresh", "makecache"))
	ids := skippedRepositories.FindStringSubmatch(out)
	if err != nil || ids == nil {
		return failed, err
	}
	for id := range strings.SplitSeq(strings.TrimSpace(ids[1]), ", ") {
		message := id + " does not answer"
		if _, cause, found := strings.Cut(out, "metadata for repository '"+id+"':\n  - "); found {
			cause, _, _ = strings.Cut(cause, "\n")
			message = id + ": " + cause
		}
		if id == repos.RepoID {
			failed.ours, failed.allOurs = []string{message}, true
		} else {
			failed.others = append(failed.others, message)
		}
		// With its old index, a run on the cache would choose packages that cannot be fetched.
		for _, stale := range m.Glob(dnfCache + "/" + id + "-" + strings.Repeat("[0-9a-f]", 16)) {
			err = errors.Join(err, os.RemoveAll(m.Path(stale)))
		}
	}
	return failed, err
}

func (d dnf) download(ctx context.Context, m *step.Machine, status distro.Status) error {
	_, err := d.run(ctx, m, "download", d.transaction(status, "--assumeyes", "--downloadonly"))
	return err
}

// install uses only the cache, so that it does exactly what checkTransaction has approved.
func (d dnf) install(ctx context.Context, m *step.Machine, status distro.Status) error {
	if err := d.checkTransaction(ctx, m.Host, status); err != nil {
		return err
	}
	argv := d.transaction(status, "--assumeyes", "--cacheonly")
	out, err := d.run(ctx, m, "packages", argv)
	lacksDigest := err != nil && strings.Contains(out, "does not verify: no digest")
	if lacksDigest && d.Repos.SignedBy == "" {
		err = d.installWithoutDigests(ctx, m, argv)
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(m.Path(dnfCache))
}

// installWithoutDigests is for Oracle's unsigned packages, some of which lack the digest that rpm asks for.
// dnf has checked each file against the repository's checksum. rpm reads the setting from a home directory
// that only this job has, so the machine's own policy stays as it is.
func (d dnf) installWithoutDigests(ctx context.Context, m *step.Machine, argv []string) error {
	database, err := m.Run(ctx, "rpm", "--eval", "%{_dbpath}") // its path may depend on the home directory
	if err != nil {
		return err
	}
	macros := "%_pkgverify_level none\n%_dbpath " + database
	if err := m.Write(step.File{Path: rpmHome + "/.rpmmacros", Content: macros}); err != nil {
		return err
	}
	_, err = d.run(ctx, m, "packages", argv, "HOME="+rpmHome)
	return err
}

var dnfLock = regexp.MustCompile(`(\w+) already locked by \d+|can't create transaction lock on (\S+)`)

func (d dnf) run(ctx context.Context, m *step.Machine, stepName string, argv []string, env ...string) (string, error) {
	// The logs in the cache name the repository's URLs.
	cache := m.Path(dnfCache)
	if err := errors.Join(os.MkdirAll(cache, 0o755), os.Chmod(cache, 0o700)); err != nil {
		return "", err
	}
	job := step.Job{Step: stepName, Argv: argv, Env: env}
	if d.Proxy.URL != "" {
		// dnf merges a section that comes twice, and the later key wins.
		conf := m.Text(repos.DNFConfig) + "\n[main]\nproxy=" + d.Proxy.URL + "\n"
		if err := m.Write(step.File{Path: dnfProxyConfig, Content: conf, Secret: true}); err != nil {
			return "", err
		}
		job.Argv = slices.Insert(slices.Clone(argv), 1, "--config="+dnfProxyConfig)
		job.Env = append(job.Env, "no_proxy="+strings.Join(d.Proxy.NoProxy, ","))
	}
	return d.runJob(ctx, m, job, dnfLock)
}
