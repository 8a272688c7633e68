package hostsettings

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Restore is the step of `okenode leave` that turns on again what the join turned off.
func Restore(ctx context.Context, h *host.Host) (step.Plan, error) {
	now, err := takeSnapshot(ctx, h)
	if err != nil {
		return step.Plan{}, err
	}
	alreadyRestored := h.Exists(restoredFile.Path) && !h.Exists(beforeFile.Path)
	if alreadyRestored {
		// What is off by now is the admin's choice, so only the notes on what was left are shown.
		r, err := restoredFile.Load(h)
		plan := planRestore(ctx, h, r, now)
		plan.Changes = nil
		return plan, err
	}

	before, beforeErr := beforeFile.Load(h)
	after, afterErr := afterFile.Load(h)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return step.Plan{}, err
	}
	recorded := h.Exists(beforeFile.Path)
	if !recorded && !oracleInstalled(h) {
		return step.Only(result.OK.Say("Oracle's package has not run here, so it has turned nothing off"))
	}
	r := record{Before: before, After: after}
	var first step.Plan
	if !recorded || !h.Exists(afterFile.Path) { // the join did not finish, or made no record
		r.After = now
		if !recorded {
			r.Before = infer(ctx, h, now)
		}
		first.Add(result.Safe, "record what the join has turned off", func(_ context.Context, m *step.Machine) error {
			if err := afterFile.Save(private{m}, r.After); err != nil {
				return err
			}
			return beforeFile.Save(private{m}, r.Before)
		})
	}

	// This comes before anything is turned on, as a join may follow a leave that did not finish.
	if !h.Exists(restoredFile.Path) {
		first.Add(result.Safe, "record what a later join must turn off again",
			func(_ context.Context, m *step.Machine) error { return restoredFile.Save(private{m}, r) })
	}

	plan := planRestore(ctx, h, r, now)
	for i, change := range plan.Changes {
		plan.Changes[i].Apply = failAsNotRestored(change)
	}
	plan.Changes = append(first.Changes, plan.Changes...)
	if len(plan.Changes) == 0 {
		plan.Add(result.Safe, "forget the records of the join", forget)
	}
	return plan, nil
}

func forget(_ context.Context, m *step.Machine) error {
	if err := m.Remove(beforeFile.Path); err != nil {
		return err
	}
	return m.Remove(afterFile.Path)
}

func failAsNotRestored(change step.Change) func(context.Context, *step.Machine) error {
	return func(ctx context.Context, m *step.Machine) error {
		if err := change.Apply(ctx, m); err != nil {
			return result.Failed.Because(ReasonSettingNotRestored, "cannot %s: %v", change.Summary, err).Err()
		}
		return nil
	}
}

func planRestore(ctx context.Context, h *host.Host, r record, now snapshot) step.Plan {
	plan := step.Plan{Finding: result.OK.Say("what the join turned off is on again, except as noted")}
	if r.Before.Inferred {
		noteUnknown(&plan, r, now)
	}
	other := r.newFirewall(now)
	if other != "" {
		plan.Note("%s has been turned on since the join, so the earlier firewall and its rules are not restored", other)
	}
	planFiles(&plan, r, now, other == "")
	if other == "" {
		planRules(&plan, r, now)
	}
	for _, name := range units {
		if other == "" || !slices.Contains(firewalls, name) {
			planUnit(&plan, name, r, now)
		}
	}
	planSwap(ctx, h, &plan, r, now.Swap)
	if r.Before.SELinuxEnforcing && !now.SELinuxEnforcing {
		plan.Note("SELinux was enforcing before the join, and is not now; `setenforce 1` changes that")
	}
	return plan
}

// newFirewall returns a firewall service that runs now, and did not on either side of the join.
func (r record) newFirewall(now snapshot) string {
	for _, name := range firewalls {
		was := r.Before.Units[name]
		offBeforeTheJoin := !was.Active && !was.Enabled
		offAfterTheJoin := !r.After.Units[name].Active
		offAroundTheJoin := offBeforeTheJoin && offAfterTheJoin
		if now.Units[name].Active && offAroundTheJoin {
			return name
		}
	}
	return ""
}

// changedFiles returns the config files that the join edited or deleted.
func (r record) changedFiles() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Before.Files)), func(name string) bool {
		return bytes.Equal(r.Before.Files[name], r.After.Files[name])
	})
}

// editedSince reports whether a config file is neither as the join found it nor as it left it.
func (r record) editedSince(name string, now snapshot) bool {
	return !bytes.Equal(now.Files[name], r.Before.Files[name]) && !bytes.Equal(now.Files[name], r.After.Files[name])
}

func planFiles(plan *step.Plan, r record, now snapshot, withFirewall bool) {
	for _, name := range r.changedFiles() {
		isFirewallFile := name != selinuxConfig
		switch {
		case isFirewallFile && !withFirewall:
		case bytes.Equal(now.Files[name], r.Before.Files[name]): // it is restored already
		case r.editedSince(name, now):
			plan.Note("%s has been edited since the join changed it, and is left as it is", name)
		default:
			plan.Add(result.Safe, "put "+name+" back as it was before the join",
				func(_ context.Context, m *step.Machine) error { return writeConfig(m, name, r.Before.Files[name]) })
		}
	}
}

// lostOfUnit returns what the join did to a unit: disabled it, stopped it, or masked it.
func (r record) lostOfUnit(name string) unitState {
	was, installed := r.Before.Units[name]
	left := r.After.Units[name]
	wasUsable := installed && !was.Masked
	return unitState{
		Enabled: was.Enabled && !left.Enabled,
		Active:  was.Active && !left.Active,
		Masked:  wasUsable && left.Masked,
	}
}

func planUnit(plan *step.Plan, name string, r record, now snapshot) {
	lost := r.lostOfUnit(name)
	current, installed := now.Units[name]
	switch {
	case lost == unitState{}:
		return
	case !installed:
		plan.Note("%s was on before the join, and is no longer installed", name)
		return
	case current.Masked && !lost.Masked:
		plan.Note("%s was on before the join, and stays off as it has been masked since", name)
		return
	}
	if current.Masked {
		plan.Add(result.Safe, "unmask "+name, systemctl("unmask", name))
	}
	if lost.Enabled && !current.Enabled {
		plan.Add(result.Safe, "enable "+name, systemctl("enable", name))
	}
	if !lost.Active || current.Active {
		return
	}
	if slices.Contains(firewalls, name) {
		plan.Add(result.Disruptive, "start "+name, func(ctx context.Context, m *step.Machine) error {
			return startFirewall(ctx, m, name)
		})
	} else {
		plan.Unit(step.Start, name)
	}
}

// startFirewall keeps the rules that are in force. The service replaces them with those in its files,
// which lack any that were added by hand.
func startFirewall(ctx context.Context, m *step.Machine, unit string) error {
	inForce := map[string]string{}
	for _, family := range families {
		inForce[family], _ = saveRules(ctx, m.Host, family) // planRules names a family that cannot be read
	}
	if err := m.Control(ctx, step.Start, unit); err != nil {
		return err
	}
	for _, family := range families {
		if inForce[family] == "" {
			continue
		}
		loaded, err := saveRules(ctx, m.Host, family)
		if err != nil {
			return err
		}
		if err := runScript(ctx, m, family, restoreScript(inForce[family], loaded, loaded)); err != nil {
			return err
		}
	}
	return nil
}

func systemctl(verb, unit string) func(context.Context, *step.Machine) error {
	return func(ctx context.Context, m *step.Machine) error {
		_, err := m.Run(ctx, "systemctl", verb, unit)
		return err
	}
}

func planRules(plan *step.Plan, r record, now snapshot) {
	edited := r.editedFirewallFile(now)
	for _, family := range families {
		if why := cmp.Or(r.Before.RuleErrors[family], now.RuleErrors[family]); why != "" {
			plan.Note("the %s rules are not restored, as they could not be read: %s", family, why)
			continue
		}
		before, after := r.Before.Rules[family], r.After.Rules[family]
		switch {
		case restoreScript(before, after, now.Rules[family]) == "":
		case edited != "":
			plan.Note("%s has been edited since the join, so the %s rules from before it are not restored; "+
				"they are in %s",
				edited, family, restoredFile.Path)
		default:
			plan.Add(result.Disruptive, "put back the "+family+" rules that the join flushed",
				func(ctx context.Context, m *step.Machine) error {
					current, err := saveRules(ctx, m.Host, family)
					if err != nil {
						return err
					}
					return runScript(ctx, m, family, restoreScript(before, after, current))
				})
		}
	}
}

// editedFirewallFile returns a file of rules that someone has edited since the join, or "". The
// recorded rules could bring back one that they took out.
func (r record) editedFirewallFile(now snapshot) string {
	for _, name := range slices.Sorted(maps.Keys(r.Before.Files)) {
		holdsRules := name != selinuxConfig && name != ufwConfig
		if holdsRules && r.editedSince(name, now) {
			return name
		}
	}
	return ""
}
