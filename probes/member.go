package probes

import "okenode/probes/result"

// member is a check of a group, with its mode from health.checks.
type member struct {
	result.Source
	onlyWarns bool
	mode      string
}

func (m member) enabled() bool { return m.mode != modeOff }

// enforced reports whether the config lets the check fail.
func (m member) enforced() bool { return m.mode != modeOff && m.mode != modeWarn }

// adjust applies the check's declaration and its mode to a finding.
func (m member) adjust(finding result.Finding) result.Finding {
	if !m.enabled() {
		return result.Skipped.Because(result.ReasonCheckOff, "health.checks turns it off")
	}
	if m.mode == modeWarn {
		finding = capAtWarning(finding)
	}
	hidesNoFault := m.onlyWarns && finding.Is(result.ReasonCannotProbe)
	if hidesNoFault && !finding.State.Passes() {
		finding.HoldsNothing = true
	}
	return finding
}

func capAtWarning(finding result.Finding) result.Finding {
	hasOwnVerdict := finding.State != result.Pending && !finding.BlockedByOtherCheck()
	switch {
	case finding.Is(ReasonFirstRun):
		finding.State = result.Skipped // it could do no more than warn, so nothing waits for it
	case hasOwnVerdict && !finding.State.Passes():
		finding.State, finding.HoldsNothing = result.Warning, false
	}
	return finding
}
