package crio

import (
	"path"
	"slices"

	"okenode/probes/crioconf"
	"okenode/probes/host"
	"okenode/probes/result"
)

// verdict returns the step's finding for the files of final.
func (s Step) verdict(h *host.Host, final setup) result.Finding {
	e := final.effective()
	nvidia, declared := e.Handlers[handlerName]
	foreignHandler := declared && nvidia.From != dropInPath

	if s.HasGPUs && !slices.Contains(e.Ulimits, memlock) {
		return result.Warning.Because(ReasonRuntimeOverridden,
			"%s replaces default_ulimits, so RDMA jobs cannot lock their memory", e.UlimitsFrom).
			Fix("Add %q to that list.", memlock)
	}
	soleOwner := s.Settings.Ours() && s.Settings.Owner == "okenode"
	if foreignHandler && soleOwner {
		return result.Warning.Because(ReasonRuntimeOverridden,
			"runtime.owner is okenode, and the nvidia handler is the one in %s", nvidia.From).
			Fix("Label the Node nvidia.com/gpu.deploy.container-toolkit=false, drain it, " +
				"remove that file and reboot; or set runtime.owner to shared.")
	}
	available := s.Settings.NVIDIA == "available"
	if available && declared {
		if finding, exposed := gpusExposed(h, final, nvidia); exposed {
			return finding
		}
	}

	hasNVIDIAGPUs := s.HasGPUs && !s.AMD
	handlerExpected := declared || hasNVIDIAGPUs
	switch {
	case foreignHandler:
		return result.OK.Say("the nvidia handler is the one in %s", nvidia.From)
	case !s.Settings.Ours() || !handlerExpected:
		return result.OK.Say("CRI-O is set up, with no nvidia handler")
	case !declared:
		return result.Warning.Because(crioconf.ReasonToolkitMissing,
			"the NVIDIA container toolkit is not installed, so CRI-O has no nvidia handler")
	case available:
		return result.OK.Say("pods get GPUs through CDI, and the nvidia handler is there for a RuntimeClass")
	case !final.nvidiaIsDefault():
		return result.Warning.Because(ReasonRuntimeOverridden,
			"%s makes %s the default runtime, not nvidia", e.DefaultFrom, e.DefaultRuntime).
			Fix("Drain the node, remove default_runtime from that file and reboot; or set runtime.nvidia to available.")
	}
	if settings, _ := parseToolkit(final.toolkit); !settings.acceptsVariable() {
		return result.OK.Say("nvidia is CRI-O's default runtime; %s sets %s to false", toolkitConfig, variableKey)
	}
	return result.OK.Say("nvidia is CRI-O's default runtime")
}

// gpusExposed reports whether the handler lets a pod take GPUs that were not allocated to it.
func gpusExposed(h *host.Host, final setup, nvidia crioconf.Handler) (result.Finding, bool) {
	if final.nvidiaIsDefault() {
		return result.Warning.
			Because(ReasonRuntimeOverridden, "%s makes nvidia the default runtime, and runtime.nvidia is available",
				final.effective().DefaultFrom).
			Fix("Drain the node, remove default_runtime from that file and reboot; " +
				"or set runtime.nvidia to default."), true
	}
	if h.FilesOnly() || h.Program(nvidia.RuntimePath) == "" {
		return result.Finding{}, false // the gpu.runtime check reports a missing program
	}
	config, text := toolkitConfig, final.toolkit
	if nvidia.RuntimePath != h.Program(nvidiaRuntime) {
		// The GPU Operator installs a runtime of its own, with the settings beside it.
		config = path.Join(path.Dir(nvidia.RuntimePath), ".config/nvidia-container-runtime/config.toml")
		text = h.Text(config)
	}
	if settings, _ := parseToolkit(text); !settings.acceptsVariable() && !settings.acceptsAnnotations() {
		return result.Finding{}, false
	}
	return result.Warning.Because(ReasonGPUsExposed,
		"with the settings in %s, a pod of the RuntimeClass nvidia can take other pods' GPUs", config).
		Fix("Give the GPU Operator or the device plugin the values in /usr/share/okenode/gpu. Without the Operator, " +
			"then set " + variableKey + " = false and " + annotationsKey + " = [] in that file."), true
}
