package leave

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"okenode/agent/report"
	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
	"okenode/probes/trend"
)

var daemonFaultsFile = state.Of[daemonFaults](state.FaultsAtLeave)

// daemonFaults are the failed checks that one run of the checks does not show, such as a GPU that throttles
// under load or a link that flaps. The daemon knew of them when `okenode leave` stopped it.
type daemonFaults struct {
	host.Versioned
	// Until is the uptime at which the daemon too would have forgotten them.
	Until  time.Duration   `json:"until"`
	Checks []result.Result `json:"checks"`
}

// mattersToSlurm is false for the checks of what only Kubernetes uses, which a leave takes down.
func mattersToSlurm(check result.Result) bool {
	group, _, _ := strings.Cut(check.Name, ".")
	return !slices.Contains([]string{"cluster", "config", "daemon", "oci", "runtime"}, group) &&
		!slices.Contains([]string{"gpu.runtime", "gpu.offered", "disk.mounts"}, check.Name)
}

// faults returns the checks that keep the node drained in Slurm, the most serious first.
func (l Leave) faults(ctx context.Context, h *host.Host) []result.Result {
	now := report.Report{Checks: l.Checks(ctx)}
	faults := slices.DeleteFunc(slices.Clone(now.Checks), func(check result.Result) bool {
		return !mattersToSlurm(check) || !check.Holds()
	})

	earlier := daemonFaultsFile.LoadOrZero(h) // a damaged file holds none
	if !hasBegun(h) {                         // a dry run, which has not stored them
		earlier = newDaemonFaults(h, failedInDaemon(h), now)
	}
	remaining := earlier.Until - h.Uptime()
	for _, check := range earlier.Checks {
		failsNow := now.Find(check.Name).State.Bad()
		if remaining > 0 && !failsNow {
			check.Message += fmt.Sprintf("; the daemon saw that, and it counts for %.0f more minutes or until a reboot",
				max(1, remaining.Minutes()))
			faults = append(faults, check)
		}
	}
	slices.SortStableFunc(faults, func(a, b result.Result) int { return b.Weight() - a.Weight() })
	return faults
}

func failedInDaemon(h *host.Host) []result.Result {
	status := report.StatusFile.LoadOrZero(h) // without one the daemon knew of nothing
	return slices.DeleteFunc(status.Checks, func(check result.Result) bool {
		return !mattersToSlurm(check) || !check.State.Bad()
	})
}

// newDaemonFaults leaves out what a single run shows too, since a later run can then show that it is repaired.
func newDaemonFaults(h *host.Host, failed []result.Result, single report.Report) daemonFaults {
	unseen := slices.DeleteFunc(failed, func(check result.Result) bool {
		seen := single.Find(check.Name)
		return seen.State.Bad() && seen.Reason == check.Reason
	})
	return daemonFaults{Until: h.Uptime() + trend.Memory, Checks: unseen}
}

// saveDaemonFaults runs before the daemon stops.
func (l Leave) saveDaemonFaults(ctx context.Context, m *step.Machine) error {
	failed := failedInDaemon(m.Host)
	if len(failed) == 0 {
		return m.Remove(daemonFaultsFile.Path)
	}
	return daemonFaultsFile.Save(m, newDaemonFaults(m.Host, failed, report.Report{Checks: l.Checks(ctx)}))
}
