package crio

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonGPUsExposed          = result.Reason{Code: "GPUsExposed"}
	ReasonRuntimeChangePending = result.Reason{Code: "RuntimeChangePending"}
	ReasonRuntimeDidNotStart   = result.Reason{Code: "RuntimeDidNotStart"}
	ReasonRuntimeOverridden    = result.Reason{Code: "RuntimeOverridden"}
)
