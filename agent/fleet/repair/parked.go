package repair

import (
	"fmt"
	"slices"
	"time"

	"okenode/agent/fleet"
	"okenode/probes/result"
)

// deadAfter is longer than a bare metal machine takes to boot.
const deadAfter = 30 * time.Minute

// WhyKeepDisks says why a parked machine's local disks must not be given up now, or returns "". They are kept while
// someone works on it, while nothing is known of it, and once the fault that named a repair has gone.
func WhyKeepDisks(m fleet.Machine, now time.Time) string {
	silence, isSilent := decision{Seen: Seen{Machine: m}, now: now}.silence()
	isReal := func(res result.Result) bool { return !res.Drill }
	switch {
	case isExcluded(m):
		return excluded
	case m.Repair.Fault.Drill:
		return "its fault is a drill"
	case m.Mark.Stage != "":
		return m.Mark.Typed() + " has not finished with it"
	case isPausedByHand(m):
		return "someone has taken its GPUs with `okenode pause`"
	case isSilent && now.Sub(silence.Since) <= deadAfter:
		return fmt.Sprintf("it has been silent for less than %.0f minutes, and may be booting", deadAfter.Minutes())
	case isSilent:
		return ""
	case !reportIsCurrent(m):
		return "its report is not current"
	case m.Report.Diag.Running != nil:
		return "a test is running on it"
	case !slices.ContainsFunc(failures(m), isReal):
		return fmt.Sprintf("the node is %s, and shows no hardware fault now", m.State)
	}
	return ""
}

// WhyNotItsInstance says why an instance may not be the machine's own, or returns "". nodes are all that name it.
func WhyNotItsInstance(m fleet.Machine, instance fleet.Instance, nodes []string) string {
	seen := Seen{Machine: m, OCI: &OCI{Instance: instance, Nodes: nodes}}
	return decision{Seen: seen, repair: m.Repair}.whyNotItsInstance()
}
