// Package repos leaves apt or dnf with one definition of the right OKE repository and no retired one.
package repos

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/result"
)

// maxFile is the limit on one file of sources. Ubuntu's and Oracle's own have a few KiB.
const maxFile = 256 << 10

// Settings is the repos part of the config.
type Settings struct {
	// Mirrors are tried in order. {codename}, {minor} and {region} are filled in; one with {codename} is for apt alone.
	Mirrors host.List `yaml:"mirrors,omitempty" default:"https://odx-oke.objectstorage.us-sanjose-1.oci.customer-oci.com/n/odx-oke/b/okn-repositories/o/prod/ubuntu-{codename}/kubernetes-{minor}"`
	// SignedBy is the path of a keyring, or for dnf of an armoured key. Without it the repository is trusted unsigned, as Oracle's must be.
	SignedBy string `yaml:"signedBy,omitempty"`
	// AllowUnsignedHTTP permits a mirror that neither TLS nor a signature protects.
	AllowUnsignedHTTP bool `yaml:"allowUnsignedHTTP,omitempty"`
	// Region is the instance's, and fills in {region}. A mirror that needs it is left out while it is unknown.
	Region string `yaml:"-"`
}

// ParseMirror checks one mirror's URL.
func ParseMirror(text string) (string, error) {
	plain := strings.ReplaceAll(fill(text, "jammy", "1.34"), "{region}", "us-ashburn-1")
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

var (
	retiredBucket = regexp.MustCompile(`hpc_limited_availability|oke_node_repo|oke_node_packages`)
	oracleLayout  = regexp.MustCompile(`(okn-repositories|oke-node-client-packages|odx-oke).*/ubuntu-([a-z]+)/kubernetes-(1\.\d+)$`)
	oracleRPMs    = regexp.MustCompile(`okn-repositories.*/yum/kubernetes/(1\.\d+)/`)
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
		return m[2] != s.Codename || m[3] != s.minor
	}
	for _, layout := range []*regexp.Regexp{canonicalPPA, oracleRPMs} {
		if m := layout.FindStringSubmatch(bare + "/"); m != nil {
			return m[1] != s.minor && !s.imageOnly // an image's own repository is right for it, whatever the config says
		}
	}
	if slices.ContainsFunc(s.anyVersion, func(mirror *regexp.Regexp) bool { return mirror.MatchString(bare) }) {
		return true
	}
	return retiredBucket.MatchString(strings.ToLower(bare))
}

// Step is the repos step.
type Step struct {
	Settings Settings
	Version  string
	Kubelet  cluster.Kubelet
}

// Plan uses no network, so a dead mirror blocks nothing here.
func (s Step) Plan(_ context.Context, h *host.Host) (step.Plan, error) {
	// A node keeps the repository of what it runs, or the system's next update would move its kubelet.
	version := upgrade.Target(h, s.Kubelet, s.Version)
	src, err := s.Settings.Find(h, version)
	if err != nil {
		return step.Plan{}, err
	}
	status, statusErr := distro.Packages(h)
	joined, _ := s.Kubelet.Joined()
	rpmFails := src.Manager == distro.DNF && statusErr != nil
	if joined && rpmFails && !src.ImageOnly() {
		return step.Plan{}, statusErr // what it runs is not known
	}
	_, upgrading := upgrade.Asked(h, s.Version)
	hasSoftware := src.ImageOnly() || slices.Contains(status.NodeVersions, version)
	keepsVersion := joined && !upgrading
	mustInstall := !hasSoftware && !keepsVersion

	planSources, ours := s.planApt, []string{SourcePath, InstallSourcePath}
	if src.Manager == distro.DNF {
		planSources, ours = s.planDNF, []string{repoPath}
	}
	plan, err := planSources(h, src, mustInstall)
	if len(src.Untrusted) > 0 {
		plan.Finding = UntrustedFinding(installObstacle(mustInstall), src.Untrusted)
	}
	// A source that is there already may be unsigned or show a secret, and must not stay so while the step is blocked.
	plan.CleansUp = err == nil && !plan.State.Passes() && slices.ContainsFunc(ours, h.Exists)
	for i := range plan.Changes {
		for _, uri := range src.secretURIs {
			plan.Changes[i].Diff = strings.ReplaceAll(plan.Changes[i].Diff, uri, result.Hidden)
		}
	}
	return plan, err
}

// title is as in "the unsigned OKE 1.34 repository".
func (s Step) title(src Source) string {
	if s.Settings.SignedBy != "" {
		return "the signed OKE " + src.minor + " repository"
	}
	return "the unsigned OKE " + src.minor + " repository"
}

// installObstacle is the state for a fault that stops only an install.
func installObstacle(mustInstall bool) result.State {
	if mustInstall {
		return result.Blocked
	}
	return result.Warning
}

func disabling(path string, lines, names []string) step.File {
	return step.File{Path: path, Content: strings.Join(lines, ""), Why: "disable the retired or doubled OKE source " + strings.Join(names, ", ")}
}

// readSource returns nothing for what apt and dnf pass over too, such as a dangling link or a directory.
func readSource(h *host.Host, path string) (string, error) {
	data, err := h.Content(path, func(h *host.Host) ([]byte, error) {
		info, err := os.Stat(h.Path(path))
		if err != nil && h.Link(path) != "" || err == nil && !info.Mode().IsRegular() {
			return nil, nil
		} else if err == nil && info.Size() > maxFile {
			return nil, tooLarge(path, fmt.Sprintf("%d KiB", maxFile>>10))
		}
		return h.Read(path)
	})
	return string(data), err
}

func tooLarge(path, limit string) error {
	return result.Unknown.Because(result.ReasonCannotPlan, "%s is over the limit of %s", path, limit).Fix("Split it or move it away, or set steps.repos to off.").Err()
}
