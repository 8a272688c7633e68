// Package codes declares the reasons in the fleet's verdicts. It is apart from package fleet so that
// `okenode explain` can list them without linking the fleet's logic into the daemon.
package codes

import "okenode/probes/result"

// Reasons lists every reason that this package declares.
var Reasons = []result.Reason{
	ReasonInstanceStarting, ReasonInstanceStopped, ReasonInstanceTerminated, ReasonOnPurpose, ReasonNoNode,
	ReasonInSlurm, ReasonLeftCluster,
	ReasonNoSuchNode, ReasonKubeletSilent, ReasonKubeletNotReady,
	ReasonNoHeartbeat, ReasonEarlierBoot, ReasonNeverReported, ReasonUnknownPhase,
	ReasonReportNewer, ReasonReportUnreadable, ReasonStarting, ReasonPreparing, ReasonJoining,
	ReasonByOther, ReasonByRoll, ReasonKept, ReasonForJoin, ReasonForFault, ReasonForMIG, ReasonForDiag,
	ReasonUnderRepair, ReasonParked,
	EventRepairStarted, EventRepairWaits, EventRepairHeld, EventRungStarted, EventRungFailed, EventRepaired,
	EventRepairNotNeeded, EventRepairOverruled, EventRepairDryRun, EventHitByGPUFault, EventEvictedForRepair,
}

// The reasons that come from the instance and from kubelet.
var (
	ReasonInstanceStarting = result.Reason{
		Code:    "InstanceStarting",
		Meaning: "OCI says that the instance is on its way to running: it is being provisioned, started or moved.",
		Remedy:  "Wait. If it stays so, see the instance's work requests in OCI's console.",
	}
	ReasonInstanceStopped = result.Reason{
		Code: "InstanceStopped",
		Meaning: "OCI says that the instance is stopped or stopping, and `kubectl okenode stop` did not stop it. " +
			"It needs a person unless a roll is rebooting it.",
		Remedy: "Start it with `kubectl okenode start`.",
	}
	ReasonInstanceTerminated = result.Reason{
		Code:    "InstanceTerminated",
		Meaning: "The instance has been terminated, but its Node is still in the cluster.",
		Remedy:  "Remove the Node with `kubectl delete node`.",
	}
	ReasonOnPurpose = result.Reason{
		Code:    "OnPurpose",
		Meaning: "`kubectl okenode stop` drained the node and stopped its instance. The Node stays cordoned.",
		Remedy:  "To bring it back, run `kubectl okenode start`.",
	}
	ReasonNoNode = result.Reason{
		Code: "NoNode",
		Meaning: "The instance is running, but this cluster has no Node for it. " +
			"It needs a person once the instance is 45 minutes old.",
		Remedy: "`kubectl okenode describe` with --compartment reads its serial console; " +
			"or see `okenode status` on the machine.",
	}
	ReasonNoSuchNode = result.Reason{
		Code:    "NoSuchNode",
		Meaning: "A name given to `kubectl okenode` matches no Node, host name, display name or instance.",
		Remedy: "List the names with `kubectl okenode status -o wide`. " +
			"Add --compartment to include the instances that have no Node.",
	}
	ReasonKubeletSilent = result.Reason{
		Code:    "KubeletSilent",
		Meaning: "kubelet has stopped reporting to the cluster. The machine is down, or cannot reach the API server.",
		Remedy:  "See whether the instance runs (--compartment), and its serial console.",
	}
	ReasonKubeletNotReady = result.Reason{
		Code:    "KubeletNotReady",
		Meaning: "kubelet reports that the Node is not ready. The message is kubelet's own.",
		Remedy:  "See `journalctl -u kubelet` on the machine.",
	}
)

const seeTheDaemon = "See `systemctl status okenode` on the machine."

// The reasons that come from the daemon's report, or from the lack of one.
var (
	ReasonNoHeartbeat = result.Reason{
		Code: "NoHeartbeat",
		Meaning: "The daemon's last heartbeat on the Node is more than 10 minutes from this computer's clock, " +
			"so its report is not trusted. The daemon is down or cut off, or one of the two clocks is wrong.",
		Remedy: seeTheDaemon,
	}
	ReasonEarlierBoot = result.Reason{
		Code:    "EarlierBoot",
		Meaning: "The machine has rebooted, and the daemon has not reported since.",
		Remedy:  seeTheDaemon,
	}
	ReasonNeverReported = result.Reason{
		Code:    "NeverReported",
		Meaning: "The Node lacks one of the conditions that the daemon writes, so its health is not known.",
		Remedy:  "See `okenode status` on the machine, which says whether the daemon can write to the Node.",
	}
	ReasonUnknownPhase = result.Reason{
		Code:    "UnknownPhase",
		Meaning: "The daemon reports a phase that this kubectl-okenode does not know, so the node is not called ready.",
		Remedy:  "Upgrade kubectl-okenode.",
	}
	ReasonReportNewer = result.Reason{
		Code: "ReportNewer",
		Meaning: "The report on the Node has a newer format than this kubectl-okenode reads. " +
			"The node is judged by its phase and its conditions alone.",
		Remedy: "Upgrade kubectl-okenode.",
	}
	ReasonReportUnreadable = result.Reason{
		Code:    "ReportUnreadable",
		Meaning: "The annotation okenode.io/report is missing, malformed or over 64 KiB, so health is not known.",
		Remedy:  "A running daemon rewrites it at once; see `okenode status` on the machine.",
	}
	ReasonStarting = result.Reason{
		Code:    "Starting",
		Meaning: "The daemon has started, and has not yet run all of its steps and checks once.",
		Remedy:  waitForTheJoin,
	}
	ReasonPreparing = result.Reason{
		Code:    "Preparing",
		Meaning: "The daemon is running the steps that prepare the machine, and none of them reports a problem.",
		Remedy:  waitForTheJoin,
	}
	ReasonJoining = result.Reason{
		Code:    "Joining",
		Meaning: "The machine is prepared, and the daemon is joining it to the cluster.",
		Remedy:  waitForTheJoin,
	}
)

const waitForTheJoin = "Wait. After 45 minutes, see `okenode status` on the machine."

// The reasons why a healthy node is cordoned.
var (
	ReasonByOther = result.Reason{
		Code:    "ByOther",
		Meaning: "The node is healthy, and someone else has cordoned it. okenode never lifts that cordon.",
		Remedy:  "Ask whoever cordoned it. `kubectl uncordon` returns it to service.",
	}
	ReasonByRoll = result.Reason{
		Code: "ByRoll",
		Meaning: "A `kubectl okenode` command that reboots, stops, starts, upgrades or repartitions nodes has " +
			"cordoned it, and has not finished with it. It needs a person 45 minutes after that command began.",
		Remedy: "If that command is no longer running, run it again with the same nodes.",
	}
	ReasonUnderRepair = result.Reason{
		Code: "UnderRepair",
		Meaning: "okenode-controller or `kubectl okenode repair` has cordoned the node, and is repairing it. " +
			"It needs a person after 45 minutes in one stage, or a day of waiting for jobs or for the budget.",
		Remedy: "Wait. If no controller runs, `kubectl okenode repair` carries on.",
	}
	ReasonParked = result.Reason{
		Code:    "Parked",
		Meaning: "A repair has given the node up, and it stays cordoned. The message says why.",
		Remedy: "If the host is at fault, `kubectl okenode ticket NODE` has the text for Oracle. " +
			"Once the cause is fixed, `kubectl okenode repair --release NODE` tests the node and returns it; " +
			"--retry climbs the ladder again.",
	}
	ReasonKept = result.Reason{
		Code: "Kept",
		Meaning: "The node is healthy, but someone else drained or rebooted it while okenode had it cordoned. " +
			"They may be relying on the cordon, so okenode leaves it on.",
		Remedy: "Once nobody needs the node empty, run `kubectl uncordon`.",
	}
	ReasonForJoin = result.Reason{
		Code:    "ForJoin",
		Meaning: "The daemon keeps a new node cordoned until its steps are done and its checks pass.",
		Remedy:  "Wait. `kubectl okenode describe` shows what is left.",
	}
	ReasonForFault = result.Reason{
		Code:    "ForFault",
		Meaning: "The daemon cordoned the node for a failed check. Nothing fails now, but the cordon is still on.",
		Remedy:  "See `kubectl okenode describe`, which says how the cordon ends.",
	}
	ReasonForDiag = result.Reason{
		Code:    "ForDiag",
		Meaning: "The daemon has cordoned the node for a diag, and lifts the cordon when the GPUs have passed.",
		Remedy:  "Wait, or see `okenode status` on the machine.",
	}
	ReasonForMIG = result.Reason{
		Code:    "ForMIG",
		Meaning: "The daemon has cordoned the node for a MIG reconfiguration, and lifts the cordon when that is done.",
		Remedy:  "Wait, or see `okenode mig status` on the machine.",
	}
)
