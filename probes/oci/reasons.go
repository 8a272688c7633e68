package oci

import (
	"slices"

	"okenode/probes/result"
)

// The reasons that any call of OCI's API can give.
var (
	ReasonOCIUnavailable = result.Reason{
		Code: "OCIUnavailable",
		Meaning: "OCI's API or the metadata service does not answer, or does not accept this machine's signature. " +
			"A lookup of cluster.id waits and tries again, and oci.maintenance has no verdict.",
		Remedy: "Check the route to Oracle's services (a service gateway, NAT gateway or proxy), " +
			"the clock, and OCI's status.",
	}
	ReasonOCINotAuthorized = result.Reason{
		Code: "OCINotAuthorized",
		Meaning: "No IAM policy allows the call, or the resource does not exist: OCI gives the same answer for both. " +
			"A lookup of cluster.id waits and tries again, and oci.maintenance is skipped.",
		Remedy: "Check the OCID and the region, then add the policy statement that okenode prints with this reason.",
	}
	ReasonOCIRefused = result.Reason{
		Code:    "OCIRefused",
		Meaning: "OCI's API has rejected the request as invalid. The message quotes its answer.",
		Remedy:  "Fix what OCI's answer names, and try again.",
	}
)

// The reasons for which the cluster in cluster.id cannot take a node.
var (
	ReasonClusterNotActive = result.Reason{
		Code: "ClusterNotActive",
		Meaning: "The cluster in cluster.id is not active. okenode waits for one that is being created, " +
			"and is blocked by one that has failed or is deleted.",
		Remedy: "Wait if the cluster is being created. Otherwise correct cluster.id.",
	}
	ReasonClusterNotEnhanced = result.Reason{
		Code:    "ClusterNotEnhanced",
		Meaning: "The cluster in cluster.id is a basic cluster. Only an enhanced cluster takes self-managed nodes.",
		Remedy: "`oci ce cluster update --cluster-id OCID --type ENHANCED_CLUSTER`, " +
			"which cannot be undone and costs more.",
	}
	ReasonNoPrivateEndpoint = result.Reason{
		Code:    "NoPrivateEndpoint",
		Meaning: "The cluster in cluster.id has no private API endpoint, and a node can join only through one.",
		Remedy:  "Move the cluster's endpoint into your VCN.",
	}
)

// The reasons of the oci.maintenance check.
var (
	ReasonMaintenanceScheduled = result.Reason{
		Code:    "MaintenanceScheduled",
		Meaning: "Oracle has scheduled maintenance for this instance. The node is fit for work until then.",
		Remedy:  "Drain the node before then, and save what its local disks hold: it may come back on another host.",
	}
	ReasonMaintenanceUnderWay = result.Reason{
		Code:    "MaintenanceUnderWay",
		Meaning: "Oracle has begun maintenance on this instance, which may stop or reboot at any moment.",
		Remedy:  "Drain the node now, and save what its local disks hold: it may come back on another host.",
	}
	ReasonNotOCI = result.Reason{
		Code:    "NotOCI",
		Meaning: "This machine is not an OCI instance, so there is no OCI API to ask and the check is skipped.",
		Remedy:  "Nothing needs doing.",
	}
)

// LookupReasons are those that a lookup of cluster.id can give.
var LookupReasons = []result.Reason{
	ReasonOCIUnavailable, ReasonOCINotAuthorized, ReasonOCIRefused,
	ReasonClusterNotActive, ReasonClusterNotEnhanced, ReasonNoPrivateEndpoint,
}

// Reasons are all that this package declares.
var Reasons = slices.Concat(LookupReasons, []result.Reason{
	ReasonMaintenanceScheduled, ReasonMaintenanceUnderWay, ReasonNotOCI,
})
