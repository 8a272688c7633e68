package cdi

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonGPUsUnwell = result.Reason{Code: "GPUsUnwell"}
)
