package kube

import (
	"context"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"okenode/agent/report"
	"okenode/bootstrap/oke"
	"okenode/probes/instance"
)

// gfdLabel is on a Node whose nvidia.com labels GPU Feature Discovery keeps.
const gfdLabel = "nvidia.com/gfd.timestamp"

// relabel returns the patch that gives the Node the wanted labels. An annotation holds what we last
// wrote, so that a label that anyone has since changed or removed is theirs.
func relabel(node *corev1.Node, want, registered map[string]string) (patch nodePatch) {
	written, annotated := node.Annotations[report.LabelsKey]
	last := oke.ParsePairs(written)
	if !annotated { // kubelet sets no label on a Node that was there before it
		maps.Copy(last, registered)
		maps.DeleteFunc(last, func(key, _ string) bool { return node.Labels[key] == "" })
	}
	labels, all := map[string]*string{}, maps.Clone(last)
	maps.Copy(all, want)
	for key := range all {
		have, value := node.Labels[key], want[key]
		switch {
		case have == value && last[key] == "": // someone else has set it first
		case have != last[key], node.Labels[gfdLabel] != "" && strings.HasPrefix(key, "nvidia.com/"):
		case value == "" && want != nil && strings.HasPrefix(key, instance.TopologyPrefix): // the metadata was away
		case value == "":
			labels[key] = nil
			delete(last, key)
		case value != have && (value != instance.NoTopology || have == ""):
			labels[key], last[key] = &value, value
		}
	}
	if now := strings.Join(oke.Pairs(last), ","); len(labels) > 0 || !annotated && len(last) > 0 {
		patch.Metadata.Labels, patch.Metadata.Annotations = labels, map[string]*string{report.LabelsKey: &now}
		patch.Metadata.ResourceVersion = node.ResourceVersion
	}
	return patch
}

// label has a patch of its own, so that a policy that forbids labels costs nothing else.
func (r *Reporter) label(ctx context.Context, c *client, node *corev1.Node) (*corev1.Node, error) {
	if r.Labels == nil {
		return node, nil
	}
	want, registered := r.Labels()
	if want == nil || maps.Equal(want, r.refusedLabels) {
		return node, nil
	}
	patch := relabel(node, want, registered)
	if patch.Metadata.Annotations == nil {
		return node, nil
	}
	patched, err := c.patch(ctx, patch)
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		r.refusedLabels = want
		return node, nil
	} else if apierrors.IsInternalError(err) { // a webhook is down; the next round tries again
		return node, nil
	}
	return patched, err
}
