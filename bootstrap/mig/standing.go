package mig

import (
	"context"

	"okenode/bootstrap/oke"
	"okenode/probes/cluster"
	"okenode/probes/gpu/layout"
	"okenode/probes/host"
)

// Standing is the requested layout, and whose job it is to apply it.
type Standing struct {
	Config string `json:"config,omitempty"`
	// Source is the label or the config key that names it.
	Source string `json:"source,omitempty"`
	State  string `json:"state,omitempty"`
	// NotOurs says why okenode leaves MIG to someone else.
	NotOurs string `json:"aside,omitempty"`

	// labels are the Node's, or nil if it could not be read. nodeErr then says why.
	labels  map[string]string
	nodeErr error
}

// Standing reads the Node's labels, and falls back on those that were last stored.
func (s *Step) Standing(ctx context.Context, h *host.Host) Standing {
	labels := storedLabels(h)
	standing := Standing{nodeErr: cluster.ErrNotJoined}
	if !s.inGate() {
		standing.labels, _, standing.nodeErr = s.Cluster.Labels(ctx)
	}
	if standing.nodeErr == nil {
		labels = standing.labels
	}
	standing.State = labels[layout.StateLabel]
	standing.Config, standing.Source = labels[layout.ConfigLabel], "the label "+layout.ConfigLabel
	if standing.Config == "" {
		standing.Config, standing.Source = s.Settings.Config, "gpu.mig.config"
	}
	standing.NotOurs = s.whyNotOurs(h, labels)
	return standing
}

func storedLabels(h *host.Host) map[string]string {
	stored, err := requestFile.Load(h)
	if err != nil { // without this, a boot would go back to the config's layout
		stored.Config = reachedFile.LoadOrZero(h).Config
	}
	return map[string]string{layout.ConfigLabel: stored.Config, layout.ManagerLabel: stored.Manager}
}

// whyNotOurs returns "" if okenode owns MIG on this node.
func (s *Step) whyNotOurs(h *host.Host, labels map[string]string) string {
	const howToClaim = "to give it to okenode, label the Node " + layout.ManagerLabel + "=false"
	switch {
	case s.Settings.OperatorOwns():
		return "gpu.mig.owner is operator"
	case layout.ManagerIsOn(labels):
		return "the GPU Operator's mig-manager is on here; " + howToClaim
	case labels[layout.ManagerLabel] == "" && s.joinedByOthers(h):
		return "okenode did not join this node, so MIG may be someone else's; " + howToClaim
	}
	return ""
}

func (s *Step) joinedByOthers(h *host.Host) bool {
	if oke.TakenOver(s.Kubelet) {
		return true
	}
	// That test needs kubelet's credential, which may not be mounted yet at boot.
	return h.Exists(cluster.KubeletConfig) && !oke.Ours(h)
}

// RegistrationLabels returns the MIG labels that a new Node registers with. managed is set unless steps.mig keeps
// the step from changing anything. The Operator turns its mig-manager on only where the label is missing.
func RegistrationLabels(settings layout.Settings, managed bool) map[string]string {
	labels := map[string]string{}
	if settings.Owner == "okenode" && managed {
		labels[layout.ManagerLabel] = "false"
	}
	if settings.Config != "" {
		labels[layout.ConfigLabel] = settings.Config
	}
	return labels
}
