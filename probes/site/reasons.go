package site

import "okenode/probes/result"

// The reasons that this package declares. Each check lists those that it gives.
var (
	ReasonSiteCheckFailed = result.Reason{
		Code: "SiteCheckFailed",
		Meaning: "A program from health.site has exited with 1, which reports a fault. The message is what it " +
			"printed.",
		Remedy: "Run the program by hand, with its arguments from health.site.",
	}
	ReasonSiteCheckUnknown = result.Reason{
		Code: "SiteCheckUnknown",
		Meaning: "A program from health.site could not be started, or ended with neither 0 nor 1, so it gives no " +
			"verdict.",
		Remedy: "Run the program by hand, with its arguments from health.site. It must exit with 0 for a pass and 1 " +
			"for a fault.",
	}
)
