package crioconf

import "okenode/probes/result"

// The reasons that come from reading CRI-O's configuration.
var (
	ReasonRuntimeConfigInvalid = result.Reason{
		Code: "RuntimeConfigInvalid",
		Meaning: "CRI-O cannot start with its configuration: a file under /etc/crio is not valid TOML, or `crio " +
			"config` rejects the files together with okenode's drop-in, which is then not written.",
		Remedy: "Fix the file or setting that the message names, or move the file out of /etc/crio/crio.conf.d: " +
			"CRI-O reads every file there, backups too.",
	}
	ReasonRuntimePathMissing = result.Reason{
		Code: "RuntimePathMissing",
		Meaning: "CRI-O's configuration names a runtime or a conmon that does not exist. If that is the default " +
			"runtime, no container starts. If it is only the nvidia handler, no pod of that RuntimeClass " +
			"starts.",
		Remedy: "Install the missing program, or correct or remove the file that names it. okenode does not edit " +
			"another owner's drop-in.",
	}
	ReasonToolkitMissing = result.Reason{
		Code: "ToolkitMissing",
		Meaning: "The NVIDIA Container Toolkit is not installed, so CRI-O has no nvidia handler and okenode writes " +
			"no CDI spec. The runtime step warns, and the cdi step is skipped.",
		Remedy: "Install nvidia-container-toolkit, or let the GPU Operator do it and set runtime.owner to operator.",
	}
)

// Reasons lists every reason that this package declares.
var Reasons = []result.Reason{
	ReasonRuntimeConfigInvalid,
	ReasonRuntimePathMissing,
	ReasonToolkitMissing,
}
