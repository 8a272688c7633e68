package upgrade

import (
	"okenode/agent/drain"
	"okenode/probes/result"
)

// The reasons that this package declares.
var (
	ReasonDowngrade = result.Reason{Code: "Downgrade"}
)

// Reasons lists every reason that this package can give.
var Reasons = []result.Reason{drain.ReasonNotDrained, drain.ReasonDrainUnconfirmed, ReasonDowngrade}
