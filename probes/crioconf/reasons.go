package crioconf

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonRuntimeConfigInvalid = result.Reason{Code: "RuntimeConfigInvalid"}
	ReasonRuntimePathMissing   = result.Reason{Code: "RuntimePathMissing"}
	ReasonToolkitMissing       = result.Reason{Code: "ToolkitMissing"}
)
