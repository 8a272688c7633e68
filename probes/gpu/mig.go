package gpu

import (
	"time"

	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/probes/result"
)

// migGrace is what the layout's owner gets to finish a change.
const migGrace = 5 * time.Minute

// halfCut returns the finding of a GPU that is in the middle of a MIG change, or none.
func halfCut(g sample.GPU) result.Finding {
	switch {
	case g.MIG.Known() && g.MIG.Value != g.MIGAfterReset:
		return result.Warning.Because(ReasonMIGModePending, "has a change of MIG mode that waits for a reset").Needs(result.ResetGPU).Fix(result.ResetRemedy)
	case g.MIG.Value && g.MIGDevices.Known() && len(g.MIGDevices.Value) == 0:
		return result.Warning.Because(ReasonMIGWithoutInstances, "has MIG on and no instance, so no pod can use it").
			Fix("Label the Node nvidia.com/mig.config=all-disabled, or with a layout that `okenode mig profiles` lists.")
	}
	return result.Finding{}
}

// MIG is the gpu.mig check. A layout is a setting, so it can do no more than warn.
func MIG(f *Facts) result.Finding {
	return f.each(layout.Summary(layout.Current(f.nvml)), func(g seen) result.Finding {
		if finding := halfCut(g.GPU); g.halfCut && finding.State != "" {
			return finding
		}
		return unlessSilent(g.MIG.Code)
	})
}
