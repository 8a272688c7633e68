package fleet

import (
	"cmp"
	"slices"
	"strings"

	"okenode/agent/console"
	"okenode/agent/fleet/codes"
	"okenode/agent/report"
	"okenode/probes/result"
)

// slurmReasons are those with which the daemon leaves a machine to Slurm, or waits for Slurm's jobs.
// Their package is not imported, as it builds only for Linux.
var slurmReasons = []string{"SlurmActive", "SlurmJobsRunning"}

// slurmdUnit is how systemd names slurmd on the console.
const slurmdUnit = "Slurm node daemon"

// WithConsole explains a NotJoined machine by its instance's serial console.
func (m Machine) WithConsole(text string, i Instance) Machine {
	if m.State != NotJoined {
		return m
	}
	standing := console.Read(text)
	cause, hasCause := report.Report{Steps: standing.Problems}.Cause()
	slurm := slices.IndexFunc(standing.Problems, func(res result.Result) bool {
		return slices.Contains(slurmReasons, res.Reason)
	})
	runsSlurm := i.OfSlurmCluster || strings.Contains(text, slurmdUnit)
	const says = "its serial console says: "
	switch {
	case slurm >= 0:
		m.Verdict = m.leftAlone(codes.ReasonInSlurm, says+report.Describe(standing.Problems[slurm]))
	case hasCause:
		m.Reason, m.Message = cmp.Or(cause.Reason, m.Reason), says+report.Describe(cause)
		m.Remedy = cmp.Or(cause.Remedy, m.Remedy)
		m.NeedsPerson = m.NeedsPerson || cause.State == result.Blocked
	case standing.Milestone == console.ReturnedToSlurm:
		m.Verdict = m.leftAlone(codes.ReasonInSlurm, says+standing.Milestone)
	case standing.Milestone == console.Left:
		m.Verdict = m.leftAlone(codes.ReasonLeftCluster, says+standing.Milestone)
	case standing.WasReady():
		m.Message += "; its serial console shows it as a Ready node, so it may be in another cluster"
	case standing.Seen:
		m.Message += "; its serial console shows that okenode has started, and no problem"
	case runsSlurm:
		m.Verdict = m.leftAlone(codes.ReasonInSlurm,
			"it is a node of Slurm's, and its serial console has no line of okenode's")
	default:
		m.Message += "; its serial console has no line of okenode's"
		m.Remedy = "See whether cloud-init has installed okenode: `cloud-init status --long` on the machine."
	}
	m.Message, m.Remedy = Clean(m.Message), m.ForLaptop(Clean(m.Remedy))
	return m
}

// leftAlone is the verdict of a machine that is meant to have no Node.
func (m Machine) leftAlone(reason result.Reason, message string) Verdict {
	return Verdict{State: NotJoined, Reason: reason.Code, Message: message, Remedy: reason.Remedy, Since: m.Since}
}
