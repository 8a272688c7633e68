package fleet

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonReportNewer      = result.Reason{Code: "ReportNewer"}
	ReasonReportUnreadable = result.Reason{Code: "ReportUnreadable"}
)
