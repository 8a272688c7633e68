package system

import "okenode/probes/result"

// The reasons that this package declares. Each check lists those that it gives.
var (
	ReasonCrashLoop = result.Reason{
		Code: "CrashLoop",
		Meaning: "kubelet or CRI-O has died three times within ten minutes, and systemd keeps restarting it. This " +
			"ends once it has stayed up for five minutes.",
		Remedy: "See `journalctl -u kubelet` or `journalctl -u crio` for why it dies.",
	}
	ReasonServiceDown = result.Reason{
		Code: "ServiceDown",
		Meaning: "kubelet or CRI-O is stopped, or does not answer. The check waits for 30 seconds, and until the " +
			"boot is five minutes old; then it fails.",
		Remedy: "See `journalctl -u kubelet` or `journalctl -u crio`. okenode does not restart it.",
	}
	ReasonServiceRestarted = result.Reason{
		Code: "ServiceRestarted",
		Meaning: "kubelet or CRI-O has died, and systemd restarted it within the last 30 seconds. The check waits " +
			"to see whether it stays up.",
		Remedy: "Wait. `journalctl -u kubelet` or `journalctl -u crio` says why it died.",
	}
	ReasonSlowGovernor = result.Reason{
		Code: "SlowGovernor",
		Meaning: "Some CPUs use a frequency governor other than performance, which slows the work that feeds the " +
			"GPUs.",
		Remedy: "`cpupower frequency-set --governor performance`.",
	}
)
