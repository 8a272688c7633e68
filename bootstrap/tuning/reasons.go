package tuning

import "okenode/probes/result"

// ReasonUserNamespacesStillAllowed is the tuning step's warning after tuning.userNamespaces has been unset.
var ReasonUserNamespacesStillAllowed = result.Reason{
	Code: "UserNamespacesStillAllowed",
	Meaning: "okenode lifted Ubuntu's restriction on unprivileged user namespaces, and the config no longer asks " +
		"for that. The restriction returns at the next boot and not before, as a running job may still need them.",
	Remedy: "If jobs use Enroot, set tuning.userNamespaces to allow. " +
		"If not, reboot or run `sysctl -w " + usernsKey + "=1`.",
}

// Reasons are all that this package declares.
var Reasons = []result.Reason{ReasonUserNamespacesStillAllowed}
