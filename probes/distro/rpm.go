package distro

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"okenode/probes/host"
)

// The pattern and the output format with which rpm and dnf are queried for node packages.
const (
	NodeGlob   = "oci-oke-node-all*"
	NodeFormat = `%{name}-%{version}\n`
)

// rpmVersions runs rpm, since its database is not text. Run has a deadline of its own.
func rpmVersions(h *host.Host) ([]string, error) {
	out, err := h.Run(context.Background(),
		"rpm", "--query", "--all", "--nodigest", "--nosignature", "--queryformat", NodeFormat, NodeGlob)
	if err != nil {
		return nil, fmt.Errorf("cannot ask rpm for the node package: %w", err)
	}
	return NodeVersions(out), nil
}

// NodeVersions reads lines of NodeFormat. Oracle has put the Kubernetes version both in the
// package's name and in its version; either way it follows the prefix.
func NodeVersions(lines string) []string {
	var versions []string
	for _, line := range strings.Fields(lines) {
		rest, isNodePackage := strings.CutPrefix(line, NodePrefix)
		version, _, _ := strings.Cut(rest, "-")
		if isNodePackage && strings.HasPrefix(version, "1.") {
			versions = append(versions, version)
		}
	}
	slices.Sort(versions)
	return slices.Compact(versions)
}
