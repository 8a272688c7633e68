package result

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// actionsByEffort starts with the least.
var actionsByEffort = []Action{"", ResetGPU, Reboot, Service}

// Weight orders findings by their state, and then by how much the repair takes.
func (f Finding) Weight() int {
	perState := len(actionsByEffort)
	if f.BlockedByOtherCheck() { // any real finding says more than a pointer to another
		return Warning.Rank()*perState - 1
	}
	return f.State.Rank()*perState + slices.Index(actionsByEffort, f.Action)
}

// maxCauses is how many different messages a merged finding spells out.
const maxCauses = 3

// Merge makes a check's finding from those of its devices: the worst state wins.
// If none is worse than ok it returns allOK; if every device is skipped, so is the check.
func Merge(allOK Finding, findings ...Finding) Finding {
	if len(findings) == 0 {
		return allOK
	}
	worstFirst := func(a, b Finding) int { return b.Weight() - a.Weight() }
	findings = slices.SortedStableFunc(slices.Values(findings), worstFirst)
	merged := findings[0]
	merged.Devices = nil
	switch merged.State {
	case Skipped:
		return merged
	case OK:
		merged = allOK
	}
	var causes []string
	for _, f := range findings {
		if f.State == OK {
			continue
		}
		isCause := f.State == merged.State && f.BlockedByOtherCheck() == merged.BlockedByOtherCheck()
		if isCause && !slices.Contains(causes, f.Message) {
			causes = append(causes, f.Message)
		}
		for _, device := range f.Devices {
			merged.addDevice(device, f.State)
		}
	}
	if more := len(causes) - maxCauses; more > 0 {
		causes = append(causes[:maxCauses], fmt.Sprintf("and %d more", more))
	}
	merged.Message = cmp.Or(strings.Join(causes, "; "), merged.Message)
	return merged
}

// addDevice records a device's state, unless it has one already.
func (f *Finding) addDevice(device string, state State) {
	_, inOthers := f.Others[device]
	if inOthers || slices.Contains(f.Devices, device) {
		return
	}
	if state == f.State {
		f.Devices = append(f.Devices, device)
		return
	}
	if f.Others == nil {
		f.Others = map[string]State{}
	}
	f.Others[device] = state
}
