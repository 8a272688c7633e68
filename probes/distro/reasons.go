package distro

import "okenode/probes/result"

// The reasons that come from detecting the distribution.
var (
	ReasonUnsupportedOS = result.Reason{
		Code:    "UnsupportedOS",
		Meaning: "okenode installs Oracle's packages with apt or dnf, and this machine's distribution has neither.",
		Remedy: "Use Ubuntu, or Oracle Linux 8 or later; or install `oke` yourself and set steps.repos, " +
			"steps.download and steps.packages to off.",
	}
)

// Reasons lists every reason that this package declares.
var Reasons = []result.Reason{
	ReasonUnsupportedOS,
}
