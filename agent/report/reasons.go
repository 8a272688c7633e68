package report

import "okenode/probes/result"

// The reasons why there is no report from a daemon.
var (
	ReasonDaemonStopped = result.Reason{
		Code:    "DaemonStopped",
		Meaning: "okenode's daemon does not run, so nothing is known of the machine's health. Pods are not affected.",
		Remedy:  "`systemctl start okenode`; `journalctl -u okenode` says why it stopped.",
	}
	ReasonNoConfig = result.Reason{
		Code:    "NoConfig",
		Meaning: "There is no /etc/okenode/config.yaml, so the daemon does not run.",
		Remedy:  "Run `okenode join`.",
	}
)

// The reasons that only the Node's conditions have. Any other reason of a condition is its worst check's.
var (
	ReasonChecksPass = result.Reason{
		Code:    "ChecksPass",
		Meaning: "Every check behind this condition passes, or is skipped; the message names those that are skipped.",
		Remedy:  "Nothing needs doing.",
	}
	ReasonPassesWithWarning = result.Reason{
		Code:    "PassesWithWarning",
		Meaning: "No check behind this condition fails, and one warns; the message has the warning.",
		Remedy:  "Run `okenode explain` with the warning's reason. The node takes pods meanwhile.",
	}
	ReasonNotApplicable = result.Reason{
		Code:    "NotApplicable",
		Meaning: "The machine has no such hardware: no GPUs, or no cluster network.",
		Remedy:  "Nothing needs doing.",
	}
	ReasonNoReason = result.Reason{
		Code:    "NoReason",
		Meaning: "The check behind this condition gave no reason code.",
		Remedy:  "Read the condition's message.",
	}
)

// ConditionSource describes the Node's conditions.
var ConditionSource = result.Source{
	Name:    "the Node's conditions",
	Summary: "GPUHealthy, RDMAHealthy, StorageHealthy and RuntimeHealthy are True only if each of their checks passes.",
	Reasons: []result.Reason{ReasonChecksPass, ReasonPassesWithWarning, ReasonNotApplicable, ReasonNoReason},
}
