package drain

import (
	"okenode/probes/result"
)

// The reasons that this package declares.
var (
	ReasonDrainUnconfirmed = result.Reason{Code: "DrainUnconfirmed"}
	ReasonNotDrained       = result.Reason{Code: "NotDrained"}
)

// Reasons lists every reason that this package can give.
var Reasons = []result.Reason{ReasonDrainUnconfirmed, ReasonNotDrained}
