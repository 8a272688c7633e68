package slurm

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonDrainNotOurs     = result.Reason{Code: "DrainNotOurs"}
	ReasonGPUsBusy         = result.Reason{Code: "GPUsBusy"}
	ReasonNoSlurm          = result.Reason{Code: "NoSlurm"}
	ReasonNodeUnfit        = result.Reason{Code: "NodeUnfit"}
	ReasonNotAsked         = result.Reason{Code: "NotAsked"}
	ReasonPreflightFailed  = result.Reason{Code: "PreflightFailed"}
	ReasonSlurmActive      = result.Reason{Code: "SlurmActive"}
	ReasonSlurmEnabled     = result.Reason{Code: "SlurmEnabled"}
	ReasonSlurmJobsRunning = result.Reason{Code: "SlurmJobsRunning"}
	ReasonSlurmNodeUnknown = result.Reason{Code: "SlurmNodeUnknown"}
	ReasonSlurmPowerSaving = result.Reason{Code: "SlurmPowerSaving"}
	ReasonSlurmUnreachable = result.Reason{Code: "SlurmUnreachable"}
)
