package leave

import (
	"okenode/agent/drain"
	"okenode/bootstrap/hostsettings"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/slurm"
	"okenode/bootstrap/storage"
	"okenode/probes/cluster"
	"okenode/probes/result"
)

// The reasons that this package declares.
var (
	ReasonGPUsCut = result.Reason{
		Code: "GPUsCut",
		Meaning: "`okenode leave --to-slurm` was refused, because the GPUs are partitioned with MIG " +
			"and Slurm's jobs would not get whole GPUs.",
		Remedy: "Run `kubectl label node NODE nvidia.com/mig.config=all-disabled --overwrite` " +
			"and wait for the change, or add --keep-mig.",
	}
	ReasonMIGChangeUnderWay = result.Reason{
		Code: "MIGChangeUnderWay",
		Meaning: "`okenode leave` was refused, because a MIG reconfiguration is in progress. " +
			"Stopping it would leave the GPUs partly partitioned and their services stopped.",
		Remedy: "Let the daemon finish it (`okenode mig status`), or reboot.",
	}
	ReasonNodeNotCleared = result.Reason{
		Code: "NodeNotCleared",
		Meaning: "`okenode leave` could not reach the cluster, " +
			"so okenode's annotations and conditions are still on the Node.",
		Remedy: "Run `kubectl delete node NODE`.",
	}
	ReasonUpgradeUnderWay = result.Reason{
		Code:    "UpgradeUnderWay",
		Meaning: "`okenode leave` was refused, because the daemon is upgrading the node's Kubernetes version.",
		Remedy:  "`okenode status --wait` follows the upgrade to its end. To leave without finishing it, add --force.",
	}
)

// Reasons lists every reason that `okenode leave` can give, apart from those that any step can have.
var Reasons = []result.Reason{
	ReasonGPUsCut,
	ReasonMIGChangeUnderWay,
	ReasonNodeNotCleared,
	ReasonUpgradeUnderWay,
	cluster.ReasonNotJoined,
	drain.ReasonDrainUnconfirmed,
	drain.ReasonNotDrained,
	hostsettings.ReasonSettingNotRestored,
	oke.ReasonContainersLeft,
	slurm.ReasonDrainNotOurs,
	slurm.ReasonNoSlurm,
	slurm.ReasonNodeUnfit,
	slurm.ReasonNotAsked,
	slurm.ReasonSlurmNodeUnknown,
	slurm.ReasonSlurmUnreachable,
	storage.ReasonMountBusy,
}
