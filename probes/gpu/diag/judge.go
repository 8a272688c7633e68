package diag

import (
	"fmt"
	"slices"
	"strings"

	"okenode/probes/gpu"
	"okenode/probes/gpu/diag/measure"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/settings"
)

// Record is all the evidence of one run.
type Record struct {
	// Shape chooses the published floors.
	Shape      string
	Thresholds gpu.Thresholds
	// GPUs are the addresses of those to be tested, and InMIG of those that cannot be.
	GPUs, InMIG []string
	// Places says where each GPU sits on the PCI bus, by its address.
	Places   map[string]Place
	Attempts []Attempt
}

// Place tells which pairs of GPUs have the same way between them over PCIe.
type Place struct {
	// NUMA is -1 if it is not known.
	NUMA int
	// RootPort is the same for the GPUs behind one switch.
	RootPort string
}

// Attempt is one process of okenode-diag, and what changed on the machine while it ran.
type Attempt struct {
	measure.Pass
	// Died says how the process ended, if that was before its last message.
	Died string
	// TimedOut is set if we ended it at its deadline, and Crashed if it ended itself.
	TimedOut, Crashed bool
	// Stuck is set if even SIGKILL did not end it. It then still holds the GPUs, and no attempt can follow.
	Stuck bool
	// Counts has the rise of each GPU's error counts, by its address.
	Counts map[string]Counts
	Xids   []Xid
	// NotCounted says why the counts could not be read afterwards.
	NotCounted string
}

// Result is the verdict on a run.
type Result struct {
	// Finding sums up Findings. It is ok, a warning, failed, unknown (no verdict) or skipped (nothing to test).
	result.Finding
	// Findings has each thing that is not ok, the worst first. Their Devices are PCI addresses.
	Findings []result.Finding `json:"findings,omitempty"`
	Figures  Figures          `json:"figures,omitzero"`
	// Tested has the addresses of the GPUs that went through every test that they can run.
	// Only for those does a pass say anything.
	Tested []string `json:"tested,omitempty"`
	// Attempts counts the processes that were judged. A second confirms what the first has found.
	Attempts int     `json:"attempts,omitempty"`
	Seconds  float64 `json:"seconds,omitempty"`

	// unconfirmed is set if the last attempt shows something for the first time.
	unconfirmed bool
}

// failingOn turns the chosen warnings into failures.
func (r Result) failingOn(chosen func(reason string) bool) Result {
	r.Finding = r.FailingOn(chosen)
	for i, finding := range r.Findings {
		r.Findings[i] = finding.FailingOn(chosen)
	}
	slices.SortStableFunc(r.Findings, func(a, b result.Finding) int { return b.Weight() - a.Weight() })
	return r
}

// NotReady reports whether the test could not start for a cause that usually passes by itself.
func (r Result) NotReady() bool { return r.Is(ReasonNoDriver, ReasonFabricNotReady) }

// judgement collects the findings about a Record.
type judgement struct {
	Record
	limits      gpu.Thresholds
	last        Attempt
	findings    []result.Finding
	unconfirmed bool
}

// Judge is the verdict on a record that has at least one attempt.
//
// It fails a GPU only on evidence that needs no table of ours: a wrong answer, twice, that its other SMs or the
// other GPUs do not share; a new ECC error or Xid; or under 70 % of the others' speed, twice.
// What all share points at the test, and is a warning.
func Judge(record Record) Result {
	j := judgement{Record: record, last: record.Attempts[len(record.Attempts)-1]}
	j.limits = settings.WithBuiltins(record.Thresholds)
	j.judgeAnswers()
	j.judgeCounts()
	j.judgeErrors()
	j.judgeSpeeds()
	j.judgeCoverage()
	slices.SortStableFunc(j.findings, func(a, b result.Finding) int { return b.Weight() - a.Weight() })

	passed := result.OK.Say("%s passed", host.Count(len(record.GPUs), "GPU"))
	if len(record.InMIG) > 0 {
		passed.Message += fmt.Sprintf("; %d in MIG mode not tested", len(record.InMIG))
	}
	summary := result.Merge(passed, append([]result.Finding{passed}, j.findings...)...)
	return Result{
		Finding:     summary,
		Findings:    j.findings,
		Figures:     figuresOf(record.Attempts),
		Tested:      j.tested(),
		Attempts:    len(record.Attempts),
		unconfirmed: j.unconfirmed,
	}
}

func (j *judgement) add(finding result.Finding, devices ...string) {
	// What every GPU shares is said once.
	sameText := func(f result.Finding) bool { return f.Message == finding.Message }
	if i := slices.IndexFunc(j.findings, sameText); i >= 0 {
		all := slices.Concat(j.findings[i].Devices, devices)
		j.findings[i].Devices = slices.Compact(slices.Sorted(slices.Values(all)))
		return
	}
	j.findings = append(j.findings, finding.On(devices...))
}

// addSeenOnce warns of something that has happened once. If that was in the last attempt, it asks for another.
func (j *judgement) addSeenOnce(inLastAttempt bool, what string, devices ...string) {
	j.unconfirmed = j.unconfirmed || inLastAttempt
	j.add(result.Warning.Because(ReasonNotRepeated, "once only, %s", what), devices...)
}

// ours is the finding of something that points at the test itself.
func ours(what string) result.Finding {
	return result.Warning.Because(ReasonTestAtFault, "%s; this points at the test, not at the hardware", what)
}

// judgeCoverage makes sure that what was not tested does not pass.
func (j *judgement) judgeCoverage() {
	for _, address := range j.InMIG {
		j.add(inMIG(address), address)
	}
	if j.last.Error != nil || j.last.Died != "" {
		return // judgeErrors has said why
	}
	for _, address := range j.GPUs {
		g, listed := j.last.gpu(address)
		switch {
		case !listed:
			j.add(result.Unknown.Because(ReasonNoVerdict, "CUDA does not list GPU %s", address), address)
		case g.UnusedSMs > 0:
			j.add(ours(fmt.Sprintf("only %d of a GPU's %d SMs were reached", g.SMs-g.UnusedSMs, g.SMs)), address)
		}
	}
}

func (j *judgement) tested() []string {
	return slices.DeleteFunc(slices.Clone(j.GPUs), func(address string) bool {
		inDoubt := slices.ContainsFunc(j.findings, func(f result.Finding) bool {
			inconclusive := f.State == result.Unknown || f.Is(ReasonTestAtFault)
			return inconclusive && f.StateOf(address) != result.OK
		})
		g, _ := j.last.gpu(address)
		return inDoubt || !g.Ran(measure.FromGPU)
	})
}

func inMIG(address string) result.Finding {
	return result.Skipped.Because(ReasonMIG, "GPU %s is in MIG mode, and was not tested", address).On(address)
}

// gpu returns the zero GPU for one that the attempt did not list.
func (a Attempt) gpu(address string) (g measure.GPU, listed bool) {
	i := slices.IndexFunc(a.GPUs, func(g measure.GPU) bool { return g.Address == address })
	if i < 0 {
		return measure.GPU{}, false
	}
	return a.GPUs[i], true
}

// listSMs names a few SMs.
func listSMs(sms []int) string {
	const most = 8
	var names []string
	for _, sm := range sms[:min(len(sms), most)] {
		names = append(names, fmt.Sprint(sm))
	}
	switch {
	case len(sms) == 0:
		return "every SM"
	case len(sms) == 1:
		return "SM " + names[0]
	case len(sms) > most:
		return fmt.Sprintf("SMs %s and %d more", strings.Join(names, ", "), len(sms)-most)
	}
	return "SMs " + strings.Join(names, ", ")
}
