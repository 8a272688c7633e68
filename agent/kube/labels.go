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

// relabel returns the patch that gives the Node the wanted labels; nil removes all of ours. An annotation
// holds what we last wrote, so that a label that anyone has since changed or removed is theirs.
func relabel(node *corev1.Node, want, registered map[string]string) nodePatch {
	written, annotated := node.Annotations[report.LabelsKey]
	ours := oke.ParsePairs(written)
	if !annotated { // kubelet sets no label on a Node that was there before it
		maps.Copy(ours, registered)
		maps.DeleteFunc(ours, func(key, _ string) bool { return node.Labels[key] == "" })
	}
	concerned := maps.Clone(ours)
	maps.Copy(concerned, want)

	changes := map[string]*string{}
	for key := range concerned {
		have, value := node.Labels[key], want[key]
		switch {
		case isSomeoneElses(node, key, ours), value == have:
		case want != nil && wouldLoseTopology(key, have, value):
		case value == "":
			changes[key] = nil
			delete(ours, key)
		default:
			changes[key], ours[key] = &value, value
		}
	}

	var patch nodePatch
	needsFirstAnnotation := !annotated && len(ours) > 0
	if len(changes) > 0 || needsFirstAnnotation {
		annotation := strings.Join(oke.Pairs(ours), ",")
		patch.Metadata.Labels = changes
		patch.Metadata.Annotations = map[string]*string{report.LabelsKey: &annotation}
		patch.Metadata.ResourceVersion = node.ResourceVersion
	}
	return patch
}

// isSomeoneElses reports whether another writer has set, changed or removed the label, or keeps it.
func isSomeoneElses(node *corev1.Node, key string, ours map[string]string) bool {
	keptByGFD := node.Labels[gfdLabel] != "" && strings.HasPrefix(key, "nvidia.com/")
	return keptByGFD || node.Labels[key] != ours[key]
}

// wouldLoseTopology is for when the metadata service was away: what it said earlier still holds.
func wouldLoseTopology(key, have, value string) bool {
	if value == "" {
		return strings.HasPrefix(key, instance.TopologyPrefix) || key == instance.GPUMemoryFabricLabel
	}
	return value == instance.NoTopology && have != ""
}

// reconcileLabels has a patch of its own, so that a policy that forbids labels costs nothing else.
// It leaves a node that someone else has joined, where a new label could start or stop their pods.
func (r *Reporter) reconcileLabels(ctx context.Context, c *client, node *corev1.Node) (*corev1.Node, error) {
	want, h := r.intent.Labels, r.Kubelet.Host
	nothingToTry := want == nil || maps.Equal(want, r.refusedLabels)
	if nothingToTry || !oke.Ours(h) {
		return node, nil
	}
	patch := relabel(node, want, oke.Registered(h))
	if patch.Metadata.Annotations == nil {
		return node, nil
	}
	if err := r.awaitTurn(ctx, c.updates); err != nil {
		return nil, err
	}
	patched, err := c.patchAtOnce(ctx, patch)
	switch {
	case isRefusal(err):
		r.refusedLabels = want
		return node, nil
	case apierrors.IsInternalError(err): // a webhook is down; the next round tries again
		return node, nil
	}
	return patched, err
}
