package holds

import (
	"okenode/agent/lifecycle"
	"okenode/bootstrap/upgrade"
)

// upgradeUnderWay keeps a cordon of ours on during `okenode upgrade`: it may be all that keeps the node drained.
func upgradeUnderWay(facts Facts) lifecycle.Holds {
	if !lifecycle.IsOurs(facts.CordonedBy) || !facts.Host.Exists(upgrade.RequestFile.Path) {
		return nil
	}
	return lifecycle.Holds{{Owner: "upgrade", Kind: lifecycle.Upgrade, Cause: "under way"}}
}
