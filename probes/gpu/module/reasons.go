package module

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonEntitlementExpired    = result.Reason{Code: "EntitlementExpired"}
	ReasonEntitlementLacksRepos = result.Reason{Code: "EntitlementLacksRepos"}
	ReasonEntitlementMissing    = result.Reason{Code: "EntitlementMissing"}
	ReasonHeadersUnavailable    = result.Reason{Code: "HeadersUnavailable"}
	ReasonNextKernelNoModule    = result.Reason{Code: "NextKernelNoModule"}
	ReasonNouveauLoaded         = result.Reason{Code: "NouveauLoaded"}
	ReasonSecureBootOn          = result.Reason{Code: "SecureBootOn"}
)
