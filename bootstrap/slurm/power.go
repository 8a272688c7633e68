package slurm

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"okenode/probes/host"
	"okenode/probes/result"
)

// powerSaving returns a blocked finding if Slurm would run its SuspendProgram on the node after the
// hand-over, and otherwise an empty one. A drained node counts as idle, and on Oracle's stack that
// program terminates the instance. The rules are those of slurmctld's power_save.c.
func powerSaving(ctx context.Context, h *host.Host, n node) (result.Finding, error) {
	out, err := runSlurm(ctx, h, "scontrol", "show", "config")
	if err != nil {
		return result.Finding{}, err
	}
	config := host.Pairs(strings.ReplaceAll(out, "(null)", ""))
	program := result.Plain(config["SuspendProgram"], maxQuoted)
	if program == "" {
		return result.Finding{}, nil
	}
	if n.is("POWER_DOWN") { // this request ignores SuspendTime and every exclusion
		return result.Blocked.Because(ReasonSlurmPowerSaving,
			"Slurm has been asked to power %s down, and will run %s on it once it is idle", n.name, program).
			Fix("Move another machine, or see who asked, and whether its partition has PowerDownOnIdle. " +
				"okenode continues once `scontrol show node` no longer has POWER_DOWN."), nil
	}

	partitions, err := runSlurm(ctx, h, "scontrol", "--all", "--oneliner", "show", "partitions")
	if err != nil {
		return result.Finding{}, err
	}
	limit := effectiveSuspendTime(n, partitions, config["SuspendTime"])
	if !limit.finite {
		return result.Finding{}, nil
	}
	if excluded, err := excludedFromSuspend(ctx, h, n, config); excluded || err != nil {
		return result.Finding{}, err
	}
	return result.Blocked.Because(ReasonSlurmPowerSaving,
		"once %s has had no job for %d s (%s), Slurm runs %s on it, which can terminate the machine under its pods",
		n.name, limit.seconds, limit.source, program).
		Fix("Add %s to SuspendExcNodes in slurm.conf, run `scontrol reconfigure`, and take it out of any autoscaler; "+
			"okenode continues by itself.", n.name), nil
}

// suspendTime is how long a node may be idle before Slurm suspends it.
type suspendTime struct {
	finite  bool
	seconds int
	// source names the setting, for the message.
	source string
}

// parseSuspendTime reads "300" or "300 sec". INFINITE, NONE and a negative number mean never.
func parseSuspendTime(text, source string) suspendTime {
	seconds, err := strconv.Atoi(strings.TrimSuffix(text, " sec"))
	return suspendTime{finite: err == nil && seconds >= 0, seconds: seconds, source: source}
}

var partitionSuspendTime = regexp.MustCompile(`(?m)^PartitionName=(\S+) .*\bSuspendTime=(\S+)`)

// effectiveSuspendTime is the longest time that one of the node's partitions sets. The global time
// counts only if none of them sets one.
func effectiveSuspendTime(n node, partitions, global string) suspendTime {
	var longest suspendTime
	for _, match := range partitionSuspendTime.FindAllStringSubmatch(partitions, -1) {
		name, value := match[1], match[2]
		if value == "GLOBAL" || !slices.Contains(n.partitions, name) {
			continue
		}
		limit := parseSuspendTime(value, fmt.Sprintf("SuspendTime of the partition %s", result.Plain(name, 64)))
		if !limit.finite {
			return limit
		}
		if !longest.finite || limit.seconds > longest.seconds {
			longest = limit
		}
	}
	if longest.finite {
		return longest
	}
	return parseSuspendTime(global, "SuspendTime")
}

// countedSets matches SuspendExcNodes up to its last "nodes:count". Slurm picks that many of the
// nodes to spare, and never a drained one.
var countedSets = regexp.MustCompile(`^.*:\d*,?`)

// excludedFromSuspend reports whether a SuspendExc setting spares the node for as long as it is drained.
func excludedFromSuspend(ctx context.Context, h *host.Host, n node, config map[string]string) (bool, error) {
	for _, partition := range strings.Split(config["SuspendExcParts"], ",") {
		if slices.Contains(n.partitions, partition) {
			return true, nil
		}
	}
	// Other states do not last: DOWN, for one, begins only after SlurmdTimeout.
	for _, state := range strings.Split(strings.ToUpper(config["SuspendExcStates"]), ",") {
		switch state {
		case "DRAIN":
			return true, nil
		case "CLOUD", "DYNAMIC_NORM", "DYNAMIC_FUTURE":
			if n.is(state) {
				return true, nil
			}
		}
	}
	nodes := countedSets.ReplaceAllString(config["SuspendExcNodes"], "")
	if nodes == "" {
		return false, nil
	}
	names, err := runSlurm(ctx, h, "scontrol", "show", "hostnames", nodes)
	return slices.Contains(strings.Fields(names), n.name), err
}
