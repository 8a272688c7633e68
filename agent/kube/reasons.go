package kube

import (
	"okenode/agent/report"
	"okenode/probes/cluster"
	"okenode/probes/result"
)

// The reasons of the cluster.node check.
var (
	ReasonAPIUnreachable = result.Reason{
		Code:    "APIUnreachable",
		Meaning: "The API server does not answer, so the Node keeps the last report that reached it.",
		Remedy: "Check the route to the cluster's endpoint. " +
			"okenode sends its latest report when the API server is back.",
	}
	ReasonCredentialRefused = result.Reason{
		Code:    "CredentialRefused",
		Meaning: "The API server refuses kubelet's certificate, which okenode uses too. It may have expired.",
		Remedy:  "See `journalctl -u kubelet`, and check the clock. okenode takes up a renewed certificate by itself.",
	}
	ReasonCordonRefused = result.Reason{
		Code: "CordonRefused",
		Meaning: "An admission policy or a webhook does not let this node cordon or uncordon itself. " +
			"Its conditions are still written, but a sick node may take new pods.",
		Remedy: "Allow it, or set health.cordon to never and act on the conditions.",
	}
	ReasonNodeNotSeen = result.Reason{
		Code:    "NodeNotSeen",
		Meaning: "kubelet has its certificate, and has not registered the Node yet.",
		Remedy:  "Wait. After two minutes this becomes NodeMissing.",
	}
	ReasonNodeMissing = result.Reason{
		Code:    "NodeMissing",
		Meaning: "kubelet has had its certificate for two minutes, and the cluster has no Node of that name.",
		Remedy:  "See `journalctl -u kubelet`. To register again, `systemctl restart kubelet`.",
	}
	ReasonNodeDeleted = result.Reason{
		Code:    "NodeDeleted",
		Meaning: "Someone has deleted this machine's Node from the cluster.",
		Remedy:  "okenode does not undo that. To rejoin, `systemctl restart kubelet`.",
	}
	ReasonNodeNameMismatch = result.Reason{
		Code:    "NodeNameMismatch",
		Meaning: "node.name in the config is not the name in kubelet's certificate, so okenode writes to no Node.",
		Remedy:  "Remove node.name or set it to the Node's name, then `systemctl restart okenode`.",
	}
	ReasonNodeOfOtherInstance = result.Reason{
		Code: "NodeOfOtherInstance",
		Meaning: "The Node of this name has another instance's provider ID, as when an IP address is reused. " +
			"okenode does not write to it.",
		Remedy: "If that instance is gone, delete its Node with kubectl, then `systemctl restart kubelet` here.",
	}
)

// NodeCheck describes the cluster.node check.
var NodeCheck = result.Source{
	Name:    report.NodeCheck,
	Summary: "The cluster has this machine's Node, and okenode can write to it.",
	Reasons: []result.Reason{
		cluster.ReasonNotJoined, ReasonNodeNotSeen, ReasonNodeMissing, ReasonNodeDeleted, ReasonNodeNameMismatch,
		ReasonNodeOfOtherInstance, ReasonAPIUnreachable, ReasonCredentialRefused, cluster.ReasonClockSkew,
		ReasonCordonRefused,
	},
}
