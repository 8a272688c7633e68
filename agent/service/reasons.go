package service

import (
	"okenode/probes/result"
)

// The reasons that this package declares.
var (
	ReasonLeft = result.Reason{Code: "Left"}
)

// Reasons lists every reason that this package can give.
var Reasons = []result.Reason{ReasonLeft}
