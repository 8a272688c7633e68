// Package drain holds the refusals that `okenode leave` and `okenode upgrade` share.
package drain

import (
	"okenode/agent/kube"
	"okenode/probes/host"
	"okenode/probes/result"
)

// NotDrained is the refusal of a Node that has pods, or may get one.
func NotDrained(s kube.Standing) result.Finding {
	if !s.Exists {
		return result.Blocked.Because(ReasonNotDrained, "the Node %s has been deleted, so it is not cordoned, and %d pods are still bound to it", s.Name, len(s.Pods)).
			Fix("The cluster removes such pods within minutes, and then `okenode leave` works. Nothing was changed.")
	}
	state := "is not cordoned, so it can get a pod at any time"
	if len(s.Pods) > 0 {
		state = "still runs " + host.Some(s.Pods)
	}
	return result.Blocked.Because(ReasonNotDrained, "the Node %s %s", s.Name, state).
		Fix("`kubectl drain %s --ignore-daemonsets --delete-emptydir-data`, then run this again; a pod without a controller also needs --force. "+
			"Nothing was changed.", s.Name)
}
