package system

import (
	"context"
	"slices"
	"strings"
	"time"

	"okenode/probes/check"
	"okenode/probes/host"
	"okenode/probes/result"
)

// GovernorCheck declares host.governor.
var GovernorCheck = check.Standalone{
	Name:     "host.governor",
	Summary:  "Every CPU uses the performance frequency governor.",
	Reasons:  []result.Reason{ReasonSlowGovernor},
	Schedule: check.Schedule{Interval: 10 * time.Minute},
	Run:      func(_ context.Context, h *host.Host) result.Finding { return Governor(Governors(h)) },
}

// Governors returns the CPU frequency governors in use. An offline CPU and a virtual machine have none.
func Governors(h *host.Host) (governors []string) {
	for _, cpu := range h.Glob("/sys/devices/system/cpu/cpu[0-9]*") {
		governor := h.Text(cpu + "/cpufreq/scaling_governor")
		isNew := governor != "" && !slices.Contains(governors, governor)
		if isNew && h.Text(cpu+"/online") != "0" {
			governors = append(governors, governor)
		}
	}
	return governors
}

// Governor is the host.governor check.
func Governor(governors []string) result.Finding {
	if len(governors) == 0 {
		return result.Skipped.Because(result.ReasonNotSupported, "the CPUs have no governor")
	}
	slow := slices.DeleteFunc(slices.Clone(governors), func(g string) bool { return g == "performance" })
	if len(slow) > 0 {
		return result.Warning.Because(ReasonSlowGovernor, "CPUs use the governor %s", strings.Join(slow, " and "))
	}
	return result.OK.Say("every CPU uses the performance governor")
}
