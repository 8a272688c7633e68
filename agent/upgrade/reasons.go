package upgrade

import (
	"okenode/agent/drain"
	"okenode/agent/report"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/repos"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/result"
)

// ReasonDowngrade refuses an older version than the node's.
var ReasonDowngrade = result.Reason{
	Code: "Downgrade",
	Meaning: "`okenode upgrade` was refused, because the requested Kubernetes version is older " +
		"than one that the node runs, has installed or is installing.",
	Remedy: "If that is meant, add --allow-downgrade.",
}

// Reasons lists every reason that `okenode upgrade` can give, apart from those that any step can have.
var Reasons = []result.Reason{
	ReasonDowngrade,
	cluster.ReasonNotJoined,
	cluster.ReasonVersionSkew,
	drain.ReasonDrainUnconfirmed,
	drain.ReasonNotDrained,
	oke.ReasonVersionUnconfirmed,
	report.ReasonNoConfig,
	repos.ReasonNoRepository,
	repos.ReasonUnsignedHTTPMirror,
	step.ReasonStepOff,
}
