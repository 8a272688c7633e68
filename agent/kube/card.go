package kube

import (
	"context"
	"encoding/json"

	"okenode/agent/request"
	"okenode/probes/cluster"
)

// Credential is kubelet's, with the config's CA if kubelet's kubeconfig names none.
func (n Node) Credential() (cluster.Credential, error) {
	credential, err := n.Kubelet.Credential()
	if err != nil || len(credential.CA) > 0 {
		return credential, err
	}
	ca, err := cluster.ParseCA([]byte(n.Cluster.CA))
	if err == nil {
		credential.CA = ca.PEM()
	}
	return credential, err
}

// ShowCard puts the machine's signed fabric addresses on its Node. Whoever has asked for them takes them off.
func (n Node) ShowCard(ctx context.Context, card request.Card) error {
	encoded, _ := json.Marshal(card) // it holds only bytes
	var patch nodePatch
	patch.Metadata.Annotations = map[string]*string{request.CardKey: new(string(encoded))}
	return n.with(func(c *client) error {
		return c.patch(ctx, patch)
	})
}
