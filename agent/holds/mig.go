package holds

import (
	"okenode/agent/lifecycle"
	"okenode/bootstrap/mig"
)

// MIGSettings is what the MIG hold needs of the config.
type MIGSettings struct {
	// OperatorOwns is set if gpu.mig.owner leaves MIG to the GPU Operator, which does its own cordoning.
	OperatorOwns bool
}

// migChange holds the node from when a new MIG layout is requested until the mig step has applied it.
func migChange(facts Facts) lifecycle.Holds {
	if facts.MIG == nil {
		return nil
	}
	cordonedForMIG := facts.Report.Cordon == lifecycle.MIG
	if !mig.NeedsEmptyNode(facts.MIG.OperatorOwns, facts.NodeLabels, facts.Report.Find("mig"), cordonedForMIG) {
		return nil
	}
	return lifecycle.Holds{{Owner: "mig", Kind: lifecycle.MIGChange, Cause: "a MIG change", AboutGPUs: true}}
}
