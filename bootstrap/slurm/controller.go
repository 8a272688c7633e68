package slurm

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/oke"
	"okenode/probes/host"
	"okenode/probes/result"
)

// The reasons that okenode drains a node with. They replace any earlier one, as Slurm's own health script resumes
// the nodes that have its reason. They also show whose drain it is after okenode's state is lost.
// Slurm stores them and later releases match them, so they must not be reworded.
const (
	ourReason = "okenode: moved to Kubernetes"
	// theirReason stands in for someone else's reason, which the record keeps.
	theirReason = "okenode: drained before its move to Kubernetes"
)

// node is what the controller knows of a machine.
type node struct {
	name, host, address string
	// states are the parts of a state such as MIXED+DRAIN.
	states     []string
	partitions []string
	reason     string
}

// is reports whether the node has any of the states.
func (n node) is(states ...string) bool {
	return slices.ContainsFunc(n.states, func(state string) bool { return slices.Contains(states, state) })
}

func (n node) outOfService() bool { return n.is("DRAIN", "DOWN", "FAIL") }

func (n node) drainedByUs() bool {
	hasOurReason := strings.HasPrefix(n.reason, ourReason) || strings.HasPrefix(n.reason, theirReason)
	return n.is("DRAIN") && hasOurReason
}

// maxQuoted is the limit on a piece of Slurm's text, such as a reason, in a message.
const maxQuoted = 200

// runSlurm runs one of Slurm's commands. On a live machine the error is a finding.
func runSlurm(ctx context.Context, h *host.Host, argv ...string) (string, error) {
	out, err := h.Run(ctx, argv...)
	if err != nil && !h.FilesOnly() {
		err = result.Failed.Because(ReasonSlurmUnreachable,
			"Slurm's controller cannot be asked, so the node does not count as idle: %v %s",
			err, host.Tail(out, 1)).Err()
	}
	return out, err
}

// These parse scontrol's text, because its JSON needs a plugin and changes with each release.
var (
	nodeField = regexp.MustCompile(`(?:^|\s)(NodeName|NodeHostName|NodeAddr|State|Partitions)=(\S+)`)
	// reasonField has two forms. In the first, [user@time] ends the reason, and is followed by another field,
	// by the reason's next line or by nothing. In the second, Slurm does not know who gave it.
	reasonField = regexp.MustCompile(`\sReason=(?:` +
		`(.*?) \[[^\s\[\]]*@[^\[\]]*\](?: \w+=|  +[^ \[]|\s*$)|` +
		`(.*?)(?: Comment=|\s*$))`)
	stateWord = regexp.MustCompile(`[A-Z_]+`)
)

// parseNodes reads the output of `scontrol --oneliner show nodes`.
func parseNodes(text string) (nodes []node) {
	for line := range strings.Lines(text) {
		fields := map[string]string{}
		// The first of a repeated field wins, as a reason may quote one.
		for _, match := range slices.Backward(nodeField.FindAllStringSubmatch(line, -1)) {
			fields[match[1]] = match[2]
		}
		n := node{
			name:       fields["NodeName"],
			host:       fields["NodeHostName"],
			address:    fields["NodeAddr"],
			states:     stateWord.FindAllString(fields["State"], -1),
			partitions: strings.FieldsFunc(fields["Partitions"], func(r rune) bool { return r == ',' }),
		}
		if match := reasonField.FindStringSubmatch(line); match != nil {
			n.reason = match[1] + match[2]
		}
		if n.name != "" && len(n.states) > 0 {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func showNode(ctx context.Context, h *host.Host, name string) (node, error) {
	out, err := runSlurm(ctx, h, "scontrol", "--all", "--oneliner", "show", "node", name)
	if err != nil && !strings.Contains(out, "not found") {
		return node{}, err
	}
	nodes := parseNodes(out)
	if err != nil || len(nodes) != 1 {
		return node{}, unknownNode("Slurm has no node %s", name)
	}
	return nodes[0], nil
}

func unknownNode(format string, args ...any) error {
	return result.Blocked.Because(ReasonSlurmNodeUnknown, format, args...).
		Fix("Give this machine's NodeName with `okenode join --from-slurm --slurm-node NAME`; " +
			"`sinfo -N -o '%%N %%n %%o'` lists them.").Err()
}

// findNode identifies this machine as slurmd does: by its -N flag, then the host name, then an address.
// A configured name must not contradict that, or another machine would be drained.
func findNode(ctx context.Context, h *host.Host, configured string) (node, error) {
	out, err := runSlurm(ctx, h, "scontrol", "--all", "--oneliner", "show", "nodes")
	if err != nil {
		return node{}, err
	}
	nodes := parseNodes(out)
	fromFlag := slurmdNodeNames(h)
	isConfigured := func(n node) bool { return n.name == configured }
	rules := []func(node) bool{
		func(n node) bool { return slices.Contains(fromFlag, n.name) },
		func(n node) bool { return h.IsNamed(n.host) },
		func(n node) bool { return h.IsNamed(n.address) || h.IsNamed(n.name) },
		isConfigured,
	}
	for _, matches := range rules {
		candidates := slices.DeleteFunc(slices.Clone(nodes), func(n node) bool { return !matches(n) })
		if len(candidates) == 0 {
			continue
		}
		if i := slices.IndexFunc(candidates, isConfigured); i >= 0 {
			return candidates[i], nil
		}
		if len(candidates) > 1 {
			return node{}, unknownNode("%d of Slurm's nodes could be this machine, such as %s and %s",
				len(candidates), candidates[0].name, candidates[1].name)
		}
		if configured != "" {
			return node{}, unknownNode("slurm.node is %s, and Slurm knows this machine as %s",
				configured, candidates[0].name)
		}
		return candidates[0], nil
	}
	if configured != "" {
		return node{}, unknownNode("Slurm has no node %s", configured)
	}
	return node{}, unknownNode("none of Slurm's nodes has this machine's host name or address")
}

// slurmdNodeNames returns the names that the running slurmd processes were given, as -Nname or -N name.
func slurmdNodeNames(h *host.Host) []string {
	var names []string
	for _, process := range h.Processes("slurmd") {
		args := h.Args(process)
		for _, arg := range args {
			if name, ok := strings.CutPrefix(arg, "-N"); ok && name != "" {
				names = append(names, name)
			}
		}
		values, _ := oke.TakeFlag(args, "-N")
		names = append(names, values...)
	}
	return names
}

func drain(ctx context.Context, h *host.Host, name, reason string) error {
	_, err := runSlurm(ctx, h, "scontrol", "update", "NodeName="+name, "State=DRAIN", "Reason="+reason)
	return err
}

// inactiveJobStates are those of a job that holds no resources. A job in any other, known or not, is waited for.
var inactiveJobStates = []string{
	"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED",
	"NODE_FAIL", "OUT_OF_MEMORY", "PENDING", "PREEMPTED", "TIMEOUT",
}

// jobs describes each active job on the node, with the end of its time limit.
func jobs(ctx context.Context, h *host.Host, slurmNode string) ([]string, error) {
	out, err := runSlurm(ctx, h, "squeue", "--all", "--noheader", "--states=all",
		"--nodelist="+slurmNode, "--sort=-e", "--format=%i|%T|%u|%e|%j")
	var found []string
	for line := range strings.Lines(out) {
		fields := strings.SplitN(strings.TrimSpace(line), "|", 5) // the name is last, as it may contain a |
		if len(fields) < 5 {
			continue
		}
		id, state, user, endTime, name := fields[0], fields[1], fields[2], fields[3], fields[4]
		if slices.Contains(inactiveJobStates, state) {
			continue
		}
		description := fmt.Sprintf("job %s (%.40s of %s, %s)", id, name, user, describeEnd(state, endTime))
		found = append(found, result.Plain(description, maxQuoted))
	}
	return found, err
}

func describeEnd(state, endTime string) string {
	switch {
	case state != "RUNNING":
		return strings.ToLower(state)
	case !strings.ContainsAny(endTime, "0123456789"):
		return "has no time limit"
	}
	return "ends by " + strings.Replace(endTime, "T", " ", 1)
}
