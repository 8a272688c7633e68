// Package repos leaves apt with one definition of the right OKE repository and no retired one.
package repos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/dpkg"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// SourcePath is the one definition of the OKE repository.
	SourcePath = "/etc/apt/sources.list.d/okenode.sources"

	// Suite is the one that Oracle's repositories have.
	Suite = "stable"
	// localRepository is baked into some images.
	localRepository = "/opt/oke-node-client-packages/ubuntu-{codename}/kubernetes-{minor}"
)

// Settings is the repos part of the config.
type Settings struct {
	// Mirrors are tried in order. {codename} and {minor} are filled in.
	Mirrors host.List `yaml:"mirrors,omitempty" default:"https://odx-oke.objectstorage.us-sanjose-1.oci.customer-oci.com/n/odx-oke/b/okn-repositories/o/prod/ubuntu-{codename}/kubernetes-{minor}"`
	// SignedBy is the path of a keyring. Without it the repository is trusted unsigned, as Oracle's must be.
	SignedBy string `yaml:"signedBy,omitempty"`
}

// ParseMirror checks one mirror's URL.
func ParseMirror(text string) (string, error) {
	plain := fill(text, "jammy", "1.34")
	u, err := url.Parse(plain)
	if err != nil || strings.ContainsAny(plain, "{} \t\"#") || !slices.Contains([]string{"http", "https", "file"}, u.Scheme) ||
		(u.Scheme == "file") != (u.Host == "") {
		return "", errors.New("is not a repository's URL; write it as https://mirror.example.com/ubuntu-{codename}/kubernetes-{minor} or file:///srv/oke")
	}
	return strings.TrimRight(text, "/"), nil
}

func fill(template, codename, minor string) string {
	return strings.NewReplacer("{codename}", codename, "{minor}", minor).Replace(template)
}

// Source is the OKE repository as it is for one machine and version.
type Source struct {
	// URIs holds the local repository, if there is one, and then the mirrors.
	URIs            []string
	codename, minor string
	templates       []string
}

// Find works out the source. The error is a finding on a machine that Oracle has no packages for.
func (s Settings) Find(h *host.Host, version string) (Source, error) {
	release := host.Pairs(cmp.Or(h.Text("/etc/os-release"), h.Text("/usr/lib/os-release")))
	if len(release) == 0 {
		return Source{}, errors.New("cannot tell the distribution: /etc/os-release is missing")
	}
	src := Source{
		codename:  cmp.Or(release["UBUNTU_CODENAME"], release["VERSION_CODENAME"]),
		minor:     fmt.Sprintf("1.%d", cluster.Minor(version)),
		templates: s.Mirrors,
	}
	family := strings.Fields(release["ID"] + " " + release["ID_LIKE"])
	if src.codename == "" || len(family) > 0 && !slices.Contains(family, "debian") && !slices.Contains(family, "ubuntu") {
		return src, result.Blocked.Because("UnsupportedOS", "okenode installs Oracle's packages with apt, and this is %s", cmp.Or(release["PRETTY_NAME"], release["ID"])).
			Fix("Use Ubuntu; or install `oke` yourself and set steps.repos, steps.download and steps.packages to off.").Err()
	}
	if local := fill(localRepository, src.codename, src.minor); h.Exists(local + "/dists") {
		src.URIs = append(src.URIs, "file://"+local)
	}
	for _, mirror := range s.Mirrors {
		if uri := fill(mirror, src.codename, src.minor); !slices.Contains(src.URIs, uri) {
			src.URIs = append(src.URIs, uri)
		}
	}
	return src, nil
}

var (
	retiredBucket = regexp.MustCompile(`hpc_limited_availability|oke_node_repo|oke_node_packages`)
	oracleLayout  = regexp.MustCompile(`(okn-repositories|oke-node-client-packages|odx-oke).*/ubuntu-([a-z]+)/kubernetes-(1\.\d+)$`)
	canonicalPPA  = regexp.MustCompile(`/cloud-images/oke-(1\.\d+)/`)
	scheme        = regexp.MustCompile(`^[a-z+]+:/*([^/@]*@)?`)
)

// canonical is a URI as apt compares it: without scheme, user or last slash.
func canonical(uri string) string {
	return strings.TrimRight(scheme.ReplaceAllString(uri, ""), "/")
}

// unwanted judges a source by what it points at: a retired bucket, an OKE repository of another
// version or release, or a second definition of ours.
func (s Source) unwanted(uri string, suites []string) bool {
	bare := canonical(uri)
	if slices.ContainsFunc(s.URIs, func(ours string) bool { return canonical(ours) == bare }) {
		return slices.Contains(suites, Suite)
	}
	if m := oracleLayout.FindStringSubmatch(bare); m != nil {
		return m[2] != s.codename || m[3] != s.minor
	}
	if m := canonicalPPA.FindStringSubmatch(bare + "/"); m != nil {
		return m[1] != s.minor
	}
	for _, template := range s.templates {
		pattern := strings.NewReplacer(`\{codename\}`, `[a-z]+`, `\{minor\}`, `1\.\d+`).Replace(regexp.QuoteMeta(canonical(template)))
		if regexp.MustCompile("^" + pattern + "$").MatchString(bare) {
			return true
		}
	}
	return retiredBucket.MatchString(strings.ToLower(bare))
}

// Step is the repos step.
type Step struct {
	Settings Settings
	Version  string
	Kubelet  cluster.Kubelet
}

// Plan looks only at files, so a dead mirror blocks nothing here.
func (s Step) Plan(_ context.Context, h *host.Host) (step.Plan, error) {
	// A node keeps the repository of what it runs, or `apt upgrade` would move its kubelet.
	version := upgrade.Target(h, s.Kubelet, s.Version)
	status, _ := dpkg.Read(h)
	installed := slices.Contains(status.NodeVersions, version)
	src, err := s.Settings.Find(h, version)
	if err != nil {
		return step.Plan{}, err
	}
	files, err := readSources(h)
	if err != nil {
		return step.Plan{}, err
	}
	trust, signed := "Trusted: yes", "unsigned"
	if s.Settings.SignedBy != "" {
		trust, signed = "Signed-By: "+s.Settings.SignedBy, "signed"
	}
	plan := step.Plan{Finding: result.OK.Say("apt has the %s OKE %s repository", signed, src.minor)}
	var edits []step.File
	for _, f := range files {
		if uris := f.disable(src.unwanted); len(uris) > 0 {
			edits = append(edits, step.File{Path: f.path, Content: strings.Join(f.lines, ""), Why: "disable the retired or doubled OKE source " + strings.Join(uris, ", ")})
		}
	}
	// Ours comes last: beside a twin that is not yet disabled, it would break apt.
	if len(src.URIs) > 0 {
		edits = append(edits, step.File{
			Path: SourcePath, Why: fmt.Sprintf("the %s OKE %s repository", signed, src.minor),
			Content: fmt.Sprintf("%sTypes: deb\nURIs: %s\nSuites: %s\nComponents: main\n%s\n", step.Header, strings.Join(src.URIs, " "), Suite, trust),
		})
	}
	severity := result.Blocked
	if installed {
		severity = result.Warning
	}
	if clash := conflict(files); clash != "" {
		plan.Finding = severity.Because("SourceConflict", "apt refuses all sources: %s", clash).Fix("Remove one of the two. Neither is OKE's, so okenode leaves them alone.")
	} else if len(src.URIs) == 0 && !installed {
		plan.Finding = result.Blocked.Because("NoRepository", "repos.mirrors is empty and %s has no dists directory", fill(localRepository, src.codename, src.minor)).
			Fix("Add a mirror, or copy the repository there.")
	}
	_, err = plan.Ensure(h, edits...)
	return plan, err
}
