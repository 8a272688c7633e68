// Package reasons is the catalog of every reason that okenode can give, and of what gives it.
// `okenode explain` and the manual's reference pages both print it.
package reasons

import (
	"slices"
	"strings"

	"okenode/agent"
	"okenode/agent/fleet/codes"
	"okenode/agent/leave"
	"okenode/agent/upgrade"
	"okenode/bootstrap"
	"okenode/probes"
	"okenode/probes/gpu/offered"
	"okenode/probes/result"
)

// Catalog returns everything that gives reasons.
func Catalog() []result.Source { return slices.Concat(Checks(), Daemon(), Steps(), Commands()) }

// Checks returns the checks that both `okenode check` and the daemon run.
func Checks() []result.Source { return probes.Catalog() }

// Daemon returns what only the daemon gives: its checks of itself and of the Node, and the conditions and events.
func Daemon() []result.Source { return append([]result.Source{offered.Source}, agent.Catalog()...) }

// Steps returns the steps of a join.
func Steps() []result.Source { return bootstrap.Catalog() }

// Commands returns the commands that have reasons of their own.
func Commands() []result.Source {
	return []result.Source{
		{Name: "okenode leave", Summary: "Takes a drained node out of its cluster.", Reasons: leave.Reasons},
		{Name: "okenode upgrade", Summary: "Moves a drained node to another version.", Reasons: upgrade.Reasons},
		{Name: "kubectl okenode", Summary: "Shows and steers the fleet from a laptop.", Reasons: codes.Reasons},
	}
}

// canHold is true for a step, and for a check unless it is of the cluster, which is no verdict on the machine.
func canHold(source string) bool {
	if strings.HasPrefix(source, "cluster.") || slices.Contains(otherClusterChecks, source) {
		return false
	}
	isCheck := source == anyCheck || strings.Contains(source, ".")
	isStep := source == anyStep || slices.Contains(bootstrap.Names(), source)
	return isCheck || isStep
}

// The sources of the reasons that every check, or every step, can give.
const (
	anyCheck = "any check"
	anyStep  = "any step"
)

// otherClusterChecks have the subject "cluster", which their names do not show.
var otherClusterChecks = []string{offered.Check, "oci.maintenance"}
