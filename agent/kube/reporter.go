// Package kube keeps the report on the Node, with kubelet's own credential.
package kube

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"okenode/probes/cluster"
	"okenode/probes/result"
)

const (
	// registerWait is how long kubelet, once it has a credential, may take to create its Node.
	registerWait = 2 * time.Minute
	// rewatch bounds a watch, and so how long a replaced credential stays in use.
	rewatch    = 10 * time.Minute
	maxBackoff = 30 * time.Second
)

// Reporter watches the Node and keeps annotations on it. It never creates the Node.
type Reporter struct {
	Kubelet cluster.Kubelet
	// Cluster serves where kubelet's kubeconfig cannot be found.
	Cluster cluster.Settings
	// Name and Instance, if set, must be the Node's.
	Name, Instance string
	// Annotations returns the latest that the Node should have, so that no backlog can form.
	Annotations func() map[string]string
	// Changed signals that Annotations has something new, or that a credential may have come.
	Changed <-chan struct{}
	// Observe is given the cluster.node check, and the Node's name while that is there.
	Observe func(f result.Finding, node string)

	seen        bool
	absentSince time.Time
}

// Run returns when ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	backoff := time.Second
	for ctx.Err() == nil {
		started := time.Now()
		err := r.session(ctx)
		if time.Since(started) > maxBackoff {
			backoff = time.Second
		}
		var early <-chan struct{}
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, cluster.ErrNotJoined):
			r.Observe(result.Pending.Because("NotJoined", "%v", err), "")
			early = r.Changed
		case err != nil:
			r.Observe(explain(err), "")
		}
		delay := wait.Jitter(backoff/2, 1)
		if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
			delay += min(time.Duration(seconds)*time.Second, rewatch)
		}
		select {
		case <-ctx.Done():
		case <-early:
		case <-time.After(delay):
		}
		if backoff = min(2*backoff, maxBackoff); early != nil {
			backoff = 4 * time.Second // looking for the credential costs only a few stats
		}
	}
}

func explain(err error) result.Finding {
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return result.Unknown.Because("CredentialRefused", "the API server refuses kubelet's credential: %v", err).
			Fix("See `journalctl -u kubelet`, and check the clock. okenode takes up a renewed certificate by itself.")
	}
	// The URL and the local port differ on every try, and would make one outage look like many.
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return result.Of(err, result.Unknown, "APIUnreachable").
		Fix("Check the way to the cluster's endpoint. okenode sends its latest report when the API server is back.")
}

// session serves one credential and one watch. It returns nil when either should be renewed.
func (r *Reporter) session(ctx context.Context) error {
	credential, err := r.Kubelet.Credential()
	if err != nil {
		return err
	}
	if r.Name != "" && r.Name != credential.Node {
		r.Observe(result.Blocked.Because("NodeNameMismatch", "node.name is %s, and kubelet's certificate is for %s", r.Name, credential.Node).
			Fix("A Node cannot be renamed. Remove node.name or set it to %s, then `systemctl restart okenode`.", credential.Node), "")
		return nil
	}
	c, err := connect(credential, r.Cluster)
	if err != nil {
		return err
	}
	defer c.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	node, version, err := c.node(ctx)
	if err != nil {
		return err
	}
	events, err := c.watch(ctx, version)
	if err != nil {
		return err
	}
	defer events.Stop()
	renew := time.After(wait.Jitter(rewatch/2, 1))
	for {
		if now, err := r.Kubelet.Credential(); err != nil || !bytes.Equal(now.Cert, credential.Cert) {
			return err
		}
		if err := r.reconcile(ctx, c, node); err != nil {
			return err
		}
		var overdue <-chan time.Time
		if left := registerWait - time.Since(r.absentSince); node == nil && left > 0 {
			overdue = time.After(left)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-renew:
			return nil
		case <-overdue:
		case <-r.Changed:
		case event, open := <-events.ResultChan():
			if !open || event.Type == watch.Error {
				return nil
			}
			if node, _ = event.Object.(*corev1.Node); event.Type == watch.Deleted {
				node = nil
			}
		}
	}
}

// reconcile compares with the Node as it is, so a new Node of the same name gets everything again.
func (r *Reporter) reconcile(ctx context.Context, c *client, node *corev1.Node) error {
	name := c.credential.Node
	if node == nil {
		r.Observe(r.absent(name), "")
		return nil
	}
	if id := strings.TrimPrefix(node.Spec.ProviderID, "oci://"); id != "" && r.Instance != "" && id != r.Instance {
		r.Observe(result.Blocked.Because("NodeOfOtherInstance", "the Node %s belongs to %s, and this is %s", name, id, r.Instance).
			Fix("If that instance is gone, `kubectl delete node %s`, then `systemctl restart kubelet` here.", name), "")
		return nil
	}
	r.seen, r.absentSince = true, time.Time{}
	r.Observe(result.OK.Say("the Node %s exists", name), name)

	want := r.Annotations()
	for key, value := range want {
		if node.Annotations[key] == value {
			continue
		}
		if err := c.annotate(ctx, want); err != nil && !apierrors.IsNotFound(err) { // the watch brings a deletion
			return err
		}
		node.Annotations = want
		break
	}
	return nil
}

func (r *Reporter) absent(name string) result.Finding {
	if r.absentSince.IsZero() {
		r.absentSince = time.Now()
	}
	switch {
	case r.seen:
		return result.Blocked.Because("NodeDeleted", "the Node %s was deleted from the cluster", name).
			Fix("okenode does not undo that. To rejoin, `systemctl restart kubelet`.")
	case time.Since(r.absentSince) >= registerWait:
		return result.Blocked.Because("NodeMissing", "kubelet has a credential, and the cluster has no Node %s: it was deleted, or kubelet cannot register", name).
			Fix("See `journalctl -u kubelet`. To register again, `systemctl restart kubelet`.")
	}
	return result.Waiting.Because("NodeNotSeen", "kubelet has not registered the Node %s yet", name)
}
