package cdi

import "okenode/probes/result"

// ReasonGPUsUnwell is also the mig step's.
var ReasonGPUsUnwell = result.Reason{
	Code: "GPUsUnwell",
	Meaning: "A GPU on the PCI bus does not answer, so the driver may number the others differently. " +
		"The mig step leaves the layout alone, and the cdi step its spec, until all of them answer.",
	Remedy: "Fix the failing GPU checks; okenode then continues by itself.",
}

// Reasons lists the reasons that this package declares.
var Reasons = []result.Reason{ReasonGPUsUnwell}
