// Package step is how okenode changes a machine: plan, apply, and plan again.
package step

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"okenode/probes/host"
	"okenode/probes/result"
)

// Planner is a step's work. Plan only looks, and reads what is done from the machine.
// An error means that it cannot tell.
type Planner interface {
	Plan(ctx context.Context, h *host.Host) (Plan, error)
}

// PlanFunc is a Planner that is one function.
type PlanFunc func(ctx context.Context, h *host.Host) (Plan, error)

// Plan calls the function.
func (f PlanFunc) Plan(ctx context.Context, h *host.Host) (Plan, error) { return f(ctx, h) }

// Mode is how far okenode goes with a step.
type Mode string

// The modes.
const (
	Manage  Mode = "manage"
	Observe Mode = "observe"
	Off     Mode = "off"
)

// Step is a node of the graph.
type Step struct {
	Name string
	// Needs order applying, not looking.
	Needs []string
	Mode  Mode
	// HandsOff, if set, tells of a node that someone else has joined, where only safe changes are made.
	HandsOff func() bool
	// WaitsForWorkloads is set if the planner itself waits for the work that it would disturb.
	WaitsForWorkloads bool
	// Optional makes a warning of a failure: the node is of more use joined, and saying what is wrong.
	Optional bool
	Planner
}

// Plan is what a step would change, and its verdict. Changes are applied, in order, only if the
// verdict passes; otherwise they are shown beside what stands in their way.
type Plan struct {
	result.Finding
	Changes []Change
	Notes   []string
	// Losses are those of the Notes that NoteLoss has added.
	Losses []string
	// Goal is what the plan aims at, where that can change while the daemon runs. Reaching a new one is no repair.
	Goal string
	// CleansUp has the changes applied even if the verdict does not pass. It is for those that end an exposure.
	CleansUp bool
}

// Only returns a plan with a verdict and nothing to do.
func Only(f result.Finding) (Plan, error) { return Plan{Finding: f}, nil }

// Change is one action. After a crash between any two, the next plan holds what is left.
type Change struct {
	result.Change
	// Apply may return a finding as its error. A blocked one is not tried again.
	Apply func(context.Context, *Machine) error
}

// Add appends a change.
func (p *Plan) Add(risk result.Risk, summary string, apply func(context.Context, *Machine) error) {
	p.Changes = append(p.Changes, Change{Change: result.Change{Summary: summary, Risk: risk}, Apply: apply})
}

// Note adds something that a person should know, and that stands in nobody's way.
func (p *Plan) Note(format string, args ...any) {
	p.Notes = append(p.Notes, result.Redact(fmt.Sprintf(format, args...)))
}

// NoteLoss is Note for something that will be lost or turned off. A plan shows it before everything else.
func (p *Plan) NoteLoss(format string, args ...any) {
	p.Note(format, args...)
	p.Losses = append(p.Losses, p.Notes[len(p.Notes)-1])
}

// MarkLossy declares that the change added last takes away something that the machine's owner may rely on.
// A destructive change needs no mark.
func (p *Plan) MarkLossy() { p.Changes[len(p.Changes)-1].Lossy = true }

// Unit adds a change that starts, stops or restarts a unit.
func (p *Plan) Unit(verb Verb, name string) {
	p.Add(result.Disruptive, string(verb)+" "+name, func(ctx context.Context, m *Machine) error { return m.Control(ctx, verb, name) })
}

// Disable adds a change that keeps the units, if there are any, out of the next boot.
func (p *Plan) Disable(units ...string) {
	if len(units) > 0 {
		p.Add(result.Disruptive, "disable "+strings.Join(units, ", "), func(ctx context.Context, m *Machine) error { return m.setEnabled(ctx, units, "disable") })
	}
}

// Reload has systemd read its units again, which can take GPUs away from running containers.
func (p *Plan) Reload() {
	p.Add(result.Disruptive, "reload systemd", func(ctx context.Context, m *Machine) error { return m.Reload(ctx) })
}

func (p *Plan) safe() bool {
	return !slices.ContainsFunc(p.Changes, func(c Change) bool { return c.Risk != result.Safe })
}

// described returns the changes as reports show them.
func (p *Plan) described() []result.Change {
	var out []result.Change
	for _, c := range p.Changes {
		out = append(out, result.Change{Summary: result.Redact(c.Summary), Risk: c.Risk, Lossy: c.Lossy, Path: result.Redact(c.Path), Diff: result.Redact(c.Diff)})
	}
	return out
}
