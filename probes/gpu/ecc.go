package gpu

import (
	"okenode/probes/check"
	"okenode/probes/result"
)

// ECCCheck is gpu.ecc.
var ECCCheck = check.Check[*Facts]{
	Name:    "gpu.ecc",
	Summary: "No GPU has had an uncorrectable memory error since its last reset.",
	Reasons: withPerGPUReasons(ReasonUncorrectedECC, ReasonSRAMThresholdExceeded),
	Judge:   ECC,
}

// The reasons of gpu.ecc.
var (
	ReasonUncorrectedECC = result.Reason{
		Code: "UncorrectedECC",
		Meaning: "The GPU has had a memory error that ECC could not correct, since its last reset. " +
			"Corrected errors and older ones do not count.",
		Remedy: result.ResetRemedy,
		Action: result.ResetGPU,
	}
	ReasonSRAMThresholdExceeded = result.Reason{
		Code: "SRAMThresholdExceeded",
		Meaning: "The GPU's on-chip memory has had more uncorrectable errors than NVIDIA allows. " +
			"A reset does not help.",
		Remedy: result.ServiceRemedy,
		Action: result.Service,
	}
)

// ECC judges gpu.ecc. Corrected errors and those from before the last reset are no fault.
func ECC(f *Facts) result.Finding {
	return f.judgeEach("no uncorrected memory errors", func(g observed) result.Finding {
		switch {
		case g.SRAMExceeded.Value:
			return result.Failed.Because(ReasonSRAMThresholdExceeded, "has had too many SRAM errors")
		case g.UncorrectableErrors.Value > 0:
			return result.Failed.Because(ReasonUncorrectedECC, "has had uncorrected memory errors since its last reset")
		}
		return okIfAnswered(g.UncorrectableErrors.Code, g.SRAMExceeded.Code)
	})
}
