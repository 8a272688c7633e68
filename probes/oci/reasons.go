package oci

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonMaintenanceScheduled = result.Reason{Code: "MaintenanceScheduled"}
	ReasonMaintenanceUnderWay  = result.Reason{Code: "MaintenanceUnderWay"}
	ReasonNotOCI               = result.Reason{Code: "NotOCI"}
	ReasonOCINotAuthorized     = result.Reason{Code: "OCINotAuthorized"}
	ReasonOCIRefused           = result.Reason{Code: "OCIRefused"}
	ReasonOCIUnavailable       = result.Reason{Code: "OCIUnavailable"}
)
