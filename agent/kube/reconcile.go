package kube

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"okenode/agent/lifecycle"
	"okenode/probes/cluster"
	"okenode/probes/result"
)

// foreign returns the instance that the Node belongs to, if that is not this one.
func foreign(node *corev1.Node, instance string) string {
	if id := strings.TrimPrefix(node.Spec.ProviderID, "oci://"); instance != "" && id != instance {
		return id
	}
	return ""
}

// reconcile compares with the Node as it is, so a new Node of the same name gets everything again.
func (r *Reporter) reconcile(ctx context.Context, c *client, node *corev1.Node) (*corev1.Node, error) {
	name := c.credential.Node
	if node == nil {
		r.pods.stop()
		r.Observe(r.absent(name), "", lifecycle.Status{})
		return nil, nil
	}
	if id := foreign(node, r.Instance); id != "" {
		r.Observe(result.Blocked.Because(ReasonNodeOfOtherInstance, "the Node %s belongs to %s, and this is %s", name, id, r.Instance).
			Fix("If that instance is gone, `kubectl delete node %s`, then `systemctl restart kubelet` here.", name), "", lifecycle.Status{})
		return node, nil
	}
	r.seen, r.absentSince = true, time.Time{}
	r.events.client.Store(c)
	r.Offers.see(c, node)
	if r.Follow != nil {
		var taints []string
		for _, taint := range node.Spec.Taints {
			taints = append(taints, taint.Key)
		}
		r.Follow(name, node.Labels, taints)
	}
	finding := result.OK.Say("the Node %s exists", name)
	// The cordon comes first: our annotations end a Node's time as a new one.
	machine := r.machine(node)
	patched, err := r.cordon(ctx, c, node, machine)
	// A webhook that is down must not hold back the conditions. Only a new Node waits, as it has one chance of its cordon.
	broken := apierrors.IsInternalError(err) && !r.joining(node)
	if broken || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		finding = result.Warning.Because(ReasonCordonRefused, "the cluster does not let this node set its own cordon: %v", err).
			Fix("Allow it, or set health.cordon to never and act on the conditions.")
		patched, err = node, nil
	}
	if err == nil {
		node = patched
		r.Observe(finding, name, lifecycle.Explain(cordonOf(node), machine))
		patched, err = r.publish(ctx, c, node, r.Report())
	}
	if err == nil {
		node = patched
		patched, err = r.label(ctx, c, node)
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) { // the watch brings what happened
		return node, nil
	}
	return patched, err
}

func (r *Reporter) absent(name string) result.Finding {
	if r.absentSince.IsZero() {
		r.absentSince = time.Now()
	}
	switch {
	case r.onSpare: // the machine has lost its disks, and may be about to join again
		return result.Pending.Because(cluster.ReasonNotJoined, "kubelet has no credential, and the cluster has no Node %s", name)
	case r.seen:
		return result.Blocked.Because(ReasonNodeDeleted, "the Node %s was deleted from the cluster", name).
			Fix("okenode does not undo that. To rejoin, `systemctl restart kubelet`.")
	case time.Since(r.absentSince) >= registerWait:
		return result.Blocked.Because(ReasonNodeMissing, "kubelet has a credential, and the cluster has no Node %s: it was deleted, or kubelet cannot register", name).
			Fix("See `journalctl -u kubelet`. To register again, `systemctl restart kubelet`.")
	}
	return result.Waiting.Because(ReasonNodeNotSeen, "kubelet has not registered the Node %s yet", name)
}
