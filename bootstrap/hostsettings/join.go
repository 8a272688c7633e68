package hostsettings

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

// swapoffTimeout allows for reading a large swap area back into memory.
const swapoffTimeout = 30 * time.Minute

// RecordBefore wraps the first step that runs a program of Oracle's. The record is made in the same
// pass as that step's changes, so it is current however long the join has waited.
type RecordBefore struct {
	step.Planner
	// StepName is the wrapped step's.
	StepName string
	Kubelet  cluster.Kubelet
}

// Plan does not read the records, which only root may.
func (r RecordBefore) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	plan, err := r.Planner.Plan(ctx, h)
	joined, joinErr := r.Kubelet.Joined()
	mayBeJoined := joined || joinErr != nil
	if err != nil || mayBeJoined {
		return plan, err
	}
	var first step.Plan
	// Once Oracle's units are held, the package may have run, and it is too late to record.
	firstJoin := len(plan.Changes) > 0 && !oke.Ours(h)
	afterLeave := h.Exists(restoredFile.Path)
	recordDue := firstJoin || afterLeave
	if recordDue && !h.Exists(beforeFile.Path) {
		first.Add(result.Safe, "record swap and the firewall, for `okenode leave`", recordBefore)
	}
	if afterLeave {
		first.Add(result.Disruptive, "turn off again any swap and firewall that `okenode leave` turned on",
			r.turnOffAgain)
		first.MarkLossy()
	}
	plan.Changes = append(first.Changes, plan.Changes...)
	return plan, nil
}

func recordBefore(ctx context.Context, m *step.Machine) error {
	if err := m.Remove(afterFile.Path); err != nil {
		return err
	}
	return recordNow(ctx, m, beforeFile)
}

func recordNow(ctx context.Context, m *step.Machine, file state.File[snapshot]) error {
	now, err := takeSnapshot(ctx, m.Host)
	if err != nil {
		return err
	}
	return file.Save(private{m}, now)
}

// RecordAfter wraps the join step. It records once the machine is a node, so the Node does not wait for it.
type RecordAfter struct {
	step.Planner
	Kubelet cluster.Kubelet
}

// Plan does not read the records, which only root may.
func (r RecordAfter) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	plan, err := r.Planner.Plan(ctx, h)
	if err != nil {
		return plan, err
	}
	recordDue := h.Exists(beforeFile.Path) && !h.Exists(afterFile.Path)
	if !recordDue {
		return plan, nil
	}
	if joined, _ := r.Kubelet.Joined(); joined {
		plan.Add(result.Safe, "record what the join has turned off, for `okenode leave`",
			func(ctx context.Context, m *step.Machine) error { return recordNow(ctx, m, afterFile) })
	}
	return plan, nil
}

// turnOffAgain repeats what Oracle's package did at the first join.
func (r RecordBefore) turnOffAgain(ctx context.Context, m *step.Machine) error {
	restored, err := restoredFile.Load(m.Host)
	if err != nil {
		return err
	}
	now, err := takeSnapshot(ctx, m.Host)
	if err != nil {
		return err
	}
	if err := turnOffUnits(ctx, m, restored, now); err != nil {
		return err
	}
	for _, name := range restored.changedFiles() {
		if bytes.Equal(now.Files[name], restored.Before.Files[name]) {
			if err := writeConfig(m, name, restored.After.Files[name]); err != nil {
				return err
			}
		}
	}
	for _, family := range slices.Sorted(maps.Keys(now.Rules)) {
		if err := runScript(ctx, m, family, restored.flushScript(family, now)); err != nil {
			return err
		}
	}
	if err := commentOut(m, restored.lostLines()); err != nil {
		return err
	}
	// A device may have another name by now, and Oracle's package leaves no swap on. It is a job as the
	// daemon's own sandbox forbids swapoff.
	hadSwap := len(restored.lostAreas())+len(restored.lostLines()) > 0
	if hadSwap && len(now.Swap.Areas) > 0 {
		job := step.Job{Step: r.StepName, Argv: []string{"swapoff", "--all"}, Timeout: swapoffTimeout}
		if _, err := m.RunJob(ctx, job); err != nil {
			return err
		}
	}
	return m.Remove(restoredFile.Path)
}

func turnOffUnits(ctx context.Context, m *step.Machine, r record, now snapshot) error {
	var plan step.Plan
	for _, name := range units { // all stops come first, as disabling a unit takes its aliases away
		if r.lostOfUnit(name).Active && now.Units[name].Active {
			plan.Unit(step.Stop, name)
		}
	}
	for _, name := range units {
		lost := r.lostOfUnit(name)
		if lost.Enabled && now.Units[name].Enabled {
			plan.Disable(name)
		}
		if lost.Masked && !now.Units[name].Masked {
			plan.Add(result.Disruptive, "mask "+name, systemctl("mask", name))
		}
	}
	for _, change := range plan.Changes {
		if err := change.Apply(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// flushScript also covers an inferred record, which has no rules: a firewall that was started has loaded its own.
func (r record) flushScript(family string, now snapshot) string {
	startedFirewall := slices.ContainsFunc(firewalls, func(name string) bool { return r.lostOfUnit(name).Active })
	if r.Before.Inferred && startedFirewall {
		return flushScript(now.Rules[family], r.After.Rules[family])
	}
	return flushScript(r.Before.Rules[family], r.After.Rules[family])
}
