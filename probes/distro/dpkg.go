package distro

import (
	"slices"
	"strings"

	"okenode/probes/host"
)

// NodePrefix followed by the Kubernetes version is the name of Oracle's node package.
const NodePrefix = "oci-oke-node-all-"

// canonicalPackage pulls in oke, kubelet and CRI-O on Canonical's OKE images, in place of the node package.
const canonicalPackage = "oke-meta"

// Status is the part of the package database that okenode uses.
type Status struct {
	// NodeVersions are the Kubernetes versions whose node package is installed and configured.
	NodeVersions []string
	// CanonicalVersion is the Kubernetes version of Canonical's OKE image, and empty on any other machine.
	CanonicalVersion string
	// Unconfigured packages await `dpkg --configure`; HalfInstalled ones must be unpacked again.
	Unconfigured, HalfInstalled []string
	// ToReinstall are the packages that are wanted, and whose unpacking was cut short.
	ToReinstall []string
	// Journal is set while dpkg runs, and after it was killed.
	Journal bool
}

// Interrupted reports whether dpkg has work to finish.
func (s Status) Interrupted() bool { return s.Journal || len(s.Unconfigured) > 0 }

// readDpkg parses dpkg's status file. Unlike dpkg-query, that starts no process and works on a captured tree.
func readDpkg(h *host.Host) (Status, error) {
	data, err := h.Read("/var/lib/dpkg/status")
	s := Status{Journal: len(h.Glob("/var/lib/dpkg/updates/[0-9]*")) > 0}
	var name string
	var hasCanonical bool
	var canonicalVersion string
	for line := range strings.Lines(string(data)) {
		if value, ok := strings.CutPrefix(line, "Package:"); ok {
			name = strings.TrimSpace(value)
		}
		if value, ok := strings.CutPrefix(line, "Version:"); ok && name == canonicalPackage {
			canonicalVersion, _, _ = strings.Cut(strings.TrimSpace(value), "-") // as in 1.32.1-oke1.32.0~22.04
		}
		if !strings.HasPrefix(line, "Status:") {
			continue
		}
		words := strings.Fields(line)
		state := words[len(words)-1]
		wasCutShort := state == "half-installed" || slices.Contains(words, "reinstreq")
		if wasCutShort && slices.Contains(words, "install") {
			s.ToReinstall = append(s.ToReinstall, name)
		}
		switch state {
		case "installed":
			hasCanonical = hasCanonical || name == canonicalPackage
			if version, ok := strings.CutPrefix(name, NodePrefix); ok {
				s.NodeVersions = append(s.NodeVersions, version)
			}
		case "unpacked", "half-configured", "triggers-awaited", "triggers-pending":
			s.Unconfigured = append(s.Unconfigured, name)
		case "half-installed":
			s.HalfInstalled = append(s.HalfInstalled, name)
		}
	}
	if hasCanonical {
		s.CanonicalVersion = canonicalVersion
	}
	return s, err
}
