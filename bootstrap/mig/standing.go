package mig

import (
	"context"

	"okenode/bootstrap/oke"
	"okenode/probes/cluster"
	"okenode/probes/host"
)

// Standing is what is asked for, and of whom.
type Standing struct {
	Config string `json:"config,omitempty"`
	// Source is the label or the config key that names it.
	Source string `json:"source,omitempty"`
	State  string `json:"state,omitempty"`
	// Aside says why okenode leaves MIG to someone else.
	Aside string `json:"aside,omitempty"`

	// labels are the Node's, or nil where away says why it could not be asked.
	labels map[string]string
	away   error
}

// Standing asks the Node, and falls back on what it last said.
func (s *Step) Standing(ctx context.Context, h *host.Host) Standing {
	stored, err := requestFile.Load(h)
	if err != nil { // until the Node says it again, or a boot would go back to the config's layout
		last := reachedFile.LoadOrZero(h)
		stored.Config = last.Config
	}
	labels := map[string]string{ConfigLabel: stored.Config, ManagerLabel: stored.Manager}
	st := Standing{away: cluster.ErrNotJoined}
	if s.Cluster != nil {
		if st.labels, _, st.away = s.Cluster.Labels(ctx); st.away == nil {
			labels = st.labels
		}
	}
	if st.Config, st.Source, st.State = labels[ConfigLabel], "the label "+ConfigLabel, labels[StateLabel]; st.Config == "" {
		st.Config, st.Source = s.Settings.Config, "gpu.mig.config"
	}
	const claim = "to give it to okenode, label the Node " + ManagerLabel + "=false"
	switch {
	case s.Settings.Owner == "operator":
		st.Aside = "gpu.mig.owner is operator"
	case managed(labels):
		st.Aside = "the GPU Operator's mig-manager is on here; " + claim
	case labels[ManagerLabel] == "" && (oke.TakenOver(s.Kubelet) || h.Exists(cluster.KubeletConfig) && !oke.Ours(h)): // at boot the credential may not be mounted yet
		st.Aside = "okenode did not join this node, so MIG may be someone else's; " + claim
	}
	return st
}
