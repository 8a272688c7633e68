package gpu

import (
	"cmp"

	"okenode/probes/check"
	"okenode/probes/crioconf"
	"okenode/probes/gpu/cdi"
	"okenode/probes/host"
	"okenode/probes/result"
)

// RuntimeCheck is gpu.runtime.
var RuntimeCheck = check.Check[*Facts]{
	Name:    "gpu.runtime",
	Summary: "CRI-O's nvidia handler and the CDI specs match the driver, so a container can get a GPU.",
	Reasons: withSkipReasons(crioconf.ReasonRuntimePathMissing, ReasonCDISpecStale, ReasonOldHook, ReasonNoGPURuntime),
	Judge:   Runtime,
}

// OldHook gives GPUs to every container that names them in NVIDIA_VISIBLE_DEVICES, whatever its handler.
const OldHook = "/usr/share/containers/oci/hooks.d/oci-nvidia-hook.json"

// The reasons of gpu.runtime.
var (
	ReasonCDISpecStale = result.Reason{
		Code: "CDISpecStale",
		Meaning: "A CDI spec of NVIDIA's GPUs is unreadable, or does not match the loaded driver or the present GPUs " +
			"and MIG devices. A container that gets its GPU through that spec may not start.",
		Remedy: "Unless the cdi step renews it now, remove the spec or write it again with `nvidia-ctk cdi generate`.",
	}
	ReasonOldHook = result.Reason{
		Code: "OldHook",
		Meaning: "NVIDIA's old OCI hook is installed beside CRI-O's nvidia handler. It gives GPUs to every container " +
			"that sets NVIDIA_VISIBLE_DEVICES, whether or not its pod asked for one.",
		Remedy: "Remove the hook, unless the GPU Operator has put it there.",
	}
	ReasonNoGPURuntime = result.Reason{
		Code: "NoGPURuntime",
		Meaning: "CRI-O has no nvidia handler and there is no CDI spec, " +
			"so there is nothing to compare with the driver.",
		Remedy: "Nothing needs doing before the join, or where the GPU Operator is yet to install its toolkit.",
	}
)

// runtime is what stands between the driver and a container.
type runtime struct {
	// handlerFile declares CRI-O's nvidia handler.
	handlerFile string
	// configErr says why CRI-O cannot start with its config.
	configErr error
	// missingProgram is the handler's program if that does not exist. CRI-O then starts without the handler.
	missingProgram string
	hasOldHook     bool
	specs          []cdi.Spec
}

func readRuntime(h *host.Host) runtime {
	r := runtime{hasOldHook: h.Exists(OldHook), specs: cdi.Read(h)}
	files, _ := crioconf.Read(h, "") // the runtime step reports a file that is not TOML
	config := crioconf.Merge(files)
	handler := config.Handlers["nvidia"]
	r.handlerFile = handler.From
	inUse := r.handlerFile != "" && h.Program("crio") != ""
	if !inUse || h.FilesOnly() {
		return r
	}
	r.configErr = config.CheckPrograms(h)
	if program := cmp.Or(handler.RuntimePath, "nvidia"); h.Program(program) == "" {
		r.missingProgram = program
	}
	return r
}

// Runtime judges gpu.runtime: CRI-O's handler, the CDI specs and the driver agree.
func Runtime(f *Facts) result.Finding {
	r := f.runtime
	switch {
	case r.configErr != nil:
		finding := result.Of(r.configErr, result.Failed, crioconf.ReasonRuntimePathMissing)
		finding.State = result.Failed
		return finding
	case r.missingProgram != "":
		return result.Warning.Because(crioconf.ReasonRuntimePathMissing,
			"%s gives the runtime nvidia the program %s, which does not exist, so no pod of that RuntimeClass starts",
			r.handlerFile, r.missingProgram).
			Fix("Install the NVIDIA Container Toolkit again, or correct or remove that file.")
	case Driver(f).State != result.OK:
		return f.withoutDriver()
	case allAnswer(f.bus, f.sample) != nil:
		return result.NotChecked("gpu.count")
	}
	for _, spec := range r.specs {
		if why := spec.Stale(f.sample); why != "" {
			return result.Warning.Because(ReasonCDISpecStale,
				"%s %s, so a container that asks it for a GPU may not start", spec.Path, why).
				Fix("Unless the cdi step renews it now, "+
					"remove it or run `nvidia-ctk cdi generate --output=%s`.", spec.Path)
		}
	}
	switch {
	case r.hasOldHook && r.handlerFile != "":
		return result.Warning.Because(ReasonOldHook,
			"%s hands out GPUs beside the nvidia handler of %s", OldHook, r.handlerFile)
	case len(r.specs) > 0:
		return result.OK.Say("%s agrees with the driver", r.specs[len(r.specs)-1].Path)
	case r.handlerFile != "":
		return result.OK.Say("the nvidia handler of %s has its programs; there is no CDI spec", r.handlerFile)
	}
	return result.Skipped.Because(ReasonNoGPURuntime, "there is no nvidia handler and no CDI spec")
}
