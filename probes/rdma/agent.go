package rdma

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"

	"k8s.io/apimachinery/pkg/util/version"

	"okenode/probes/check"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// agentState is where Oracle Cloud Agent says that it has configured the fabric.
	agentState  = "/var/run/oci-hpc/oci-hpc-rdma-configure.json"
	completed   = "COMPLETED"
	oldestAgent = "1.39.0"
)

// agent is what Oracle Cloud Agent's state file says.
type agent struct {
	// found is set if the file is there, and expected if the agent has the fabric to configure.
	found, expected bool
	State           string
}

func readAgent(h *host.Host) agent {
	text := h.Text(agentState)
	a := agent{found: text != ""}
	_ = json.Unmarshal([]byte(text), &a) // one that is half written has no state
	return a
}

var snapVersion = regexp.MustCompile(`(?m)^version:\s*["']?([\w.-]+)`)

func agentVersion(ctx context.Context, h *host.Host) string {
	if m := snapVersion.FindStringSubmatch(h.Text("/snap/oracle-cloud-agent/current/meta/snap.yaml")); m != nil {
		return m[1]
	}
	if !h.Exists("/usr/libexec/oracle-cloud-agent") || h.Program("rpm") == "" {
		return ""
	}
	out, err := h.Run(ctx, "rpm", "--query", "--queryformat", "%{VERSION}", "oracle-cloud-agent")
	if err != nil {
		return ""
	}
	return out
}

// AgentCheck declares rdma.agent.
var AgentCheck = check.Check[*Facts]{
	Name:    "rdma.agent",
	Summary: "Oracle Cloud Agent has configured the fabric, and is recent enough.",
	Reasons: []result.Reason{ReasonAgentNotDone, ReasonAgentOld, ReasonNoAgent},
	Judge:   Agent,
}

// Agent is the rdma.agent check. It only warns: whether the ports work is for the other checks to say.
func Agent(f *Facts) result.Finding {
	v, err := version.ParseGeneric(f.agentVersion)
	name := "Oracle Cloud Agent"
	if err == nil {
		name += " " + v.String()
	}
	switch {
	case !f.hasFabric():
		return f.withoutPorts()
	case !f.agent.expected && f.agent.State != completed:
		return result.Skipped.Because(ReasonNoAgent, "this machine does not wait for Oracle Cloud Agent")
	case f.configuring:
		return result.Waiting.Because(ReasonAgentNotDone, "%s has not configured the fabric yet", name)
	case f.agent.State != completed:
		state := cmp.Or(result.Plain(f.agent.State, 30), "missing")
		return result.Warning.Because(ReasonAgentNotDone,
			"%s has not configured the fabric: its state is %s", name, state)
	case err == nil && v.LessThan(version.MustParseGeneric(oldestAgent)):
		return result.Warning.Because(ReasonAgentOld, "%s is older than %s", name, oldestAgent)
	}
	return result.OK.Say("%s has configured the fabric", name)
}
