package kube

import (
	"bytes"
	"context"

	corev1 "k8s.io/api/core/v1"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
)

func cordonOf(node *corev1.Node) lifecycle.Cordon {
	return lifecycle.Cordon{On: node.Spec.Unschedulable, Mark: node.Annotations[report.CordonKey]}
}

// retaken sees an uncordon and a new cordon that both came while we were not watching.
func retaken(node *corev1.Node) bool {
	for _, entry := range node.ManagedFields {
		if entry.Manager != component && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`)) {
			return true
		}
	}
	return false
}

func cordonedBy(node *corev1.Node) string {
	if c := cordonOf(node); c.On && c.Ours() && !retaken(node) {
		return c.Mark
	} else if c.On {
		return report.CordonOther
	}
	return ""
}

func (r *Reporter) joining(node *corev1.Node) bool {
	return node.Annotations[report.VersionKey] == "" && r.WeJoined()
}

// cordon carries out lifecycle's decision, on the very Node that it was made for.
func (r *Reporter) cordon(ctx context.Context, c *client, node *corev1.Node) (*corev1.Node, error) {
	if r.Policy == "" {
		return node, nil
	}
	have := lifecycle.Node{Cordon: cordonOf(node), Retaken: retaken(node), Joining: r.joining(node), Changing: r.Changing != nil && r.Changing(node.Labels)}
	want := lifecycle.Decide(r.Policy, have, r.Report().Checks)
	if lifting := have.On && !want.On; want == have.Cordon || lifting && r.Upgrading != nil && r.Upgrading() {
		return node, nil
	}
	var patch nodePatch
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = node.ResourceVersion, map[string]*string{report.CordonKey: nil, report.VersionKey: &r.Version}
	if want.Mark != "" {
		patch.Metadata.Annotations[report.CordonKey] = &want.Mark
	}
	if want.On != have.On {
		patch.Spec.Unschedulable = &want.On
	}
	return c.patch(ctx, patch)
}
