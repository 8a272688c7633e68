package module

import "okenode/probes/result"

// The reasons of gpu.module.
var (
	ReasonHeadersUnavailable = result.Reason{
		Code: "HeadersUnavailable",
		Meaning: "There is no NVIDIA module for the running kernel, and none can be built: " +
			"the kernel's headers are not installed, and the cached package lists do not offer them.",
		Remedy: "Enable a repository with the running kernel's headers and refresh the package lists, " +
			"or boot a kernel whose headers are available.",
	}
	ReasonNouveauLoaded = result.Reason{
		Code:    "NouveauLoaded",
		Meaning: "The nouveau driver is loaded, and keeps NVIDIA's driver from claiming the GPUs.",
		Remedy:  "Put `blacklist nouveau` in /etc/modprobe.d/nouveau.conf, rebuild the initramfs, and reboot.",
	}
	ReasonSecureBootOn = result.Reason{
		Code:    "SecureBootOn",
		Meaning: "The NVIDIA module is not loaded, and Secure Boot makes the kernel refuse one that is not signed.",
		Remedy:  "Install a signed module, enrol your signing key with `mokutil --import`, or turn Secure Boot off.",
	}
	ReasonNextKernelNoModule = result.Reason{
		Code: "NextKernelNoModule",
		Meaning: "The driver works now, but the next boot would start another kernel, which has no NVIDIA module. " +
			"The node would come back without its GPUs.",
		Remedy: "Before a reboot, install the module for that kernel, or make the running kernel the default.",
	}
	ReasonEntitlementMissing = result.Reason{
		Code: "EntitlementMissing",
		Meaning: "This Red Hat host has no entitlement certificate, " +
			"so it cannot install the kernel headers that a driver is built with.",
		Remedy: "Run `subscription-manager register`, " +
			"or put an entitlement certificate and its key in /etc/pki/entitlement.",
	}
	ReasonEntitlementExpired = result.Reason{
		Code: "EntitlementExpired",
		Meaning: "This Red Hat host's entitlement certificates have expired, " +
			"so it cannot install the kernel headers that a driver is built with.",
		Remedy: "Renew the subscription and run `subscription-manager refresh`.",
	}
	ReasonEntitlementLacksRepos = result.Reason{
		Code: "EntitlementLacksRepos",
		Meaning: "This Red Hat host's entitlement does not grant the BaseOS or AppStream repository of its release, " +
			"which a driver's build needs.",
		Remedy: "Use an entitlement for this release of RHEL; `rct cat-cert` lists a certificate's repositories.",
	}
)

// Reasons lists the reasons that this package declares.
var Reasons = []result.Reason{
	ReasonHeadersUnavailable, ReasonNouveauLoaded, ReasonSecureBootOn, ReasonNextKernelNoModule,
	ReasonEntitlementMissing, ReasonEntitlementExpired, ReasonEntitlementLacksRepos,
}
