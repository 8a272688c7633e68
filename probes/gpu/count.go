package gpu

import (
	"strings"

	"okenode/probes/instance"
	"okenode/probes/result"
)

// Count is the gpu.count check: the shape, the PCI bus and NVML must agree.
func Count(f *Facts) result.Finding {
	if f.blind != nil {
		return result.NotChecked("gpu.driver")
	}
	var present, lost, answering []string
	for _, d := range f.bus {
		if d.Lost {
			lost = append(lost, d.Address)
		} else {
			present = append(present, d.Address)
		}
	}
	for _, g := range f.gpus {
		answering = append(answering, g.Address)
	}
	const rebootOrService = "Drain and reboot the node. If the GPU stays away, ask Oracle to service the host."
	const setCount = "Set instance.shape (or --shape), or gpu.expected."
	driver, silent := Driver(f), without(present, answering)
	switch {
	case len(lost) > 0:
		return result.Failed.Because("GPULost", "%d of %d GPUs no longer answer on the PCI bus: %s", len(lost), len(f.bus), strings.Join(lost, ", ")).
			On(lost...).Needs(result.Reboot).Fix(rebootOrService)
	case len(present) < f.expected:
		finding := result.Failed.Because("GPUMissing", "the PCI bus has %d of the %d GPUs expected", len(present), f.expected)
		if finding.Devices = without(f.addresses, present); len(finding.Devices) > 0 {
			finding.Message += "; missing: " + strings.Join(finding.Devices, ", ")
		} else {
			finding.Others = map[string]result.State{}
			for _, address := range present {
				finding.Others[address] = result.OK
			}
		}
		return finding.Needs(result.Reboot).Fix(rebootOrService)
	case len(present) == 0 && f.expected == 0:
		return noGPUs
	case driver.State == result.OK && len(silent) > 0:
		return result.Failed.Because("GPULost", "NVML reaches %d of the %d GPUs on the PCI bus; not %s", len(present)-len(silent), len(present), strings.Join(silent, ", ")).
			On(silent...).Needs(result.Reboot).Fix(rebootOrService)
	case f.expected == instance.NotKnown:
		return result.Unknown.Because("ExpectedCountUnknown", "%d GPUs found, but how many this machine should have is not known", len(present)).Fix(setCount)
	case len(present) > f.expected:
		return result.Warning.Because("UnexpectedGPUs", "%d GPUs found where %d are expected", len(present), f.expected).Fix(setCount)
	case !f.nvidia():
		return result.OK.Say("%d GPUs expected; the PCI bus agrees; AMD GPUs are only counted", f.expected)
	case driver.State != result.OK:
		finding := result.NotChecked("gpu.driver")
		finding.Message = "the PCI bus has all of the GPUs; for NVML " + finding.Message
		return finding
	}
	return result.OK.Say("%d GPUs expected; the PCI bus and NVML agree", f.expected)
}

var noGPUs = result.Skipped.Because("NoGPUs", "this machine has no GPUs")
