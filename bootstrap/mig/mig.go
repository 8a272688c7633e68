// Package mig cuts the GPUs into the layout that the config or the Node's label names.
package mig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"okenode/bootstrap/cdi"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/gpu"
	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

var reachedFile = state.Of[reached](state.MIGReached)

// Gate is the unit that has this step done at boot, before kubelet starts.
const Gate = "okenode-gate.service"

// Step is the mig step.
type Step struct {
	Settings layout.Settings
	NVML     *gpu.NVML
	CDI      cdi.Step
	Kubelet  cluster.Kubelet
	// Cluster is nil in the gate, which runs before kubelet.
	Cluster Cluster
	// NVIDIA is set if the machine has its GPUs.
	NVIDIA bool

	// failure keeps a change that has failed from being tried again, until another is asked for or the daemon restarts.
	failure struct {
		config, goal string
		result.Finding
	}
	// fallBack is set once the gate has given up on what is asked for.
	fallBack bool
	// lateSince is when a device plugin was restarted that has not offered the new devices in time.
	lateSince time.Time
}

type reached struct {
	host.Versioned
	Config string `json:"config"`
}

// Cut returns the last layout that okenode has reached, or "" if that has left the GPUs whole.
func Cut(h *host.Host) string {
	if last := reachedFile.LoadOrZero(h); last.Config != layout.Disabled {
		return last.Config
	}
	return ""
}

// outlook is one look at what is asked for and what is there.
type outlook struct {
	Standing
	progress progress
	reached  reached
	now      sample.Sample
	// want has a layout for each GPU with MIG, once the name has been resolved.
	want []*sample.Layout
}

// Plan is either a change of layout, or all that must follow one however it ended.
func (s *Step) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	if !s.NVIDIA {
		return step.Only(result.Skipped.Because(ReasonNoMIG, "this machine has no NVIDIA GPU"))
	}
	if gate, _ := h.Unit(ctx, Gate); s.Cluster != nil && gate.Live() && gate.State != "active" {
		return step.Only(result.Waiting.Because(step.ReasonGateRunning, "%s is still preparing the GPUs for this boot", Gate))
	}
	o := &outlook{Standing: s.Standing(ctx, h)}
	if o.reached = reachedFile.LoadOrZero(h); s.fallBack { // without it there is nothing to fall back on
		o.Config = o.reached.Config
	}
	if o.Config != s.failure.config {
		s.failure.goal = ""
	}
	var err error
	if o.progress, err = progressFile.Load(h); err != nil {
		o.progress.Versioned = host.V1 // The change is still to be ended, though a failure cannot go back as far.
	}
	verdict, state := s.judge(ctx, h, o)
	if state == failed && s.Cluster == nil && !s.fallBack && o.reached.Config != "" && o.reached.Config != o.Config {
		s.fallBack = true // a boot has taken the earlier layout, which a failure should leave in place
		return s.Plan(ctx, h)
	}
	plan := step.Plan{Finding: verdict, Goal: o.goal()}
	if verdict.State == result.Pending {
		return s.planChange(ctx, h, o, plan)
	}
	if state == success {
		s.advise(&plan, o)
		s.noteLatePlugin(ctx, h, &plan, o)
	}
	if state == success && o.reached.Config != o.Config {
		plan.Add(result.Safe, "note in "+reachedFile.Path+" that the GPUs have "+o.Config, step.Storing(reachedFile, reached{host.V1, o.Config}))
	}
	s.settle(h, &plan, o, state)
	return plan, nil
}

// judge returns Pending if the GPUs are to be cut, and the value for the state label if it is to have one.
func (s *Step) judge(ctx context.Context, h *host.Host, o *outlook) (result.Finding, string) {
	if o.Aside != "" {
		return result.Skipped.Because(step.ReasonNotOurs, "%s", o.Aside), ""
	}
	if joined, _ := s.Kubelet.Joined(); o.Config == "" && o.progress.Version == 0 && (joined || h.FilesOnly()) {
		return result.OK.Say("no layout is asked for"), ""
	}
	undecided := pending
	if o.Config == "" || o.Config == o.reached.Config {
		undecided = ""
	}
	var err error
	if o.now, err = s.NVML.Look(ctx); err == nil && !gpu.NoDriver(o.now) {
		err = gpu.Whole(h, o.now)
	}
	unanswered := func(g sample.GPU) bool { return !g.Instances.Known() || !g.MIG.Known() && !g.MIG.Code.Inapplicable() }
	if i := slices.IndexFunc(o.now.GPUs, unanswered); err == nil && i >= 0 {
		err = fmt.Errorf("GPU %s does not tell its MIG layout; only root may ask", o.now.GPUs[i].Address)
	}
	switch {
	case o.Config == "" && (err != nil || !slices.ContainsFunc(o.now.GPUs, func(g sample.GPU) bool { return g.MIG.Value })):
		return result.OK.Say("no layout is asked for"), ""
	case o.Config == "":
		return result.OK.Say("no layout is asked for, so this one stays: %s", layout.Summary(layout.Current(o.now))), ""
	case errors.Is(err, host.ErrUnavailable):
		return result.Unknown.Because(result.ReasonCannotPlan, "%s asks for %s; %v", o.Source, o.Config, err), ""
	case s.failure.goal != "" && (err != nil || gpu.NoDriver(o.now)): // the change may be what lost them
		return s.failure.Finding, failed
	case err != nil && result.In(err).Is(gpu.ReasonPaused):
		return result.Skipped.Because(gpu.ReasonPaused, "%v", err), undecided
	case err != nil:
		return result.Warning.Because(cdi.ReasonGPUsUnwell, "%s cannot be confirmed or applied: %v", o.Config, err).Fix("Mend the GPUs first; okenode then goes on by itself."), undecided
	case gpu.NoDriver(o.now):
		return result.Skipped.Because(gpu.ReasonDriverNotLoaded, "%s follows when there is a driver", o.Config), pending
	}
	file, err := s.Settings.File(h)
	if err == nil {
		o.want, err = file.Resolve(o.Config, layout.OfSample(o.now))
	}
	if err != nil {
		return result.Warning.Because(ReasonMIGConfigRefused, "%s is refused, and the GPUs stay as they are: %v", o.Source, err).Fix("Correct %s.", o.Source), failed
	}
	if s.failure.goal != o.goal() {
		s.failure.goal = ""
	}
	switch {
	case len(orders(o.now, o.want)) == 0:
		return result.OK.Say("%s: %s", o.Config, layout.Summary(o.want)), success
	case s.failure.goal != "":
		return s.failure.Finding, failed
	}
	return result.Finding{State: result.Pending}, pending
}

func (o *outlook) goal() string { return o.Config + " (" + layout.Summary(o.want) + ")" }

// orders returns one for each GPU that is not as wanted.
func orders(now sample.Sample, want []*sample.Layout) (orders []sample.Order) {
	for i, g := range now.GPUs {
		if i < len(want) && want[i] != nil && (layout.Describe(g.Layout()) != layout.Describe(*want[i]) || g.MIGAfterReset != want[i].Enabled) {
			orders = append(orders, sample.Order{Address: g.Address, Layout: *want[i]})
		}
	}
	return orders
}

// advise tells of what makes a right layout useless.
func (s *Step) advise(plan *step.Plan, o *outlook) {
	if s.Settings.Config != "" && !strings.EqualFold(s.Settings.Config, o.Config) {
		plan.Note("gpu.mig.config is %s, and the Node's label wins", s.Settings.Config)
	}
	var kinds []string
	for _, g := range o.now.GPUs {
		if !g.MIG.Value {
			kinds = append(kinds, "whole")
		}
		for name := range layout.Devices(g.Layout()) {
			kinds = append(kinds, name)
		}
	}
	if slices.Sort(kinds); s.Settings.Strategy == "single" && len(slices.Compact(kinds)) > 1 {
		plan.Note("the device plugin's strategy single refuses devices of several sizes; set it and gpu.mig.strategy to mixed")
	}
}

func (s *Step) planChange(ctx context.Context, h *host.Host, o *outlook, plan step.Plan) (step.Plan, error) {
	plan.Finding = result.Finding{State: result.OK}
	wait, inUse := s.inUse(ctx, h, o)
	if !inUse {
		s.label(&plan, o, pending)
		s.change(&plan, o)
		return plan, nil
	}
	if s.settle(h, &plan, o, pending); len(plan.Changes) > 0 {
		plan.Note("%s", wait.Message)
		return plan, nil
	}
	plan.Finding = wait
	s.change(&plan, o)
	return plan, nil
}

// label adds the change of the state label. It also names a layout of the config's, for node affinity to find.
func (s *Step) label(plan *step.Plan, o *outlook, state string) {
	labels := map[string]string{}
	if unasked := o.Config == "" && o.Aside == ""; state != o.State && (state != "" || unasked) {
		labels[StateLabel] = state
	}
	if o.labels[ConfigLabel] == "" && state == success {
		labels[ConfigLabel] = o.Config
	}
	if o.labels != nil && len(labels) > 0 {
		plan.Add(result.Safe, "label the Node "+strings.Join(oke.Pairs(labels), " ")+": for "+cmp.Or(o.Config, "no layout"), func(ctx context.Context, _ *step.Machine) error {
			return s.Cluster.Label(ctx, labels)
		})
	}
}
