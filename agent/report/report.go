// Package report is the results of the steps and checks, which everything else renders.
package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"okenode/agent/lifecycle"
	"okenode/agent/request"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

// StatusFile is the stored Report.
var StatusFile = state.Of[Report](state.Status)

// DaemonCheck is there only while the daemon itself is in trouble. No condition is True then.
const DaemonCheck = "daemon.alive"

// NodeCheck is the check that says whether the Node has been seen.
const NodeCheck = "cluster.node"

// Phase is where the machine stands on its way to being a node.
type Phase string

// The phases.
const (
	// Starting lasts until every check and step has run once.
	Starting  Phase = "Starting"
	Preparing Phase = "Preparing"
	Joining   Phase = "Joining"
	// Held is a node on which nothing has failed, but which has a hold or our cordon.
	Held Phase = "Held"
	// Ready is a node that nothing holds, and that is not under our cordon.
	Ready Phase = "Ready"
	// Unhealthy is a node with a failed check or step.
	Unhealthy Phase = "Unhealthy"
	Blocked   Phase = "Blocked"
	// Stopped is a daemon that does not run.
	Stopped Phase = "Stopped"
)

// Report is the output of plan, check and status, and the annotation on the Node.
type Report struct {
	host.Versioned
	Phase       Phase  `json:"phase,omitempty"`
	Node        string `json:"node,omitempty"`
	Hostname    string `json:"hostname,omitempty"`
	DisplayName string `json:"displayName,omitempty"`
	Instance    string `json:"instance,omitempty"`
	Shape       string `json:"shape,omitempty"`
	HostSerial  string `json:"hostSerial,omitempty"`
	BootID      string `json:"bootID,omitempty"`
	// Cordon is who has cordoned the Node: our mark, or CordonOther.
	Cordon string `json:"cordon,omitempty"`
	// CordonNote says why the cordon is on and how it ends. In a plan it says when there would be one.
	CordonNote string `json:"cordonNote,omitempty"`
	// Holds are what keeps a node from being Ready.
	Holds    lifecycle.Holds `json:"holds,omitempty"`
	Timeline []Entry         `json:"timeline,omitempty"`
	RetryAt  time.Time       `json:"retryAt,omitzero"`
	Steps    []result.Result `json:"steps"`
	Checks   []result.Result `json:"checks"`
	GPUs     []result.Device `json:"gpus,omitempty"`
	Ports    []result.Device `json:"ports,omitempty"`
	Diag     Diag            `json:"diag,omitzero"`
	Versions Versions        `json:"versions,omitzero"`
	// NoUpgrade is the reason code with which the daemon would refuse any Kubernetes upgrade, or "".
	NoUpgrade string `json:"noUpgrade,omitempty"`
	// Answers are to the latest requests, the newest first.
	Answers []request.Answer `json:"answers,omitempty"`
	// ConfigModified is the config file's time of modification, as the daemon last saw it.
	ConfigModified time.Time `json:"configModified,omitzero"`
	// PID is the daemon's.
	PID int `json:"pid,omitempty"`
	// PIDStart is when that process started, in clock ticks since boot. It tells the daemon from a later process
	// that has been given the same PID.
	PIDStart uint64 `json:"pidStart,omitempty"`
}

// Entry is the start of a phase.
type Entry struct {
	Phase Phase     `json:"phase"`
	At    time.Time `json:"at"`
}

// New returns a report whose lists are never null in JSON.
func New(steps, checks []result.Result) Report {
	return Report{
		Versioned: host.V1,
		Steps:     append([]result.Result{}, steps...),
		Checks:    append([]result.Result{}, checks...),
	}
}

// All returns the steps and then the checks.
func (r Report) All() []result.Result { return slices.Concat(r.Steps, r.Checks) }

// Find returns the named result, or an empty one.
func (r Report) Find(name string) result.Result {
	for _, results := range [][]result.Result{r.Steps, r.Checks} {
		for _, res := range results {
			if res.Name == name {
				return res
			}
		}
	}
	return result.Result{}
}

// Bad reports whether anything is failed or blocked.
func (r Report) Bad() bool {
	return slices.ContainsFunc(r.All(), func(res result.Result) bool { return res.State.Bad() })
}

// LacksVerdict reports whether a check of the machine has neither passed nor failed.
func (r Report) LacksVerdict() bool {
	return slices.ContainsFunc(r.Checks, func(res result.Result) bool {
		hasVerdict := res.State.Passes() || res.State.Bad()
		return res.About() != "cluster" && !hasVerdict
	})
}

// CordonOther is a cordon that is not ours.
const CordonOther = lifecycle.Other

// TakeDevices takes the devices that a group of checks has found.
func (r *Report) TakeDevices(group string, devices []result.Device) {
	switch group {
	case "gpu":
		r.GPUs = devices
	case "rdma":
		r.Ports = devices
	}
}

// Stop returns what is left of the report once the daemon has stopped: nothing is known.
func (r Report) Stop() Report { return r.StopAs("does not run") }

// StopAs is Stop with what became of the daemon, such as "was killed".
func (r Report) StopAs(fate string) Report {
	stopped := result.Failed.Because(ReasonDaemonStopped, "the daemon %s, so nothing is known", fate)
	r.Phase, r.RetryAt, r.GPUs, r.Ports, r.Holds = Stopped, time.Time{}, nil, nil, nil
	r.Diag.Running = nil
	r.Steps, r.Checks = []result.Result{}, []result.Result{{Name: DaemonCheck, Finding: stopped}}
	return r
}

// Cause returns the result that most needs a person's eye, if any does.
func (r Report) Cause() (result.Result, bool) {
	byUrgency := []result.State{
		result.Blocked, result.Failed, result.Running, result.Waiting, result.Unknown, result.Warning,
	}
	for _, state := range byUrgency {
		isCause := func(res result.Result) bool { return res.State == state && !res.BlockedByOtherCheck() }
		for _, results := range [][]result.Result{r.Steps, r.Checks} { // not All: a controller calls this for each node
			if i := slices.IndexFunc(results, isCause); i >= 0 {
				return results[i], true
			}
		}
	}
	return result.Result{}, false
}

// Line is the report in one line.
func (r Report) Line() string {
	cause, explained := r.Cause()
	if r.Phase == Held && cause.State.Rank() <= result.Warning.Rank() { // a warning holds no node
		if lifecycle.IsOurs(r.Cordon) {
			return fmt.Sprintf("%s: the cordon is %s", r.Phase, r.CordonNote)
		}
		return fmt.Sprintf("%s by %s", r.Phase, r.Holds)
	}
	if explained {
		return fmt.Sprintf("%s: %s", r.Phase, Describe(cause))
	}
	if r.Phase == Ready {
		return fmt.Sprintf("%s as node %s", r.Phase, r.Node)
	}
	return string(r.Phase)
}

// Describe is one result in one line.
func Describe(res result.Result) string {
	text := res.Name + " " + string(res.State)
	if res.Reason != "" {
		text += " (" + res.Reason + ")"
	}
	return strings.TrimSuffix(text+": "+res.Message, ": ")
}
