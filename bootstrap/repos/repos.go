// Package repos leaves apt or dnf with one definition of the right OKE repository and no retired one.
package repos

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Settings is the repos part of the config.
type Settings struct {
	// Mirrors are tried in order. {codename}, {minor} and {region} are filled in.
	// A mirror with {codename} is used only with apt.
	Mirrors host.List `yaml:"mirrors,omitempty" default:"https://odx-oke.objectstorage.us-sanjose-1.oci.customer-oci.com/n/odx-oke/b/okn-repositories/o/prod/ubuntu-{codename}/kubernetes-{minor}"`
	// SignedBy is the path of a keyring, or for dnf of an armoured key.
	// Without it the repository is trusted unsigned, as Oracle's must be.
	SignedBy string `yaml:"signedBy,omitempty"`
	// AllowUnsignedHTTP permits a mirror that neither TLS nor a signature protects.
	AllowUnsignedHTTP bool `yaml:"allowUnsignedHTTP,omitempty"`
	// Region is the instance's, and fills in {region}. A mirror that needs it is left out while it is unknown.
	Region string `yaml:"-"`
}

// ParseMirror checks one mirror's URL.
func ParseMirror(text string) (string, error) {
	plain := strings.ReplaceAll(fill(text, "jammy", "1.34"), "{region}", "us-ashburn-1")
	if !isRepositoryURL(plain) {
		return "", errors.New("is not a repository's URL; write it as " +
			"https://mirror.example.com/ubuntu-{codename}/kubernetes-{minor} or file:///srv/oke")
	}
	return strings.TrimRight(text, "/"), nil
}

func isRepositoryURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || strings.ContainsAny(text, "{} \t\"#") {
		return false
	}
	switch u.Scheme {
	case "http", "https":
		return u.Host != ""
	case "file":
		return u.Host == ""
	}
	return false
}

func fill(template, codename, minor string) string {
	return strings.NewReplacer("{codename}", codename, "{minor}", minor).Replace(template)
}

// Step is the repos step.
type Step struct {
	Settings Settings
	Version  string
	Kubelet  cluster.Kubelet
}

// Plan uses no network, so a dead mirror blocks nothing here.
func (s Step) Plan(_ context.Context, h *host.Host) (step.Plan, error) {
	// A node keeps the repository of the version that it runs, or a system update would change its kubelet.
	version := upgrade.Target(h, s.Kubelet, s.Version)
	src, err := s.Settings.Find(h, version)
	if err != nil {
		return step.Plan{}, err
	}
	mustInstall, err := s.mustInstall(h, src, version)
	if err != nil {
		return step.Plan{}, err
	}

	planSources, ours := s.planApt, []string{SourcePath, InstallSourcePath}
	if src.Manager == distro.DNF {
		planSources, ours = s.planDNF, []string{repoPath}
	}
	plan, err := planSources(h, src, mustInstall)
	if len(src.Untrusted) > 0 {
		plan.Finding = UntrustedFinding(installObstacle(mustInstall), src.Untrusted)
	}
	if err == nil && !plan.State.Passes() {
		// An existing source may be unsigned or show a secret, and must not stay so while the step is blocked.
		plan.CleansUp = slices.ContainsFunc(ours, h.Exists)
	}
	for i := range plan.Changes {
		for _, uri := range src.secretURIs {
			plan.Changes[i].Diff = strings.ReplaceAll(plan.Changes[i].Diff, uri, result.Hidden)
		}
	}
	return plan, err
}

// mustInstall reports whether a package will have to be installed from the repository.
func (s Step) mustInstall(h *host.Host, src Source, version string) (bool, error) {
	status, statusErr := distro.Packages(h)
	joined, _ := s.Kubelet.Joined()
	rpmFailed := src.Manager == distro.DNF && statusErr != nil
	versionUnknown := rpmFailed && !src.ImageOnly()
	if joined && versionUnknown { // a guess could give a running node another version's repository
		return false, statusErr
	}
	_, upgrading := upgrade.Asked(h, s.Version)
	hasSoftware := src.ImageOnly() || slices.Contains(status.NodeVersions, version)
	keepsVersion := joined && !upgrading
	return !hasSoftware && !keepsVersion, nil
}

// title names the repository in messages, as in "the unsigned OKE 1.34 repository".
func (s Step) title(src Source) string {
	if s.Settings.SignedBy != "" {
		return "the signed OKE " + src.minor + " repository"
	}
	return "the unsigned OKE " + src.minor + " repository"
}

// installObstacle returns the state for a problem that matters only if something has to be installed.
func installObstacle(mustInstall bool) result.State {
	if mustInstall {
		return result.Blocked
	}
	return result.Warning
}
