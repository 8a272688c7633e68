package probes

import "okenode/probes/result"

// ReasonFirstRun is the reason of a background check that has no verdict yet.
var ReasonFirstRun = result.Reason{
	Code: "FirstRun",
	Meaning: "A check that runs in the background, such as a site's own, has not finished its first run " +
		"since the daemon started.",
	Remedy: "Wait for it. A site's check may take as long as its timeout in health.site.",
}
