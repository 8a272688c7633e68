package leave

import (
	"okenode/agent/drain"
	"okenode/probes/result"
)

// The reasons that this package declares.
var (
	ReasonGPUsCut           = result.Reason{Code: "GPUsCut"}
	ReasonMIGChangeUnderWay = result.Reason{Code: "MIGChangeUnderWay"}
	ReasonNodeNotCleared    = result.Reason{Code: "NodeNotCleared"}
	ReasonUpgradeUnderWay   = result.Reason{Code: "UpgradeUnderWay"}
)

// Reasons lists every reason that this package can give.
var Reasons = []result.Reason{drain.ReasonNotDrained, drain.ReasonDrainUnconfirmed, ReasonGPUsCut, ReasonMIGChangeUnderWay, ReasonNodeNotCleared, ReasonUpgradeUnderWay}
