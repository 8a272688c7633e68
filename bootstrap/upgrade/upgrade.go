// Package upgrade holds the request without which no step changes the version of a node.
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

// Request asks for one version, and lapses if the config names another.
type Request struct {
	host.Versioned
	To string `json:"to"`
	// Downgrade lets the node package take what it depends on back with it.
	Downgrade bool `json:"downgrade,omitempty"`
	// RestartedAt is set once the services have been started anew.
	RestartedAt time.Time `json:"restartedAt,omitzero"`
}

// Asked returns the request for a version, if there is one. One that cannot be read asks for nothing.
func Asked(h *host.Host, version string) (Request, bool) {
	request := RequestFile.LoadOrZero(h)
	return request, request.To == version && version != ""
}

// Pending returns the version that is asked for, or "".
func Pending(h *host.Host) string {
	request, _ := Asked(h, "")
	return request.To
}

// Target is the version that the machine is to have now: the config's, but on a node what it has.
func Target(h *host.Host, kubelet cluster.Kubelet, configured string) string {
	if _, asked := Asked(h, configured); asked {
		return configured
	}
	if joined, _ := kubelet.Joined(); !joined {
		return configured
	}
	if status, _ := distro.Packages(h); len(status.NodeVersions) > 0 && !slices.Contains(status.NodeVersions, configured) {
		return status.NodeVersions[0]
	}
	return configured
}
