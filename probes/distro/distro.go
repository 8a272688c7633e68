// Package distro tells the distribution, and makes the one choice of package manager.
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

// Release is what matters here of os-release.
type Release struct {
	Name    string
	Manager Manager
	// Codename is set for apt alone.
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
		return Release{}, errors.New("cannot tell the distribution: /etc/os-release is missing")
	}
	family := strings.Fields(fields["ID"] + " " + fields["ID_LIKE"])
	like := func(ids ...string) bool {
		return slices.ContainsFunc(ids, func(id string) bool { return slices.Contains(family, id) })
	}
	r := Release{Name: cmp.Or(fields["PRETTY_NAME"], fields["ID"])}
	codename := cmp.Or(fields["UBUNTU_CODENAME"], fields["VERSION_CODENAME"])
	version, _, _ := strings.Cut(fields["VERSION_ID"], ".")
	switch major, _ := strconv.Atoi(version); {
	case codename != "" && (len(family) == 0 || like("debian", "ubuntu")):
		r.Manager, r.Codename = Apt, codename
	case major >= firstWithDNF && like("ol", "rhel"):
		r.Manager = DNF
	default:
		return r, result.Blocked.Because(ReasonUnsupportedOS, "okenode installs Oracle's packages with apt or dnf, and this is %s", r.Name).
			Fix("Use Ubuntu, or Oracle Linux 8 or later; or install `oke` yourself and set steps.repos, steps.download and steps.packages to off.").Err()
	}
	return r, nil
}

// Packages reads the package database. rpm's has no unfinished states, so it gives only the versions.
func Packages(h *host.Host) (Status, error) {
	if r, _ := Of(h); r.Manager != DNF {
		return readDpkg(h)
	}
	versions, err := rpmVersions(h)
	return Status{NodeVersions: versions}, err
}
