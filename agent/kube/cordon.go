package kube

import (
	"bytes"
	"context"

	corev1 "k8s.io/api/core/v1"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/bootstrap/oke"
)

// retaken reports whether someone else has set the unschedulable flag. That shows an uncordon and a new cordon
// that both came while we were not watching.
func retaken(node *corev1.Node) bool {
	for _, entry := range node.ManagedFields {
		if entry.Manager == component || entry.FieldsV1 == nil {
			continue
		}
		if bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`)) {
			return true
		}
	}
	return false
}

// cordonOf returns what the Node alone tells of its cordon.
func cordonOf(node *corev1.Node) lifecycle.Node {
	n := lifecycle.Node{Name: node.Name, Retaken: retaken(node)}
	n.Cordon, n.Record = lifecycle.Read(node.Spec.Unschedulable, node.Annotations)
	return n
}

// isJoining reports whether okenode has joined this machine, and has not written to its Node yet.
func (r *Reporter) isJoining(node *corev1.Node) bool {
	return node.Annotations[report.VersionKey] == "" && oke.Ours(r.Kubelet.Host)
}

// applyDecision carries out lifecycle's decision, on the very version of the Node that it was made for.
func (r *Reporter) applyDecision(
	ctx context.Context, c *client, node *corev1.Node, m lifecycle.Machine,
) (*corev1.Node, error) {
	if r.Policy == "" {
		return node, nil
	}
	have := cordonOf(node)
	have.Joining = r.isJoining(node)
	have.Pods = r.pods.follow(ctx, c, have)
	want := lifecycle.Decide(r.Policy, have, m)
	record := want.Record.Encode()
	if want.Cordon == have.Cordon && record == node.Annotations[lifecycle.RecordKey] {
		return node, nil
	}
	var patch nodePatch
	patch.Metadata.ResourceVersion = node.ResourceVersion
	patch.Metadata.Annotations = map[string]*string{
		lifecycle.MarkKey:   orRemoved(want.Mark),
		lifecycle.RecordKey: orRemoved(record),
		report.VersionKey:   &r.Version,
	}
	if want.On != have.On {
		patch.Spec.Unschedulable = &want.On
	}
	limit := c.updates
	if want.On && !have.On {
		limit = c.cordons
	}
	if err := r.awaitTurn(ctx, limit); err != nil {
		return nil, err
	}
	return c.patchAtOnce(ctx, patch)
}

// orRemoved has a patch remove a label or an annotation that is empty.
func orRemoved(value string) *string {
	if value == "" {
		return nil
	}
	return &value
}
