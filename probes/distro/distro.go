// Package distro detects the distribution and its package manager, and reads the package database.
package distro

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"okenode/probes/host"
	"okenode/probes/result"
)

// Manager names a package manager.
type Manager string

// The managers that okenode drives.
const (
	Apt Manager = "apt"
	DNF Manager = "dnf"
)

// firstWithDNF is the first release of Oracle Linux that has dnf, and a systemd that can run our jobs.
const firstWithDNF = 8

// Release is the part of os-release that okenode uses.
type Release struct {
	Name    string
	Manager Manager
	// Codename is set only for apt.
	Codename string
}

// OSRelease returns the fields of os-release.
func OSRelease(h *host.Host) map[string]string {
	return host.Pairs(cmp.Or(h.Text("/etc/os-release"), h.Text("/usr/lib/os-release")))
}

// Of reads os-release. The error is a finding if the machine has neither manager.
func Of(h *host.Host) (Release, error) {
	fields := OSRelease(h)
	if len(fields) == 0 {
		return Release{}, errors.New("cannot detect the distribution: /etc/os-release is missing")
	}
	release := Release{Name: cmp.Or(fields["PRETTY_NAME"], fields["ID"])}
	family := strings.Fields(fields["ID"] + " " + fields["ID_LIKE"])

	codename := cmp.Or(fields["UBUNTU_CODENAME"], fields["VERSION_CODENAME"])
	mayBeDebian := len(family) == 0 || containsAny(family, "debian", "ubuntu")
	if codename != "" && mayBeDebian {
		release.Manager, release.Codename = Apt, codename
		return release, nil
	}

	majorText, _, _ := strings.Cut(fields["VERSION_ID"], ".")
	major, _ := strconv.Atoi(majorText)
	if major >= firstWithDNF && containsAny(family, "ol", "rhel") {
		release.Manager = DNF
		return release, nil
	}
	return release, result.Blocked.Because(ReasonUnsupportedOS,
		"okenode installs Oracle's packages with apt or dnf, and this is %s", release.Name).Err()
}

func containsAny(family []string, ids ...string) bool {
	return slices.ContainsFunc(ids, func(id string) bool { return slices.Contains(family, id) })
}

// Packages reads the package database. rpm has no half-installed states, so there only NodeVersions is set.
func Packages(h *host.Host) (Status, error) {
	if release, _ := Of(h); release.Manager != DNF {
		return readDpkg(h)
	}
	versions, err := rpmVersions(h)
	return Status{NodeVersions: versions}, err
}
