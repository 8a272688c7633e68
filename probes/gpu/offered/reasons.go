package offered

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonNoGPUsOffered     = result.Reason{Code: "NoGPUsOffered"}
	ReasonOfferedThroughDRA = result.Reason{Code: "OfferedThroughDRA"}
	ReasonTooFewGPUsOffered = result.Reason{Code: "TooFewGPUsOffered"}
)
