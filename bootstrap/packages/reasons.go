package packages

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonDpkgBroken             = result.Reason{Code: "DpkgBroken"}
	ReasonPackageLockHeld        = result.Reason{Code: "PackageLockHeld"}
	ReasonPackageNotFound        = result.Reason{Code: "PackageNotFound"}
	ReasonRepositoryUnreachable  = result.Reason{Code: "RepositoryUnreachable"}
	ReasonUnrelatedSourceFailed  = result.Reason{Code: "UnrelatedSourceFailed"}
	ReasonVersionDiffers         = result.Reason{Code: "VersionDiffers"}
	ReasonWouldMoveOtherPackages = result.Reason{Code: "WouldMoveOtherPackages"}
)
