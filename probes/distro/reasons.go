package distro

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonUnsupportedOS = result.Reason{Code: "UnsupportedOS"}
)
