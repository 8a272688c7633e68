package service

import "okenode/probes/result"

// ReasonLeft is why the daemon does not run after `okenode leave`.
var ReasonLeft = result.Reason{
	Code: "Left",
	Meaning: "Someone has run `okenode leave`. The daemon stays off, also after a reboot, " +
		"until the next `okenode join`.",
	Remedy: "If that did not finish, run it again, with --to-slurm if Slurm is to have the machine. " +
		"`okenode join` makes it a node again.",
}

// Reasons lists every reason that this package declares.
var Reasons = []result.Reason{ReasonLeft}
