package slurm

import "okenode/probes/result"

// The reasons of the slurm step and of the return to Slurm.
var (
	ReasonDrainNotOurs = result.Reason{
		Code: "DrainNotOurs",
		Meaning: "slurmd runs again, but someone else also took the node out of service in Slurm, before or after " +
			"the move. okenode resumes only its own drains.",
		Remedy: "Deal with the reason that `sinfo -R` shows, then `scontrol update NodeName=NAME State=RESUME`.",
	}
	ReasonGPUsBusy = result.Reason{
		Code: "GPUsBusy",
		Meaning: "The machine has not joined yet, and a program outside any scheduler is computing on its GPUs. The " +
			"join waits for it.",
		Remedy: "Let that program end, or end it yourself; okenode kills nothing, and continues by itself.",
	}
	ReasonNoSlurm = result.Reason{
		Code: "NoSlurm",
		Meaning: "Slurm does not run on this machine, so the slurm step is skipped. `okenode leave --to-slurm` is " +
			"refused if slurmd.service is not installed, or is masked.",
		Remedy: "Nothing needs doing for a skip. To return the machine to Slurm, install or unmask slurmd.service; " +
			"or leave without --to-slurm.",
	}
	ReasonNodeUnfit = result.Reason{
		Code: "NodeUnfit",
		Meaning: "`okenode leave --to-slurm` has not resumed the node, because a health check fails or has no " +
			"verdict. The node stays drained in Slurm; if it cannot be drained, slurmd is not started. In a dry " +
			"run this is a warning.",
		Remedy: "Fix the check that the message names, then run `okenode leave --to-slurm` again. To overrule " +
			"okenode, `scontrol update NodeName=NAME State=RESUME`.",
	}
	ReasonNotAsked = result.Reason{
		Code: "NotAsked",
		Meaning: "`okenode leave` was run without --to-slurm, so slurmd and the node's state in Slurm are left as " +
			"they are.",
		Remedy: "Nothing needs doing. `okenode leave --to-slurm` returns the machine to Slurm.",
	}
	ReasonPreflightFailed = result.Reason{
		Code:    "PreflightFailed",
		Meaning: "A later step could not finish on this machine, so okenode does not take the node from Slurm yet.",
		Remedy: "Fix the step that the message names; `okenode plan` shows its cause and remedy. The hand-over then " +
			"continues by itself.",
	}
	ReasonSlurmActive = result.Reason{
		Code: "SlurmActive",
		Meaning: "slurmd or a job step runs on this machine, so Slurm may be using the GPUs. okenode changes nothing " +
			"while it does.",
		Remedy: "`okenode join --from-slurm` drains the node and waits for its jobs. okenode changes nothing until " +
			"then.",
	}
	ReasonSlurmEnabled = result.Reason{
		Code:    "SlurmEnabled",
		Meaning: "slurmd is stopped but enabled, so it would share the GPUs with kubelet after a reboot.",
		Remedy: "`okenode join --from-slurm` drains the node and waits for its jobs. okenode changes nothing until " +
			"then.",
	}
	ReasonSlurmJobsRunning = result.Reason{
		Code: "SlurmJobsRunning",
		Meaning: "The node takes no new Slurm job, and the hand-over waits for the running ones to end, however long " +
			"they take.",
		Remedy: "Nothing needs doing: okenode cancels no job, and continues by itself. `okenode leave --to-slurm` " +
			"calls the move off.",
	}
	ReasonSlurmNodeUnknown = result.Reason{
		Code: "SlurmNodeUnknown",
		Meaning: "okenode cannot tell which of Slurm's nodes this machine is: none matches, several do, or " +
			"slurm.node names another one. It drains nothing on a guess.",
		Remedy: "Give this machine's NodeName with `okenode join --from-slurm --slurm-node NAME`; `sinfo -N` lists " +
			"the names.",
	}
	ReasonSlurmPowerSaving = result.Reason{
		Code: "SlurmPowerSaving",
		Meaning: "Slurm's power saving would run its SuspendProgram on the drained node after the move, which can " +
			"stop or terminate the machine under its pods.",
		Remedy: "Add the node to SuspendExcNodes in slurm.conf, run `scontrol reconfigure`, and take it out of any " +
			"autoscaler. If the node has the state POWER_DOWN, find out who requested that first.",
	}
	ReasonSlurmUnreachable = result.Reason{
		Code: "SlurmUnreachable",
		Meaning: "scontrol or squeue fails, so okenode cannot tell whether jobs run here, and does not count the " +
			"node as idle.",
		Remedy: "Make `sudo scontrol ping` work here; okenode keeps trying. If that cluster is gone for good, " +
			"`systemctl disable --now slurmd`.",
	}
)

// Reasons lists every reason that this package declares.
var Reasons = []result.Reason{
	ReasonDrainNotOurs,
	ReasonGPUsBusy,
	ReasonNoSlurm,
	ReasonNodeUnfit,
	ReasonNotAsked,
	ReasonPreflightFailed,
	ReasonSlurmActive,
	ReasonSlurmEnabled,
	ReasonSlurmJobsRunning,
	ReasonSlurmNodeUnknown,
	ReasonSlurmPowerSaving,
	ReasonSlurmUnreachable,
}
