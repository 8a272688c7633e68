package main

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonClusterNotActive   = result.Reason{Code: "ClusterNotActive"}
	ReasonClusterNotEnhanced = result.Reason{Code: "ClusterNotEnhanced"}
	ReasonNoPrivateEndpoint  = result.Reason{Code: "NoPrivateEndpoint"}
)
