package report

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonDaemonStopped = result.Reason{Code: "DaemonStopped"}
	ReasonNoConfig      = result.Reason{Code: "NoConfig"}
)
