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

// Slurm's own health script resumes the nodes that bear its reason, so okenode drains under these.
// They tell whose drain it is even after okenode's state is lost.
const (
	ourReason   = "okenode: moved to Kubernetes"
	theirReason = "okenode: drained before its move to Kubernetes"
)

// node is what the controller knows of a machine.
type node struct {
	name, host, address string
	// states are the parts of one such as MIXED+DRAIN.
	states     []string
	partitions []string
	reason     string
}

func (n node) is(states ...string) bool {
	return slices.ContainsFunc(n.states, func(state string) bool { return slices.Contains(states, state) })
}

func (n node) drainedByUs() bool {
	return n.is("DRAIN") && (strings.HasPrefix(n.reason, ourReason) || strings.HasPrefix(n.reason, theirReason))
}

func ask(ctx context.Context, h *host.Host, argv ...string) (string, error) {
	out, err := h.Run(ctx, argv...)
	if err != nil && !h.FilesOnly() {
		err = result.Failed.Because(ReasonSlurmUnreachable, "Slurm's controller cannot be asked, so the node does not count as idle: %v %s", err, host.Tail(out, 1)).
			Fix("Make `sudo scontrol ping` work here; okenode keeps trying. If that cluster is gone for good, `systemctl disable --now slurmd`.").Err()
	}
	return out, err
}

var (
	// The JSON form needs a plugin, and changes with each release.
	nodeField = regexp.MustCompile(`(?:^|\s)(NodeName|NodeHostName|NodeAddr|State|Partitions)=(\S+)`)
	// A reason ends with who gave it and when, if that is known, and then comes another field, its own next line or nothing.
	reasonField = regexp.MustCompile(`\sReason=(?:(.*?) \[[^\s\[\]]*@[^\[\]]*\](?: \w+=|  +[^ \[]|\s*$)|(.*?)(?: Comment=|\s*$))`)
)

func parseNodes(text string) (nodes []node) {
	for line := range strings.Lines(text) {
		fields := map[string]string{}
		for _, m := range slices.Backward(nodeField.FindAllStringSubmatch(line, -1)) { // a reason may quote a field
			fields[m[1]] = m[2]
		}
		n := node{name: fields["NodeName"], host: fields["NodeHostName"], address: fields["NodeAddr"]}
		n.states = strings.FieldsFunc(fields["State"], func(r rune) bool { return r != '_' && (r < 'A' || r > 'Z') })
		n.partitions = strings.FieldsFunc(fields["Partitions"], func(r rune) bool { return r == ',' })
		if m := reasonField.FindStringSubmatch(line); m != nil {
			n.reason = m[1] + m[2]
		}
		if n.name != "" && len(n.states) > 0 {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func showNode(ctx context.Context, h *host.Host, name string) (node, error) {
	out, err := ask(ctx, h, "scontrol", "--all", "--oneliner", "show", "node", name)
	if nodes := parseNodes(out); err == nil && len(nodes) == 1 {
		return nodes[0], nil
	} else if err == nil || strings.Contains(out, "not found") {
		err = unknownNode("Slurm has no node " + name)
	}
	return node{}, err
}

func unknownNode(why string) error {
	return result.Blocked.Because(ReasonSlurmNodeUnknown, "%s", why).
		Fix("Give this machine's NodeName with `okenode join --from-slurm --slurm-node NAME`; `sinfo -N -o '%%N %%n %%o'` lists them.").Err()
}

// findNode goes the way that slurmd does: its -N, then the host name, then an address. A name that
// is given must not contradict that, or another machine would be drained.
func findNode(ctx context.Context, h *host.Host, given string) (node, error) {
	out, err := ask(ctx, h, "scontrol", "--all", "--oneliner", "show", "nodes")
	if err != nil {
		return node{}, err
	}
	var flagged []string
	for _, p := range h.Processes("slurmd") {
		for _, arg := range h.Args(p) {
			if name, ok := strings.CutPrefix(arg, "-N"); ok && name != "" {
				flagged = append(flagged, name)
			}
		}
		names, _ := oke.TakeFlag(h.Args(p), "-N")
		flagged = append(flagged, names...)
	}
	nodes := parseNodes(out)
	for _, isHere := range []func(node) bool{
		func(n node) bool { return slices.Contains(flagged, n.name) },
		func(n node) bool { return h.IsNamed(n.host) },
		func(n node) bool { return h.IsNamed(n.address) || h.IsNamed(n.name) },
		func(n node) bool { return n.name == given },
	} {
		here := slices.DeleteFunc(slices.Clone(nodes), func(n node) bool { return !isHere(n) })
		i := slices.IndexFunc(here, func(n node) bool { return n.name == given })
		switch {
		case i >= 0:
			return here[i], nil
		case len(here) == 1 && given == "":
			return here[0], nil
		case len(here) == 1:
			return node{}, unknownNode(fmt.Sprintf("slurm.node is %s, and Slurm knows this machine as %s", given, here[0].name))
		case len(here) > 1:
			return node{}, unknownNode(fmt.Sprintf("%d of Slurm's nodes could be this machine, such as %s and %s", len(here), here[0].name, here[1].name))
		}
	}
	if given != "" {
		return node{}, unknownNode("Slurm has no node " + given)
	}
	return node{}, unknownNode("none of Slurm's nodes has this machine's host name or address")
}

func drain(ctx context.Context, h *host.Host, name, reason string) error {
	_, err := ask(ctx, h, "scontrol", "update", "NodeName="+name, "State=DRAIN", "Reason="+reason)
	return err
}

// ended are the states of a job that holds nothing. Any other, known or not, is waited for.
var ended = []string{"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PENDING", "PREEMPTED", "TIMEOUT"}

// jobs words each job on the node, with the end of its time limit.
func jobs(ctx context.Context, h *host.Host, name string) ([]string, error) {
	out, err := ask(ctx, h, "squeue", "--all", "--noheader", "--states=all", "--nodelist="+name, "--sort=-e", "--format=%i|%T|%u|%e|%j")
	var found []string
	for line := range strings.Lines(out) {
		f := strings.SplitN(strings.TrimSpace(line), "|", 5)
		if len(f) < 5 || slices.Contains(ended, f[1]) {
			continue
		}
		end := "ends by " + strings.Replace(f[3], "T", " ", 1)
		if f[1] != "RUNNING" {
			end = strings.ToLower(f[1])
		} else if !strings.ContainsAny(f[3], "0123456789") {
			end = "has no time limit"
		}
		found = append(found, result.Plain(fmt.Sprintf("job %s (%.40s of %s, %s)", f[0], f[4], f[2], end), 200))
	}
	return found, err
}
