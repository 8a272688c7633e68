package gpu

import (
	"fmt"
	"strings"

	"okenode/probes/check"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// CountCheck is gpu.count.
var CountCheck = check.Check[*Facts]{
	Name:    "gpu.count",
	Summary: "The machine's shape, the PCI bus and the driver agree on which GPUs there are.",
	Reasons: []result.Reason{
		ReasonGPUMissing, ReasonGPULost, ReasonUnexpectedGPUs, ReasonExpectedCountUnknown, ReasonNoGPUs,
		ReasonResetRequired, ReasonHardwareFault,
	},
	Judge: Count,
}

const (
	absentGPURemedy = "Drain and reboot the node. If the GPU does not come back, ask Oracle to service the host."
	setCountRemedy  = "Set instance.shape (or --shape), or gpu.expected."
)

// The reasons of gpu.count.
var (
	ReasonGPUMissing = result.Reason{
		Code:    "GPUMissing",
		Meaning: "The PCI bus has fewer GPUs than the machine's shape, or gpu.expected, says that it should.",
		Remedy:  absentGPURemedy,
		Action:  result.Reboot,
	}
	ReasonGPULost = result.Reason{
		Code:    "GPULost",
		Meaning: "A GPU is still listed on the PCI bus, but it no longer answers there, or the driver cannot reach it.",
		Remedy:  absentGPURemedy,
		Action:  result.Reboot,
	}
	ReasonUnexpectedGPUs = result.Reason{
		Code:    "UnexpectedGPUs",
		Meaning: "The PCI bus has more GPUs than expected, so the shape or gpu.expected is probably wrong.",
		Remedy:  setCountRemedy,
	}
	ReasonExpectedCountUnknown = result.Reason{
		Code: "ExpectedCountUnknown",
		Meaning: "okenode does not know how many GPUs this machine should have, " +
			"so it could overlook a missing one.",
		Remedy:       setCountRemedy,
		HoldsNothing: "a shape that is newer than okenode would never take a pod",
		ShapeUnknown: true,
	}
)

// Count judges gpu.count: the shape, the PCI bus and NVML must agree.
func Count(f *Facts) result.Finding {
	if f.notProbed != nil {
		return result.NotChecked("gpu.driver")
	}
	driverAnswers := Driver(f).State == result.OK
	if absences := f.absences(driverAnswers); len(absences) > 0 {
		return f.mergeAbsences(absences)
	}
	found := len(f.bus)
	switch {
	case found == 0 && f.expected == 0:
		return noGPUs
	case f.expected == instance.NotKnown:
		return result.Unknown.Because(ReasonExpectedCountUnknown,
			"%s found, but how many this machine should have is not known", host.Count(found, "GPU"))
	case found > f.expected:
		return result.Warning.Because(ReasonUnexpectedGPUs, "%s found where this machine should have %d",
			host.Count(found, "GPU"), f.expected)
	case !f.nvidia():
		return result.OK.Say("%s expected; the PCI bus agrees", host.Count(f.expected, "GPU"))
	case !driverAnswers:
		finding := result.NotChecked("gpu.driver")
		finding.Message = "the PCI bus has all of the GPUs; for NVML " + finding.Message
		return finding
	}
	return result.OK.Say("%s expected; the PCI bus and NVML agree", host.Count(f.expected, "GPU"))
}

func (f *Facts) mergeAbsences(absences []result.Finding) result.Finding {
	finding := result.Merge(result.Finding{}, absences...)
	if len(finding.Devices) == 0 { // the missing GPU has no known address, and the others are not at fault
		finding.Others = map[string]result.State{}
		for _, d := range f.bus {
			finding.Others[d.Address] = result.OK
		}
	}
	return finding
}

// absences returns a finding for each way in which GPUs are gone, since one may hide another.
func (f *Facts) absences(driverAnswers bool) []result.Finding {
	var listed, lost, answering []string
	for _, d := range f.bus {
		listed = append(listed, d.Address)
		if d.Lost {
			lost = append(lost, d.Address)
		}
	}
	for _, g := range f.gpus {
		answering = append(answering, g.Address)
	}

	var findings []result.Finding
	if len(lost) > 0 {
		finding := result.Failed.Because(ReasonGPULost, "%d of %d GPUs no longer answer on the PCI bus: %s",
			len(lost), len(listed), strings.Join(lost, ", "))
		findings = append(findings, finding.On(lost...))
	}
	if len(listed) < f.expected {
		missing := without(f.addresses, listed)
		finding := result.Failed.Because(ReasonGPUMissing,
			"the PCI bus has %d of the %d GPUs expected", len(listed), f.expected)
		if len(missing) > 0 {
			finding.Message += "; missing: " + strings.Join(missing, ", ")
		}
		findings = append(findings, finding.On(missing...))
	}
	unreachable := without(without(listed, lost), answering)
	if driverAnswers && len(unreachable) > 0 {
		message := fmt.Sprintf("NVML reaches %d of the %d GPUs on the PCI bus; not %s",
			len(listed)-len(lost)-len(unreachable), len(listed), strings.Join(unreachable, ", "))
		findings = append(findings, f.explainUnreachable(message).On(unreachable...))
	}
	return findings
}

// explainUnreachable adds the cause, if the driver has one. It may say why it refuses a GPU, but not which.
func (f *Facts) explainUnreachable(message string) result.Finding {
	for _, g := range f.sample.GPUs {
		fault := deviceFaults[g.Code]
		givesCause := g.Code != sample.Lost && fault.State.Bad()
		if g.Address == "" && givesCause {
			fault.Message = "a GPU " + fault.Message + "; " + message
			return fault
		}
	}
	return result.Failed.Because(ReasonGPULost, "%s", message)
}
