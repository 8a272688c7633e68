package result

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Device is a GPU or a fabric port that the machine has, or should have.
type Device struct {
	// ID is how findings name it: a GPU's PCI address, a port's name.
	ID     string `json:"id"`
	Model  string `json:"model,omitempty"`
	UUID   string `json:"uuid,omitempty"`
	Serial string `json:"serial,omitempty"`
	// Address and Interface are a port's.
	Address   string `json:"address,omitempty"`
	Interface string `json:"interface,omitempty"`
}

// Reading is a measurement for the metrics. It is no part of the report, which changes only with a verdict.
type Reading struct {
	// Name is the metric's, without the prefix. One that ends in _total is a counter.
	Name, Device string
	// Reason is set for an event of the kernel log.
	Reason string
	Value  float64
}

// Notice is something that happened, such as an error in a user's program. It becomes an event,
// which is a normal one if State is ok.
type Notice struct {
	State           State
	Reason, Message string
}

// NotChecked is the finding of a check that another's failure leaves blind, so that one cause is told once.
func NotChecked(cause string) Finding {
	return Unknown.Because(ReasonNotChecked, "see %s", cause).Fix("") // the other check has the remedy
}

// BlockedByOtherCheck reports whether the finding only points at another check's.
func (f Finding) BlockedByOtherCheck() bool { return f.Is(ReasonNotChecked) }

// ShapeUnknown reports whether nothing is wrong with what was found, but the shape is too new to say what should be there.
func (f Finding) ShapeUnknown() bool { return f.HoldsNothing && !f.BlockedByOtherCheck() }

// Holds reports whether the device may be unfit: the check has failed, or has no verdict.
// What cannot be told is no pass, unless its reason says why it holds nothing.
func (f Finding) Holds() bool { return !f.State.Passes() && !f.HoldsNothing }

// onlyWarn are the checks whose worst verdict is a warning, so that not having it hides no fault.
var onlyWarn = []string{"gpu.module", "rdma.acs", "rdma.errors", "rdma.mtu"}

// Holds is the finding's, for a check whose name is known.
func (r Result) Holds() bool {
	if r.Is(ReasonCannotProbe) && slices.Contains(onlyWarn, r.Name) {
		return false
	}
	return r.Finding.Holds()
}

// Weight orders findings by their state, and then by how much the repair takes.
func (f Finding) Weight() int {
	if f.BlockedByOtherCheck() { // any real finding says more than a pointer to another
		return Warning.Rank()*4 - 1
	}
	return f.State.Rank()*4 + slices.Index([]Action{"", ResetGPU, Reboot, Service}, f.Action)
}

// maxCauses is how many different messages a merged finding spells out.
const maxCauses = 3

// Merge makes a check's finding from those of its devices, of which the worst speak for it.
// With nothing worse than ok it is fine; if every device is skipped, so is the check.
func Merge(fine Finding, findings ...Finding) Finding {
	if len(findings) == 0 {
		return fine
	}
	findings = slices.SortedStableFunc(slices.Values(findings), func(a, b Finding) int { return b.Weight() - a.Weight() })
	merged := findings[0]
	merged.Devices = nil
	switch merged.State {
	case Skipped:
		return merged
	case OK:
		merged = fine
	}
	var causes []string
	for _, f := range findings {
		shares := f.State == merged.State && f.State != OK
		if shares && !slices.Contains(causes, f.Message) && f.BlockedByOtherCheck() == merged.BlockedByOtherCheck() {
			causes = append(causes, f.Message)
		}
		for _, d := range f.Devices {
			switch _, seen := merged.Others[d]; {
			case seen || f.State == OK || slices.Contains(merged.Devices, d):
			case shares:
				merged.Devices = append(merged.Devices, d)
			case merged.Others == nil:
				merged.Others = map[string]State{d: f.State}
			default:
				merged.Others[d] = f.State
			}
		}
	}
	if more := len(causes) - maxCauses; more > 0 {
		causes = append(causes[:maxCauses], fmt.Sprintf("and %d more", more))
	}
	merged.Message = cmp.Or(strings.Join(causes, "; "), merged.Message)
	return merged
}

// StateOf returns what the finding says of one device.
func (f Finding) StateOf(device string) State {
	if state, ok := f.Others[device]; ok {
		return state
	}
	if len(f.Devices) == 0 || slices.Contains(f.Devices, device) {
		return f.State
	}
	return OK
}

// About returns the check's subject: gpu, rdma, disk, runtime, host or cluster.
func (r Result) About() string {
	subject, _, _ := strings.Cut(r.Name, ".")
	return cmp.Or(r.Subject, subject)
}
