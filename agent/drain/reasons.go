package drain

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonDrainUnconfirmed = result.Reason{
		Code: "DrainUnconfirmed",
		Meaning: "`okenode leave` or `okenode upgrade` could not confirm that the Node is drained, usually because " +
			"the cluster does not answer or refuses kubelet's credential. " +
			"It is only a warning if `okenode leave --force` goes on regardless.",
		Remedy: "Try again when the cluster answers. If it is gone for good, `okenode leave --force` " +
			"ends the containers that still run.",
	}
	ReasonNotDrained = result.Reason{
		Code: "NotDrained",
		Meaning: "`okenode leave` or `okenode upgrade` was refused, because the Node is not cordoned " +
			"or still has pods that a drain would evict.",
		Remedy: "Run `kubectl drain NODE --ignore-daemonsets --delete-emptydir-data`, then the command again.",
	}
)

// Reasons lists every reason that this package declares.
var Reasons = []result.Reason{ReasonDrainUnconfirmed, ReasonNotDrained}
