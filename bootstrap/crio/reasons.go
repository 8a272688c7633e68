package crio

import "okenode/probes/result"

// The reasons of the runtime step.
var (
	ReasonGPUsExposed = result.Reason{
		Code: "GPUsExposed",
		Meaning: "With the NVIDIA Container Toolkit's present settings, a pod of the RuntimeClass nvidia can name " +
			"GPUs in NVIDIA_VISIBLE_DEVICES or in an annotation, and so take other pods' GPUs.",
		Remedy: "Give the GPU Operator or the device plugin the values in /usr/share/okenode/gpu. Without the " +
			"Operator, then set accept-nvidia-visible-devices-envvar-when-unprivileged = false and " +
			"annotation-prefixes = [] in the toolkit's config.toml.",
	}
	ReasonRuntimeChangePending = result.Reason{
		Code: "RuntimeChangePending",
		Meaning: "CRI-O's default runtime, a handler's root or the runtime behind NVIDIA's has to change. A restart " +
			"of CRI-O with that change would lose the running containers, so it waits for the next boot. This " +
			"is a warning, but it blocks an upgrade that would restart CRI-O with such a change.",
		Remedy: "Drain the node and reboot it, as `kubectl okenode reboot NODE` does. Do not edit CRI-O's files " +
			"instead: its next restart would kill containers or run them twice. Unless runtime.nvidia is " +
			"default, first give the device plugin the values in /usr/share/okenode/gpu, or the node offers no " +
			"GPUs after the reboot.",
	}
	ReasonRuntimeDidNotStart = result.Reason{
		Code: "RuntimeDidNotStart",
		Meaning: "CRI-O does not start with okenode's drop-in, /etc/crio/crio.conf.d/50-okenode.conf. The drop-in " +
			"was not written, or was rolled back.",
		Remedy: "Fix what CRI-O reports (`okenode plan` shows the drop-in), or set runtime.nvidia to off; then " +
			"`systemctl restart okenode`.",
	}
	ReasonRuntimeOverridden = result.Reason{
		Code: "RuntimeOverridden",
		Meaning: "Another file in CRI-O's configuration overrides what okenode's config asks for: the memlock limit " +
			"that RDMA needs, the nvidia handler or the default runtime.",
		Remedy: "Correct the file that the message names, or change runtime.nvidia or runtime.owner to match it. " +
			"For a handler or the default runtime, drain the node first and reboot it afterwards.",
	}
)

// Reasons lists every reason that this package declares.
var Reasons = []result.Reason{
	ReasonGPUsExposed,
	ReasonRuntimeChangePending,
	ReasonRuntimeDidNotStart,
	ReasonRuntimeOverridden,
}
