package tuning

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonUserNamespacesStillAllowed = result.Reason{Code: "UserNamespacesStillAllowed"}
)
