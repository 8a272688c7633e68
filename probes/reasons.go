package probes

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonFirstRun = result.Reason{Code: "FirstRun"}
)
