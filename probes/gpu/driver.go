package gpu

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"okenode/probes/gpu/module"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/result"
)

var noDriver = []sample.Code{sample.DriverNotLoaded, sample.LibraryNotFound, sample.NotReady}

// versions of the driver's three parts.
type versions struct{ loaded, onDisk, library string }

func driverVersions(ctx context.Context, h *host.Host) versions {
	modinfo := []string{"modinfo", "--field", "version", "nvidia"}
	if release := module.NextKernel(ctx, h); release != "" {
		modinfo = slices.Insert(modinfo, 1, "-k", release)
	}
	onDisk, _ := h.Run(ctx, modinfo...) // fails if there is none
	v := versions{loaded: h.Text("/sys/module/nvidia/version"), onDisk: strings.TrimSpace(onDisk)}
	for _, library := range libraries {
		if _, version, ok := strings.Cut(h.Link(library), ".so."); ok {
			v.library = version
		}
	}
	return v
}

// Driver is the gpu.driver check: NVML starts and answers in time.
func Driver(f *Facts) result.Finding {
	unavailable := result.Unknown
	if f.persistent && !f.booting {
		unavailable = result.Failed
	}
	switch stuck := errors.Is(f.nvmlErr, host.ErrStuck); {
	case f.blind != nil:
		return result.Of(f.blind, result.Unknown, result.ReasonCannotProbe)
	case len(f.bus) == 0 && f.expected == 0:
		return noGPUs
	case len(f.bus) == 0:
		return result.NotChecked("gpu.count")
	case !f.nvidia():
		return result.Skipped.Because(ReasonNotNVIDIA, "not checked on AMD GPUs")
	case stuck && f.persistent:
		return result.Failed.Because(ReasonDriverUnresponsive, "the NVIDIA driver does not answer").Needs(result.Reboot).Fix(result.RebootRemedy)
	case stuck:
		return result.Unknown.Because(ReasonNVMLTimeout, "the NVIDIA driver does not answer")
	case f.nvmlErr != nil:
		return result.Of(f.nvmlErr, unavailable, ReasonNVMLUnavailable)
	}
	switch code := f.nvml.Code; {
	case code == sample.Success:
		return result.OK.Say("driver %s answers", result.Plain(f.nvml.Driver, 40))
	case slices.Contains(noDriver, code):
		return failedUnless(f.driverDue).Because(ReasonDriverNotLoaded, "the PCI bus has %d GPUs, but no NVIDIA driver is ready (NVML code %d)", len(f.bus), code).
			Fix("Install or load the driver; nvidia-smi should list the GPUs.")
	case code == sample.VersionMismatch:
		v := f.versions
		finding := result.Failed.Because(ReasonDriverMismatch, "the NVIDIA driver's parts differ: loaded module %s, module on disk %s, library %s",
			cmp.Or(v.loaded, "unknown"), cmp.Or(v.onDisk, "missing"), cmp.Or(v.library, "unknown")).
			Fix("Install a kernel module and a library of one version. A reboot alone would not align them.")
		if v.onDisk != "" && v.onDisk == v.library {
			return finding.Needs(result.Reboot).Fix("Drain and reboot the node, which loads the module on disk.")
		}
		return finding
	case graveCodes[code].State == result.Failed:
		finding := graveCodes[code]
		finding.Message = "NVML cannot start, because a GPU " + finding.Message
		return finding
	}
	return unavailable.Because(ReasonNVMLUnavailable, "NVML fails with code %d", f.nvml.Code)
}

func failedUnless(waiting bool) result.State {
	if waiting {
		return result.Waiting
	}
	return result.Failed
}

// graveCodes are those with which NVML speaks of the GPU itself.
var graveCodes = map[sample.Code]result.Finding{
	sample.GPUIsLost:         result.Failed.Because(ReasonGPULost, "is lost").Needs(result.Reboot).Fix(result.RebootRemedy),
	sample.ResetRequired:     result.Failed.Because(ReasonResetRequired, "needs a reset, says the driver").Needs(result.ResetGPU).Fix(result.ResetRemedy),
	sample.InsufficientPower: result.Failed.Because(ReasonHardwareFault, "has too little power").Needs(result.Service).Fix(result.ServiceRemedy),
	sample.IRQIssue:          result.Failed.Because(ReasonHardwareFault, "has trouble with its interrupt").Needs(result.Service).Fix(result.ServiceRemedy),
	sample.CorruptedInfoROM:  result.Warning.Because(ReasonInfoROMCorrupt, "has a damaged InfoROM").Fix("Tell Oracle at the next service."),
}

// Recovery is the gpu.recovery check: the driver itself asks for nothing.
func Recovery(f *Facts) result.Finding {
	return f.each("the driver asks for no recovery", func(g seen) result.Finding {
		finding := unlessSilent(g.Recovery.Code)
		switch g.Recovery.Value {
		case 0:
		case 1, 4, 6: // a reset, a drain and then a reset, a reset of the bus
			finding = graveCodes[sample.ResetRequired]
		case 2, 7:
			finding = result.Failed.Because(ReasonRebootRequired, "needs a reboot, says the driver").Needs(result.Reboot).Fix(result.RebootRemedy)
		default: // 3 is to drain peer traffic, and 5 to recover the IMEX domain
			finding = result.Warning.Because(ReasonRecoveryAdvised, "has the driver's recovery action %d", g.Recovery.Value).Fix("See `nvidia-smi -q`, under GPU Recovery Action.")
		}
		if grave, ok := graveCodes[g.Code]; ok && finding.State != result.Failed || grave.Action == result.Service {
			return grave
		}
		return finding
	})
}

// Persistence is the gpu.persistence check. It asks NVML, since the daemon is not the only way to turn it on.
func Persistence(f *Facts) result.Finding {
	return f.each("persistence mode is on", func(g seen) result.Finding {
		if g.Persistence.Known() && !g.Persistence.Value {
			return result.Warning.Because(ReasonPersistenceOff, "has persistence mode off").Fix("`systemctl enable --now nvidia-persistenced`. Without it every first use of a GPU takes seconds.")
		}
		return unlessSilent(g.Persistence.Code)
	})
}

// moduleInterval spares the package lists: what they say changes slowly.
const moduleInterval = 10 * time.Minute

func (p *Probe) lookAtModule(ctx context.Context, f *Facts, now time.Duration) {
	loaded := p.Host.Exists("/sys/module/nvidia") || len(f.nvml.GPUs) > 0
	if p.module.finding.State == "" || loaded != p.module.loaded || now-p.module.at >= moduleInterval {
		p.module.finding, p.module.loaded, p.module.at = module.Judge(module.Look(ctx, p.Host, loaded)), loaded, now
	}
	f.module = p.module.finding
}

// Module is the gpu.module check: a driver can be had for this kernel, and for the next.
func Module(f *Facts) result.Finding {
	if f.module.State == "" {
		return f.notAsked()
	}
	return f.module
}
