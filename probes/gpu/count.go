package gpu

import (
	"fmt"
	"strings"

	"okenode/probes/gpu/sample"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// Count is the gpu.count check: the shape, the PCI bus and NVML must agree.
func Count(f *Facts) result.Finding {
	if f.blind != nil {
		return result.NotChecked("gpu.driver")
	}
	const setCount = "Set instance.shape (or --shape), or gpu.expected."
	driver := Driver(f)
	switch present, absences := f.bus, f.absences(driver.State == result.OK); {
	case len(absences) > 0:
		finding := result.Merge(result.Finding{}, absences...)
		if len(finding.Devices) == 0 { // the missing one has no name, and those that are here are not to blame
			finding.Others = map[string]result.State{}
			for _, d := range present {
				finding.Others[d.Address] = result.OK
			}
		}
		return finding
	case len(present) == 0 && f.expected == 0:
		return noGPUs
	case f.expected == instance.NotKnown:
		return result.Unknown.Because(ReasonExpectedCountUnknown, "%d GPUs found, but how many this machine should have is not known", len(present)).Fix(setCount)
	case len(present) > f.expected:
		return result.Warning.Because(ReasonUnexpectedGPUs, "%d GPUs found where %d are expected", len(present), f.expected).Fix(setCount)
	case !f.nvidia():
		return result.OK.Say("%d GPUs expected; the PCI bus agrees; AMD GPUs are only counted", f.expected)
	case driver.State != result.OK:
		finding := result.NotChecked("gpu.driver")
		finding.Message = "the PCI bus has all of the GPUs; for NVML " + finding.Message
		return finding
	}
	return result.OK.Say("%d GPUs expected; the PCI bus and NVML agree", f.expected)
}

// absences returns a finding for each way in which GPUs are gone, since one may hide another.
func (f *Facts) absences(askedNVML bool) (findings []result.Finding) {
	var listed, lost, answering []string
	for _, d := range f.bus {
		if listed = append(listed, d.Address); d.Lost {
			lost = append(lost, d.Address)
		}
	}
	for _, g := range f.gpus {
		answering = append(answering, g.Address)
	}
	gone := result.Finding{State: result.Failed, Reason: "GPULost", Action: result.Reboot, Remedy: "Drain and reboot the node. If the GPU stays away, ask Oracle to service the host."}
	add := func(finding result.Finding, message string, devices []string) {
		finding.Message = message + strings.Join(devices, ", ")
		findings = append(findings, finding.On(devices...))
	}
	if len(lost) > 0 {
		add(gone, fmt.Sprintf("%d of %d GPUs no longer answer on the PCI bus: ", len(lost), len(listed)), lost)
	}
	if len(listed) < f.expected {
		finding, missing := gone, without(f.addresses, listed)
		message := fmt.Sprintf("the PCI bus has %d of the %d GPUs expected", len(listed), f.expected)
		if finding.Reason = "GPUMissing"; len(missing) > 0 {
			message += "; missing: "
		}
		add(finding, message, missing)
	}
	if silent := without(without(listed, lost), answering); askedNVML && len(silent) > 0 {
		message := fmt.Sprintf("NVML reaches %d of the %d GPUs on the PCI bus; not ", len(listed)-len(lost)-len(silent), len(listed))
		// NVML may say why it refuses a handle, though not for which address.
		for _, g := range f.nvml.GPUs {
			if grave := graveCodes[g.Code]; g.Address == "" && g.Code != sample.GPUIsLost && grave.State.Bad() {
				gone, message = grave, "a GPU "+grave.Message+"; "+message
				break
			}
		}
		add(gone, message, silent)
	}
	return findings
}

var noGPUs = result.Skipped.Because(ReasonNoGPUs, "this machine has no GPUs")
