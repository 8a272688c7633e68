package gpu

import (
	"cmp"

	"okenode/probes/crioconf"
	"okenode/probes/gpu/cdi"
	"okenode/probes/host"
	"okenode/probes/result"
)

// OldHook gives GPUs to every container that names them in NVIDIA_VISIBLE_DEVICES, whatever its handler.
const OldHook = "/usr/share/containers/oci/hooks.d/oci-nvidia-hook.json"

// runtime is what stands between the driver and a container.
type runtime struct {
	// handler is the file that declares CRI-O's nvidia handler, and broken why that cannot work.
	handler string
	broken  error
	// dropped is the handler's program, if CRI-O starts without the handler for lack of it.
	dropped string
	hook    bool
	specs   []cdi.Spec
}

func lookAtRuntime(h *host.Host) runtime {
	r := runtime{hook: h.Exists(OldHook), specs: cdi.Read(h)}
	files, _ := crioconf.Read(h, "") // the runtime step tells of a file that is not TOML
	config := crioconf.Merge(files)
	if r.handler = config.Handlers["nvidia"].From; r.handler != "" && h.Program("crio") != "" && !h.FilesOnly() {
		r.broken = config.CheckPrograms(h)
		if program := cmp.Or(config.Handlers["nvidia"].RuntimePath, "nvidia"); h.Program(program) == "" {
			r.dropped = program
		}
	}
	return r
}

// Runtime is the gpu.runtime check: CRI-O's handler, the CDI specs and the driver agree.
func Runtime(f *Facts) result.Finding {
	r := f.runtime
	if r.broken != nil {
		finding := result.Of(r.broken, result.Failed, crioconf.ReasonRuntimePathMissing)
		finding.State = result.Failed
		return finding
	} else if r.dropped != "" {
		return result.Warning.Because(crioconf.ReasonRuntimePathMissing, "%s gives the runtime nvidia the program %s, which does not exist, so no pod of that RuntimeClass starts", r.handler, r.dropped).
			Fix("Install the NVIDIA Container Toolkit again, or correct or remove that file.")
	}
	if Driver(f).State != result.OK {
		return f.notAsked()
	} else if whole(f.bus, f.nvml) != nil {
		return result.NotChecked("gpu.count")
	}
	for _, spec := range r.specs {
		if why := spec.Stale(f.nvml); why != "" {
			return result.Warning.Because(ReasonCDISpecStale, "%s %s, so a container that asks it for a GPU may not start", spec.Path, why).
				Fix("Unless the cdi step renews it now, remove it or run `nvidia-ctk cdi generate --output=%s`.", spec.Path)
		}
	}
	switch {
	case r.hook && r.handler != "":
		return result.Warning.Because(ReasonOldHook, "%s hands out GPUs beside the nvidia handler of %s", OldHook, r.handler).Fix("Remove the hook, unless the GPU Operator has put it there.")
	case len(r.specs) > 0:
		return result.OK.Say("%s agrees with the driver", r.specs[len(r.specs)-1].Path)
	case r.handler != "":
		return result.OK.Say("the nvidia handler of %s has its programs; there is no CDI spec", r.handler)
	}
	return result.Skipped.Because(ReasonNoGPURuntime, "there is no nvidia handler and no CDI spec")
}
