package cluster

import "okenode/probes/result"

// ThenApply ends a remedy that edits the config. A dry run has installed none for a daemon to read.
const ThenApply = ", then repeat the command or, if the daemon has that config, `systemctl restart okenode`."

// The reasons for which a machine cannot join its cluster, or has not.
var (
	ReasonNoRoute = result.Reason{
		Code:    "NoRoute",
		Meaning: "The name in cluster.endpoint does not resolve, or this machine has no route to that address.",
		Remedy: "Check that cluster.endpoint is the private endpoint, " +
			"and the route table between this subnet and the cluster's.",
	}
	ReasonAPIPortClosed = result.Reason{
		Code: "APIPortClosed",
		Meaning: "The cluster's API server does not answer on its port " +
			"(cluster.port, 6443 by default) within 10 seconds.",
		Remedy: "Allow that TCP port from this node to the cluster's endpoint, in the security lists " +
			"or network security groups of both, and check the route between them.",
	}
	ReasonBootstrapPortClosed = result.Reason{
		Code: "BootstrapPortClosed",
		Meaning: "The API server answers, but the port on which OKE gives a new node its credential " +
			"(cluster.bootstrapPort, 12250 by default) does not.",
		Remedy: "Allow that TCP port from this node to the cluster's endpoint, in the security lists " +
			"or network security groups of both, and check the route between them.",
	}
	ReasonClockSkew = result.Reason{
		Code: "ClockSkew",
		Meaning: "This machine's clock differs from the API server's by more than the five minutes that OCI accepts " +
			"(or health.thresholds.cluster.clockSkew), or by this clock the API server's certificate is not valid.",
		Remedy: "Set the clock: see `chronyc tracking` or `timedatectl`.",
	}
	ReasonWrongCA = result.Reason{
		Code: "WrongCA",
		Meaning: "The API server's certificate is not signed by cluster.ca. " +
			"The CA may be another cluster's, or an old one.",
		Remedy: "Take cluster.ca from this cluster's kubeconfig" + ThenApply,
	}
	ReasonWrongEndpoint = result.Reason{
		Code:    "WrongEndpoint",
		Meaning: "A server answers at cluster.endpoint, but its certificate is not for that address.",
		Remedy:  "Set cluster.endpoint to the cluster's private endpoint" + ThenApply,
	}
	ReasonVersionSkew = result.Reason{
		Code: "VersionSkew",
		Meaning: "The Kubernetes version for a join or an upgrade is of a newer minor version " +
			"than the control plane, or more than three minor versions older. Nothing is changed.",
		Remedy: "Choose a version that the control plane supports, or upgrade the control plane first.",
	}
	ReasonInvalidConfig = result.Reason{
		Code:    "InvalidConfig",
		Meaning: "The config has a mistake, which the message names. The daemon reads it again until it has none.",
		Remedy:  "Correct the config. `okenode validate` lists every mistake.",
	}
	ReasonNotJoined = result.Reason{
		Code: "NotJoined",
		Meaning: "This machine is not a Kubernetes node: kubelet has no credential. " +
			"The checks of a node are skipped, `okenode leave` has nothing to do, and `okenode upgrade` is refused.",
		Remedy: "If a join is under way, `okenode status` shows what it waits for. Otherwise run `okenode join`.",
	}
)

// Reasons are all that this package declares.
var Reasons = []result.Reason{
	ReasonNoRoute, ReasonAPIPortClosed, ReasonBootstrapPortClosed, ReasonClockSkew, ReasonWrongCA,
	ReasonWrongEndpoint, ReasonVersionSkew, ReasonInvalidConfig, ReasonNotJoined,
}
