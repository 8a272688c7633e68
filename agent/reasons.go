package agent

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonDaemonCrashLoop     = result.Reason{Code: "DaemonCrashLoop"}
	ReasonDowngrade           = result.Reason{Code: "Downgrade"}
	ReasonDrainUnconfirmed    = result.Reason{Code: "DrainUnconfirmed"}
	ReasonGPUsCut             = result.Reason{Code: "GPUsCut"}
	ReasonLeft                = result.Reason{Code: "Left"}
	ReasonMIGChangeUnderWay   = result.Reason{Code: "MIGChangeUnderWay"}
	ReasonMetadataUnavailable = result.Reason{Code: "MetadataUnavailable"}
	ReasonNodeNotCleared      = result.Reason{Code: "NodeNotCleared"}
	ReasonNotDrained          = result.Reason{Code: "NotDrained"}
	ReasonStatusNotWritten    = result.Reason{Code: "StatusNotWritten"}
	ReasonTaintMissing        = result.Reason{Code: "TaintMissing"}
	ReasonUpgradeUnderWay     = result.Reason{Code: "UpgradeUnderWay"}
)
