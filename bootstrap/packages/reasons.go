package packages

import (
	"okenode/probes/cluster"
	"okenode/probes/result"
)

// The reasons of the download and packages steps.
var (
	ReasonDpkgBroken = result.Reason{
		Code: "DpkgBroken",
		Meaning: "An earlier run of dpkg was interrupted or failed, and dpkg cannot finish configuring a package. " +
			"Nothing can be installed until it does.",
		Remedy: "Fix or remove that package until `dpkg --configure -a` succeeds, then `systemctl restart okenode`.",
	}
	ReasonPackageLockHeld = result.Reason{
		Code: "PackageLockHeld",
		Meaning: "Another program, often unattended-upgrades, holds the package manager's lock. The step waits, and " +
			"counts as failed after packages.lockTimeout (15 minutes by default).",
		Remedy: "Let it finish; okenode tries again by itself. Never delete the lock file.",
	}
	ReasonPackageNotFound = result.Reason{
		Code: "PackageNotFound",
		Meaning: "The OKE repository has no node package for the configured Kubernetes version. The message lists " +
			"the versions that it has.",
		Remedy: "Set cluster.kubernetesVersion to one of the listed versions" + cluster.ThenApply,
	}
	ReasonRepositoryUnreachable = result.Reason{
		Code: "RepositoryUnreachable",
		Meaning: "No OKE repository answers, or those that do lack the configured version while another is " +
			"unreachable.",
		Remedy: "Check the route or the proxy to it, and repos.mirrors. okenode keeps trying.",
	}
	ReasonUnrelatedSourceFailed = result.Reason{
		Code: "UnrelatedSourceFailed",
		Meaning: "A package source that is not OKE's could not be refreshed. okenode leaves it alone and installs " +
			"without it.",
		Remedy: "Fix or remove that source when convenient. It does not stop the join.",
	}
	ReasonVersionDiffers = result.Reason{
		Code: "VersionDiffers",
		Meaning: "The node or its image has another Kubernetes version than cluster.kubernetesVersion. Editing the " +
			"config alone never changes a node's version. This is a warning, but it blocks the join of an image " +
			"with another minor version.",
		Remedy: "Drain the node and run `okenode upgrade`, or set cluster.kubernetesVersion to the version that it " +
			"runs.",
	}
	ReasonWouldMoveOtherPackages = result.Reason{
		Code: "WouldMoveOtherPackages",
		Meaning: "Installing the node package would change the GPU driver, the RDMA driver or the kernel, or remove " +
			"another package, so okenode has installed nothing.",
		Remedy: "okenode never changes the driver or the kernel, and removes nothing. Make that change yourself if " +
			"you want it, then `systemctl restart okenode`.",
	}
)

// Reasons lists every reason that this package declares.
var Reasons = []result.Reason{
	ReasonDpkgBroken,
	ReasonPackageLockHeld,
	ReasonPackageNotFound,
	ReasonRepositoryUnreachable,
	ReasonUnrelatedSourceFailed,
	ReasonVersionDiffers,
	ReasonWouldMoveOtherPackages,
}
