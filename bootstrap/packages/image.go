package packages

import (
	"context"
	"strings"

	"okenode/bootstrap/oke"
	"okenode/bootstrap/repos"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
)

// checkImage returns the finding where nothing is to be installed: the image must have all that a node needs.
func (n *Node) checkImage(ctx context.Context, h *host.Host, joined bool) result.Finding {
	var missing []string
	for _, program := range []string{"kubelet", "crio"} {
		if h.Program(program) == "" {
			missing = append(missing, program)
		}
	}
	if !oke.CanJoin(h, n.Instance) {
		missing = append(missing, "Oracle's program to join with")
	}
	if len(missing) > 0 && !joined {
		return result.Blocked.Because(repos.ReasonNoRepository,
			"this %s machine cannot join: it lacks %s, and there is no repository to install from",
			n.source.Name, strings.Join(missing, ", ")).
			Fix("Start it from an OKE worker image, " +
				"or put the URL of a repository of Oracle's packages in repos.mirrors.")
	}
	// The error is ignored: a captured tree cannot run kubelet, and the join reports a kubelet that is broken.
	out, _ := h.Run(ctx, "kubelet", "--version")
	installed, err := cluster.ParseVersion(strings.TrimPrefix(out, "Kubernetes "))
	if err != nil || installed == n.Version {
		return result.OK.Say("the node's software comes with the image")
	}
	// The join checks the configured version against the control plane's, which says nothing of another minor.
	state := result.Warning
	if !joined && cluster.Minor(installed) != cluster.Minor(n.Version) {
		state = result.Blocked
	}
	return state.Because(ReasonVersionDiffers,
		"the config asks for Kubernetes %s, and the image has kubelet %s", n.Version, installed).
		Fix("Set cluster.kubernetesVersion to %s, or start the machine from the OKE image for %s.",
			installed, n.Version)
}
