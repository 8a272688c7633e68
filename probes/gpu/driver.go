package gpu

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"okenode/probes/check"
	"okenode/probes/gpu/module"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/result"
)

// DriverCheck is gpu.driver.
var DriverCheck = check.Check[*Facts]{
	Name:    "gpu.driver",
	Summary: "The GPUs' driver is loaded and answers in time, and NVIDIA's matches its library.",
	Reasons: withSkipReasons(
		ReasonDriverNotLoaded, ReasonDriverMismatch, ReasonDriverUnresponsive, ReasonNVMLTimeout,
		ReasonNVMLUnavailable, ReasonPaused, ReasonGPULost, ReasonResetRequired, ReasonHardwareFault,
	),
	Judge: Driver,
}

// The reasons of gpu.driver.
var (
	ReasonDriverNotLoaded = result.Reason{
		Code: "DriverNotLoaded",
		Meaning: "The PCI bus has NVIDIA GPUs, but no driver is ready. gpu.driver waits for gpu.bootWindow, " +
			"from boot or from when the driver went missing, and then fails. " +
			"The mig and cdi steps are skipped until there is a driver.",
		Remedy: "Install or load the driver; nvidia-smi should list the GPUs.",
	}
	ReasonDriverMismatch = result.Reason{
		Code: "DriverMismatch",
		Meaning: "The loaded NVIDIA kernel module and the driver's library are of different versions, " +
			"usually after a package upgrade. No new process can use the GPUs.",
		Remedy: "Install a kernel module and a library of one version, then drain and reboot the node.",
	}
	ReasonDriverUnresponsive = result.Reason{
		Code:    "DriverUnresponsive",
		Meaning: "The NVIDIA driver has not answered within gpu.timeout, three times in a row. It is probably hung.",
		Remedy:  result.RebootRemedy,
		Action:  result.Reboot,
	}
	ReasonNVMLTimeout = result.Reason{
		Code: "NVMLTimeout",
		Meaning: "The NVIDIA driver has not answered within gpu.timeout. " +
			"The third time in a row, this becomes DriverUnresponsive.",
		Remedy: "Wait for the next samples, and look for an Xid in the kernel log.",
	}
	ReasonNVMLUnavailable = result.Reason{
		Code: "NVMLUnavailable",
		Meaning: "okenode-nvml, the program that queries the NVIDIA driver, could not run, crashed, or got an error. " +
			"The third time in a row, and after gpu.bootWindow, the check fails.",
		Remedy: "On the machine, see whether nvidia-smi lists the GPUs, and read the kernel log.",
	}
)

// Driver judges gpu.driver: NVML starts and answers in time.
func Driver(f *Facts) result.Finding {
	switch {
	case f.notProbed != nil:
		return result.Of(f.notProbed, result.Unknown, result.ReasonCannotProbe)
	case len(f.bus) == 0 && f.expected == 0:
		return noGPUs
	case len(f.bus) == 0:
		return result.NotChecked("gpu.count")
	case !f.nvidia():
		return result.Skipped.Because(ReasonNotNVIDIA, "this does not apply to the machine's AMD GPUs")
	}

	unavailable := result.Unknown
	if f.keepsFailing && !f.booting {
		unavailable = result.Failed
	}
	hung := errors.Is(f.sampleErr, host.ErrStuck)
	code := f.sample.Code
	switch {
	case hung && f.keepsFailing:
		return result.Failed.Because(ReasonDriverUnresponsive, "the NVIDIA driver does not answer")
	case hung:
		return result.Unknown.Because(ReasonNVMLTimeout, "the NVIDIA driver does not answer")
	case f.sampleErr != nil:
		return result.Of(f.sampleErr, unavailable, ReasonNVMLUnavailable)
	case code == sample.Success:
		return result.OK.Say("driver %s answers", result.Plain(f.sample.Driver, 40))
	case code.NoDriver():
		return f.driverNotLoaded()
	case code == sample.VersionMismatch:
		return f.versions.mismatch()
	case deviceFaults[code].State == result.Failed:
		finding := deviceFaults[code]
		finding.Message = "NVML cannot start, because a GPU " + finding.Message
		return finding
	}
	return unavailable.Because(ReasonNVMLUnavailable, "NVML fails with code %d", code)
}

func (f *Facts) driverNotLoaded() result.Finding {
	state := result.Failed
	if f.driverMayCome {
		state = result.Waiting
	}
	finding := state.Because(ReasonDriverNotLoaded,
		"the PCI bus has %s, but no NVIDIA driver is ready (NVML code %d)", host.Count(len(f.bus), "GPU"), f.sample.Code)
	return finding.Fix("%s", ReasonDriverNotLoaded.Remedy) // also while it waits: the driver may need a person
}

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

func (v versions) mismatch() result.Finding {
	finding := result.Failed.Because(ReasonDriverMismatch,
		"the NVIDIA driver's parts differ: loaded module %s, module on disk %s, library %s",
		cmp.Or(v.loaded, "unknown"), cmp.Or(v.onDisk, "missing"), cmp.Or(v.library, "unknown"))
	rebootAligns := v.onDisk != "" && v.onDisk == v.library
	if rebootAligns {
		return finding.Needs(result.Reboot).Fix("Drain and reboot the node, which loads the module on disk.")
	}
	return finding.Fix("Install a kernel module and a library of one version. A reboot alone would not align them.")
}
