package kube

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"okenode/agent/holds"
	"okenode/agent/lifecycle"
	"okenode/agent/request"
	"okenode/probes/result"
)

// otherInstance returns the instance that the Node belongs to, if that is not this one.
func otherInstance(node *corev1.Node, instance string) string {
	id := strings.TrimPrefix(node.Spec.ProviderID, "oci://")
	if instance == "" || id == instance {
		return ""
	}
	return id
}

// reconcile returns the Node as it is after our writes. It compares with the Node itself, and remembers no
// earlier write, so a new Node of the same name gets everything again.
func (r *Reporter) reconcile(ctx context.Context, c *client, node *corev1.Node) (*corev1.Node, error) {
	if node == nil {
		r.pods.stop()
		if r.absentSince.IsZero() {
			r.absentSince = time.Now()
		}
		r.tell(ctx, r.absentNode(c.credential.Node), nil)
		return nil, nil
	}
	if other := otherInstance(node, r.Instance); other != "" {
		r.tell(ctx, nodeOfOtherInstance(node.Name, other, r.Instance), nil)
		return node, nil
	}
	r.sawNode, r.absentSince = true, time.Time{}
	r.events.client.Store(c)
	if r.offers != nil {
		r.offers.see(c, node)
	}

	node = r.raiseAlarm(ctx, c, node)
	// The cordon comes before the report: once a Node has our report, it no longer counts as a new one.
	writes := []func(context.Context, *client, *corev1.Node) (*corev1.Node, error){
		r.reconcileCordon, r.reconcileReport, r.reconcileLabels,
	}
	for _, write := range writes {
		written, err := write(ctx, c, node)
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) { // the watch brings what happened
			return node, nil
		}
		if errors.Is(err, errSuperseded) { // the next round begins at once
			return node, nil
		}
		if err != nil {
			return nil, err
		}
		node = written
	}
	return node, nil
}

// reconcileCordon sets or lifts the cordon, and tells the daemon's loop how the Node then stands.
func (r *Reporter) reconcileCordon(ctx context.Context, c *client, node *corev1.Node) (*corev1.Node, error) {
	r.takeLatestIntent()
	facts := holds.Facts{
		Host:       r.Kubelet.Host,
		Report:     r.intent.Report,
		NodeLabels: node.Labels,
		CordonedBy: cordonOf(node).CordonedBy(),
		MIG:        r.MIG,
	}
	fromSources := holds.FromSources(facts)
	machine := holds.LiveMachine(facts, fromSources)

	finding := result.OK.Say("the Node %s exists", node.Name)
	patched, err := r.applyDecision(ctx, c, node, machine)
	// A webhook that is down must not hold back the conditions. Only a new Node waits, as it has one chance of
	// its cordon.
	webhookIsDown := apierrors.IsInternalError(err) && !r.isJoining(node)
	switch {
	case isRefusal(err) || webhookIsDown:
		finding = result.Warning.Because(ReasonCordonRefused,
			"the cluster does not let this node set its own cordon: %v", err)
	case err != nil:
		return nil, err
	default:
		node = patched
	}

	seen := SeenNode{
		Name:    node.Name,
		Labels:  node.Labels,
		Cordon:  lifecycle.Explain(cordonOf(node), machine),
		Holds:   fromSources,
		Request: node.Annotations[request.Key],
	}
	for _, taint := range node.Spec.Taints {
		seen.TaintKeys = append(seen.TaintKeys, taint.Key)
	}
	r.tell(ctx, finding, &seen)
	return node, nil
}

func (r *Reporter) reconcileReport(ctx context.Context, c *client, node *corev1.Node) (*corev1.Node, error) {
	return r.publish(ctx, c, node, r.intent.Report)
}

// isRefusal reports whether the cluster has answered that it will not take a write, so that repeating it is no use.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
