package hostsettings

import "okenode/probes/result"

// ReasonSettingNotRestored is the failure of any change that Restore plans.
var ReasonSettingNotRestored = result.Reason{
	Code: "SettingNotRestored",
	Meaning: "`okenode leave` could not turn on again something that the join had turned off: " +
		"swap, a firewall, its rules, or irqbalance.",
	Remedy: "Fix the error in the message and run `okenode leave` again. To go on without it, " +
		"`cp " + dir + "/before.json " + dir + "/after.json` first.",
}

// Reasons lists every reason that this package declares.
var Reasons = []result.Reason{ReasonSettingNotRestored}
