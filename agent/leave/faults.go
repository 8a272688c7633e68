package leave

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"okenode/agent/report"
	"okenode/agent/service"
	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
	"okenode/probes/trend"
)

var daemonFaultsFile = state.Of[daemonFaults](state.FaultsAtLeave)

// daemonFaults are the failed checks that a single look does not show, such as a GPU that throttles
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

// faults returns the checks that keep the node drained in Slurm, the gravest first.
func (l Leave) faults(ctx context.Context, h *host.Host) []result.Result {
	now := report.Report{Checks: l.Checks(ctx)}
	faults := slices.DeleteFunc(slices.Clone(now.Checks), func(check result.Result) bool {
		return !mattersToSlurm(check) || !check.Holds()
	})

	earlier := daemonFaultsFile.LoadOrZero(h) // a damaged file holds none
	if daemonNotStoppedYet := !h.Exists(service.LeftFile.Path); daemonNotStoppedYet {
		earlier = newDaemonFaults(h, failedInDaemon(h), now)
	}
	if left := earlier.Until - h.Uptime(); left > 0 {
		for _, check := range earlier.Checks {
			if !now.Find(check.Name).State.Bad() {
				check.Message += fmt.Sprintf("; the daemon saw that, "+
					"and it counts for %.0f more minutes or until a reboot",
					max(1, left.Minutes()))
				faults = append(faults, check)
			}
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

// newDaemonFaults leaves out what the single look shows too, since a later look can then show its repair.
func newDaemonFaults(h *host.Host, failed []result.Result, single report.Report) daemonFaults {
	unseen := slices.DeleteFunc(failed, func(check result.Result) bool {
		seen := single.Find(check.Name)
		return seen.State.Bad() && seen.Reason == check.Reason
	})
	return daemonFaults{Versioned: host.V1, Until: h.Uptime() + trend.Memory, Checks: unseen}
}

// saveDaemonFaults runs before the daemon stops.
func (l Leave) saveDaemonFaults(ctx context.Context, m *step.Machine) error {
	failed := failedInDaemon(m.Host)
	if len(failed) == 0 {
		return m.Remove(daemonFaultsFile.Path)
	}
	return daemonFaultsFile.Save(m, newDaemonFaults(m.Host, failed, report.Report{Checks: l.Checks(ctx)}))
}
