// Package upgrade holds the request that `okenode upgrade` stores. Without one, no step changes a node's version.
package upgrade

import (
	"slices"
	"time"

	"okenode/probes/cluster"
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/state"
)

// RequestFile is the stored Request.
var RequestFile = state.Of[Request](state.Upgrade)

// Request asks for one version. It is ignored if the config names another.
type Request struct {
	host.Versioned
	To string `json:"to"`
	// Downgrade permits downgrading the node package's dependencies with it.
	Downgrade bool `json:"downgrade,omitempty"`
	// RestartedAt is set once the services have been restarted.
	RestartedAt time.Time `json:"restartedAt,omitzero"`
}

// Asked returns the request for a version, if there is one. A damaged one counts as none.
func Asked(h *host.Host, version string) (Request, bool) {
	request := RequestFile.LoadOrZero(h)
	return request, request.To == version && version != ""
}

// Pending returns the version that is asked for, or "".
func Pending(h *host.Host) string {
	return RequestFile.LoadOrZero(h).To
}

// Target returns the version that the machine should have now. That is the config's,
// except that a joined node keeps its installed version until an upgrade is requested.
func Target(h *host.Host, kubelet cluster.Kubelet, configured string) string {
	if _, asked := Asked(h, configured); asked {
		return configured
	}
	if joined, _ := kubelet.Joined(); !joined {
		return configured
	}
	status, _ := distro.Packages(h) // the packages step reports a database that cannot be read
	if len(status.NodeVersions) > 0 && !slices.Contains(status.NodeVersions, configured) {
		return status.NodeVersions[0]
	}
	return configured
}
