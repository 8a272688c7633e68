package cluster

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonAPIPortClosed       = result.Reason{Code: "APIPortClosed"}
	ReasonBootstrapPortClosed = result.Reason{Code: "BootstrapPortClosed"}
	ReasonClockSkew           = result.Reason{Code: "ClockSkew"}
	ReasonInvalidConfig       = result.Reason{Code: "InvalidConfig"}
	ReasonNoRoute             = result.Reason{Code: "NoRoute"}
	ReasonNotJoined           = result.Reason{Code: "NotJoined"}
	ReasonVersionSkew         = result.Reason{Code: "VersionSkew"}
	ReasonWrongCA             = result.Reason{Code: "WrongCA"}
	ReasonWrongEndpoint       = result.Reason{Code: "WrongEndpoint"}
)
