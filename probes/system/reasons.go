package system

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonCrashLoop        = result.Reason{Code: "CrashLoop"}
	ReasonServiceDown      = result.Reason{Code: "ServiceDown"}
	ReasonServiceRestarted = result.Reason{Code: "ServiceRestarted"}
	ReasonSlowGovernor     = result.Reason{Code: "SlowGovernor"}
)
