package site

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonSiteCheckFailed  = result.Reason{Code: "SiteCheckFailed"}
	ReasonSiteCheckUnknown = result.Reason{Code: "SiteCheckUnknown"}
)
