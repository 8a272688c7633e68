package step

import "okenode/probes/result"

// The reasons that the runner gives, for any step.
var (
	ReasonAfterOtherSteps = result.Reason{
		Code:         "AfterOtherSteps",
		Meaning:      "The step has changes to make, and waits for the steps that the message names.",
		Remedy:       "Look at those steps. This one goes on by itself once they are done.",
		HoldsNothing: "the step that it waits for holds the node",
	}
	ReasonConfigReplaced = result.Reason{
		Code:    "ConfigReplaced",
		Meaning: "A reload or an upgrade has replaced the config that the step was planned with.",
		Remedy:  "Wait. It goes on with the new config once the steps that are running have ended.",
	}
	ReasonChangeFailed = result.Reason{
		Code:    "ChangeFailed",
		Meaning: "A change could not be made. The daemon tries again after 1 to 60 seconds.",
		Remedy: "Fix the error that the message quotes. " +
			"If the step ran a program, its last output is in the step's log under /run/okenode.",
	}
	ReasonJobRunning = result.Reason{
		Code: "JobRunning",
		Meaning: "A program that the step started before okenode restarted, such as apt or mkfs, is still running " +
			"in its own systemd unit. The step goes on when it ends.",
		Remedy: "Wait. Its output is in the step's log under /run/okenode.",
	}
	ReasonNoEffect = result.Reason{
		Code: "NoEffect",
		Meaning: "The step made its changes without an error, and they are still needed, so something undoes them. " +
			"They are not tried again until the plan differs or the daemon restarts.",
		Remedy: "Find what undoes the change, then `systemctl restart okenode`.",
	}
	ReasonObserveOnly = result.Reason{
		Code:    "ObserveOnly",
		Meaning: "The config sets this step to observe, so okenode reports the changes it would make, and makes none.",
		Remedy:  "To have okenode make them, remove the step from `steps` in the config and restart okenode.",
	}
	ReasonRepairsExhausted = result.Reason{
		Code: "RepairsExhausted",
		Meaning: "Something has undone the step's work three times within an hour. " +
			"okenode does not repair it again until the first of those is an hour old.",
		Remedy: "Find what changes it, such as a configuration management tool. " +
			"If that is intended, set the step to observe under `steps` in the config.",
	}
	ReasonStepOff = result.Reason{
		Code: "StepOff",
		Meaning: "The config turns this step off, so it is skipped. " +
			"`okenode upgrade` refuses to start while a step that it needs is set to off or observe.",
		Remedy: "To run the step, remove it from `steps` in the config and restart okenode.",
	}
	ReasonTakenOver = result.Reason{
		Code: "TakenOver",
		Meaning: "Something other than okenode joined this node, so okenode makes no change that would restart " +
			"a service or move a directory. The message says what is left undone.",
		Remedy: "To apply it, drain the node, `okenode leave` and `okenode join`. " +
			"To do without, set the step to off under `steps` in the config.",
	}
)

// The reasons that several steps share.
var (
	ReasonGateRunning = result.Reason{
		Code: "GateRunning",
		Meaning: "okenode-gate.service is still preparing the GPUs and CRI-O for this boot, " +
			"and the daemon waits for it to end.",
		Remedy: "Wait. If it lasts more than a few minutes, see `journalctl -u okenode-gate`.",
	}
	ReasonNotOurs = result.Reason{
		Code: "NotOurs",
		Meaning: "The step is skipped, as okenode does not manage this part of the machine: " +
			"it is absent, or something else, such as the GPU Operator, owns it. The message says which.",
		Remedy: "Nothing needs doing.",
	}
)

// RunnerReasons are those that any step can have, whatever its planner does.
var RunnerReasons = []result.Reason{
	ReasonAfterOtherSteps, result.ReasonCannotPlan, ReasonChangeFailed, ReasonJobRunning, ReasonNoEffect,
	result.ReasonNotYetRun, ReasonObserveOnly, ReasonRepairsExhausted, ReasonStepOff, ReasonTakenOver,
	result.ReasonWorkloadRunning, ReasonConfigReplaced,
}

// Reasons are all that this package declares.
var Reasons = []result.Reason{
	ReasonAfterOtherSteps, ReasonChangeFailed, ReasonGateRunning, ReasonJobRunning, ReasonNoEffect,
	ReasonNotOurs, ReasonObserveOnly, ReasonRepairsExhausted, ReasonStepOff, ReasonTakenOver, ReasonConfigReplaced,
}
