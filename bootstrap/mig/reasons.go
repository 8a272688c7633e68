package mig

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonDevicesNotOffered = result.Reason{Code: "DevicesNotOffered"}
	ReasonGPUsInUse         = result.Reason{Code: "GPUsInUse"}
	ReasonMIGChangeFailed   = result.Reason{Code: "MIGChangeFailed"}
	ReasonMIGConfigRefused  = result.Reason{Code: "MIGConfigRefused"}
	ReasonNoMIG             = result.Reason{Code: "NoMIG"}
	ReasonPodsUnknown       = result.Reason{Code: "PodsUnknown"}
)

// Reasons are all that this package declares.
var Reasons = []result.Reason{
	ReasonDevicesNotOffered, ReasonGPUsInUse, ReasonMIGChangeFailed, ReasonMIGConfigRefused, ReasonNoMIG, ReasonPodsUnknown,
}
