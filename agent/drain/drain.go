// Package drain holds the refusals that `okenode leave` and `okenode upgrade` share.
package drain

import (
	"okenode/agent/kube"
	"okenode/probes/host"
	"okenode/probes/result"
)

// NothingChanged ends the remedy of a refusal that comes before any change.
const NothingChanged = "Nothing was changed."

// NotDrained refuses a Node that has pods, or could get one. closing ends the remedy.
func NotDrained(node kube.Standing, closing string) result.Finding {
	if !node.Exists {
		return result.Blocked.Because(ReasonNotDrained,
			"the Node %s has been deleted, so it is not cordoned, and %d pods are still bound to it",
			node.Name, len(node.Pods)).
			Fix("The cluster removes such pods within minutes, and then `okenode leave` works. %s", closing)
	}
	problem := "is not cordoned, so it can get a pod at any time"
	if len(node.Pods) > 0 {
		problem = "still runs " + host.Some(node.Pods)
	}
	return result.Blocked.Because(ReasonNotDrained, "the Node %s %s", node.Name, problem).
		Fix("`kubectl drain %s --ignore-daemonsets --delete-emptydir-data`, then run this again; "+
			"a pod without a controller also needs --force. %s", node.Name, closing)
}
