package gpu

import "okenode/probes/result"

// The numbers at which NVIDIA's DCGM gives up on a GPU's spare memory.
const (
	maxRows  = 512
	maxPages = 63
)

// ECC is the gpu.ecc check. Corrected errors and those from before the last reset are no fault.
func ECC(f *Facts) result.Finding {
	return f.each("no uncorrected memory errors", func(g seen) result.Finding {
		switch {
		case g.SRAMExceeded.Value:
			return result.Failed.Because(ReasonSRAMThresholdExceeded, "has had too many SRAM errors").Needs(result.Service).Fix(result.ServiceRemedy)
		case g.Uncorrected.Value > 0:
			return result.Failed.Because(ReasonUncorrectedECC, "has had uncorrected memory errors since its last reset").Needs(result.ResetGPU).Fix(result.ResetRemedy)
		}
		return unlessSilent(g.Uncorrected.Code, g.SRAMExceeded.Code)
	})
}

// Remap is the gpu.remap check: rows, pages and units that wait to be replaced, or cannot be.
func Remap(f *Facts) result.Finding {
	const whenIdle = "Running work is safe. When the node is next idle: "
	return f.each("no memory waits to be remapped", func(g seen) result.Finding {
		switch rows, pages := g.Rows.Value, g.Pages.Value; {
		case rows.Failed:
			return result.Failed.Because(ReasonRemapFailed, "could not remap a bad memory row").Needs(result.Service).Fix(result.ServiceRemedy)
		case pages.Used >= maxPages:
			return result.Failed.Because(ReasonSparesExhausted, "has retired %d memory pages", pages.Used).Needs(result.Service).Fix(result.ServiceRemedy)
		case pages.Pending:
			return result.Warning.Because(ReasonRemapPending, "has a memory page waiting to be retired").Needs(result.Reboot).Fix(whenIdle + result.RebootRemedy)
		case rows.Pending:
			return result.Warning.Because(ReasonRemapPending, "has a memory row waiting to be remapped").Needs(result.ResetGPU).Fix(whenIdle + result.ResetRemedy)
		case g.RepairPending.Value:
			return result.Warning.Because(ReasonRemapPending, "has a channel or a compute unit waiting for repair").Needs(result.ResetGPU).Fix(whenIdle + result.ResetRemedy)
		case rows.Used >= maxRows:
			return result.Warning.Because(ReasonManyRowsRemapped, "has remapped %d memory rows", rows.Used).Fix("Tell Oracle at the next service.")
		}
		// Under MIG only repairs are reported, which says nothing of the rows.
		return unlessSilent(g.Rows.Code, g.Pages.Code)
	})
}
