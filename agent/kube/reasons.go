package kube

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonAPIUnreachable      = result.Reason{Code: "APIUnreachable"}
	ReasonCordonRefused       = result.Reason{Code: "CordonRefused"}
	ReasonCredentialRefused   = result.Reason{Code: "CredentialRefused"}
	ReasonNodeDeleted         = result.Reason{Code: "NodeDeleted"}
	ReasonNodeMissing         = result.Reason{Code: "NodeMissing"}
	ReasonNodeNameMismatch    = result.Reason{Code: "NodeNameMismatch"}
	ReasonNodeNotSeen         = result.Reason{Code: "NodeNotSeen"}
	ReasonNodeOfOtherInstance = result.Reason{Code: "NodeOfOtherInstance"}
)
