package repos

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonNoRepository       = result.Reason{Code: "NoRepository"}
	ReasonSourceConflict     = result.Reason{Code: "SourceConflict"}
	ReasonUnsignedHTTPMirror = result.Reason{Code: "UnsignedHTTPMirror"}
)
