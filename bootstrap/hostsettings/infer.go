package hostsettings

import (
	"context"
	"maps"
	"slices"
	"strings"

	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/host"
)

// knownToBeTurnedOff are the units that the first install of oci-oke-node-client has been seen to disable.
var knownToBeTurnedOff = []string{
	"ufw.service", "firewalld.service", "netfilter-persistent.service", "irqbalance.service",
}

func oracleInstalled(h *host.Host) bool { return h.Program("oke") != "" || oke.Ours(h) }

// infer stands in for the record on a node whose join made none, such as one that Oracle's script
// joined. It holds only what the machine still shows: the firewall and swap that the next boot would
// turn on, ufw's own switch, and the swap lines in okenode's backup of fstab.
func infer(ctx context.Context, h *host.Host, now snapshot) snapshot {
	before := now
	before.Inferred = true
	before.Units = maps.Clone(now.Units)
	for _, name := range firewalls {
		unit, installed := now.Units[name]
		ufwWasOn := name == "ufw.service" && host.Pairs(string(now.Files[ufwConfig]))["ENABLED"] == "yes"
		wasOn := unit.Enabled || ufwWasOn
		canRun := installed && !unit.Masked
		if canRun && wasOn {
			before.Units[name] = unitState{Enabled: true, Active: true}
		}
	}

	before.Swap.Lines, before.Swap.Areas = slices.Clone(now.Swap.Lines), slices.Clone(now.Swap.Areas)
	for _, line := range parseFstab(h.Text(step.BackupDir + fstabPath)).Lines {
		if slices.Contains(now.Swap.CommentedLines, line) && !now.Swap.hasLineFor(line) {
			before.Swap.Lines = append(before.Swap.Lines, line)
		}
	}
	for _, line := range before.Swap.Lines {
		if len(now.Swap.Areas) > 0 || strings.Contains(line, "noauto") { // any swap that is on is the admin's choice
			continue
		}
		path := source(line)
		if !strings.HasPrefix(path, "/") {
			found, _ := h.Run(ctx, "findfs", path) // a UUID or label that is gone has no device
			path = strings.TrimSpace(found)
		}
		if path != "" {
			before.Swap.Areas = append(before.Swap.Areas, swapArea{Path: path, Priority: -1})
		}
	}
	return before
}

// noteUnknown names what an inferred record cannot show.
func noteUnknown(plan *step.Plan, r record, now snapshot) {
	plan.NoteLoss("nothing was recorded before this node's join, " +
		"so iptables rules that no firewall service loads are lost")
	var off []string
	for _, name := range knownToBeTurnedOff {
		unit, installed := now.Units[name]
		staysOff := !unit.Active && !r.Before.Units[name].Active
		if installed && staysOff {
			off = append(off, name)
		}
	}
	if len(off) > 0 {
		plan.Note("Oracle's package may have turned off %s; `systemctl enable --now` any that you need",
			strings.Join(off, ", "))
	}
	for _, line := range now.Swap.CommentedLines {
		if !r.Before.Swap.hasLineFor(line) {
			plan.Note("Oracle's package may have commented out `%s` in %s; if you need it, undo that and `swapon -a`",
				line, fstabPath)
		}
	}
}
