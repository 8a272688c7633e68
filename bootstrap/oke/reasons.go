package oke

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonBootstrapFailed      = result.Reason{Code: "BootstrapFailed"}
	ReasonContainersLeft       = result.Reason{Code: "ContainersLeft"}
	ReasonFlagNotSupported     = result.Reason{Code: "FlagNotSupported"}
	ReasonHookFailed           = result.Reason{Code: "HookFailed"}
	ReasonKubeletNotRegistered = result.Reason{Code: "KubeletNotRegistered"}
	ReasonNoJoinProgram        = result.Reason{Code: "NoJoinProgram"}
	ReasonNotAuthorized        = result.Reason{Code: "NotAuthorized"}
	ReasonOtherCluster         = result.Reason{Code: "OtherCluster"}
	ReasonVersionUnconfirmed   = result.Reason{Code: "VersionUnconfirmed"}
	ReasonWrongVersionRuns     = result.Reason{Code: "WrongVersionRuns"}
)
