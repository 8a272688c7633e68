package offered

import "okenode/probes/result"

// The reasons of gpu.offered.
var (
	ReasonNoGPUsOffered = result.Reason{
		Code: "NoGPUsOffered",
		Meaning: "The machine has GPUs, but neither the Node's allocatable resources nor its ResourceSlices " +
			"offer any to the scheduler. No pod can get a GPU here. This never cordons the node.",
		Remedy: "Check that a device plugin or DRA driver runs on this node. " +
			"It must tolerate the GPU taint and select the Node's labels.",
	}
	ReasonTooFewGPUsOffered = result.Reason{
		Code: "TooFewGPUsOffered",
		Meaning: "The Node offers the scheduler fewer GPUs or MIG devices than the machine has. " +
			"This never cordons the node.",
		Remedy: "Read the log of the device plugin or DRA driver on this node. A plugin withholds a GPU after an Xid " +
			"until its pod is restarted, and offers MIG devices only with a MIG strategy. " +
			"If this is meant, set " + Check + " to off in health.checks.",
	}
	ReasonOfferedThroughDRA = result.Reason{
		Code: "OfferedThroughDRA",
		Meaning: "The GPUs are offered in the Node's ResourceSlices (Kubernetes 1.34 or later), " +
			"so they do not show among its allocatable resources.",
		Remedy: "Nothing needs doing.",
	}
)

// Reasons lists the reasons that this package declares.
var Reasons = []result.Reason{ReasonNoGPUsOffered, ReasonTooFewGPUsOffered, ReasonOfferedThroughDRA}

// Source describes the check, which the daemon runs itself because it needs the Node.
var Source = result.Source{
	Name:    Check,
	Summary: "The Node offers the scheduler all of the machine's GPUs or MIG devices.",
	Reasons: Reasons,
}
