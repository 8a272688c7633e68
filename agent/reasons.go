package agent

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonDaemonCrashLoop     = result.Reason{Code: "DaemonCrashLoop"}
	ReasonMetadataUnavailable = result.Reason{Code: "MetadataUnavailable"}
	ReasonStatusNotWritten    = result.Reason{Code: "StatusNotWritten"}
	ReasonTaintMissing        = result.Reason{Code: "TaintMissing"}
)
