// Package kube keeps the report on the Node, with kubelet's own credential.
package kube

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes/cluster"
	"okenode/probes/result"
)

const (
	// registerWait is how long kubelet, once it has a credential, may take to create its Node.
	registerWait = 2 * time.Minute
	// rewatch bounds a watch, and so how long a replaced credential stays in use.
	rewatch    = 10 * time.Minute
	maxBackoff = 30 * time.Second
	// registerPoll is short, since a Node that may need a cordon follows its credential within moments.
	registerPoll = 50 * time.Millisecond
)

// Reporter watches the Node and keeps the report on it. It never creates the Node.
type Reporter struct {
	Kubelet cluster.Kubelet
	// Cluster serves where kubelet's kubeconfig cannot be found.
	Cluster cluster.Settings
	// Name and Instance, if set, must be the Node's.
	Name, Instance string
	// Version is okenode's.
	Version string
	// Report returns the latest, so that no backlog can form.
	Report func() report.Report
	// Events wait here until there is a Node.
	Events <-chan result.Notice
	// Policy is health.cordon; without one the cordon is left alone. WeJoined tells a node that we joined.
	Policy   string
	WeJoined func() bool
	// Upgrading, if set, keeps a cordon of ours on: it may be all that keeps the node drained.
	Upgrading func() bool
	// PausedByHand, if set, tells of an `okenode pause`.
	PausedByHand func() bool
	// Changing, if set, tells from the Node's labels whether its GPUs are being cut anew.
	Changing func(labels map[string]string) bool
	// Labels, if set, returns the hardware's or nil, and those that the Node has registered with.
	Labels func() (now, registered map[string]string)
	// Follow, if set, is given the Node's labels and the keys of its taints.
	Follow func(node string, labels map[string]string, taints []string)
	// Offers, if set, judges which GPUs the Node offers.
	Offers *Offers
	// KeepSpare, if set, is given each new credential for SparePath.
	KeepSpare func(pem string)
	// Changed signals that Report has something new, or that a credential may have come.
	Changed <-chan struct{}
	// Observe is given the cluster.node check and, while the Node is there, its name and its cordon.
	Observe func(f result.Finding, node string, cordon lifecycle.Status)

	seen        bool
	absentSince time.Time
	// credential is the last that could be read.
	credential cluster.Credential
	// onSpare is set while that is the copy on the boot volume, and spareRefused once the cluster has refused the copy.
	onSpare, spareRefused bool
	events                *recorder
	pods                  podWatch
	// refusedLabels are the last that the cluster would not take.
	refusedLabels map[string]string
}

// Run returns when ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	r.events = &recorder{}
	go r.events.run(ctx, r.Events)
	go r.Offers.run(ctx)
	backoff := time.Second
	for ctx.Err() == nil {
		started := time.Now()
		err := r.session(ctx)
		if r.onSpare && apierrors.IsUnauthorized(err) { // it has expired
			r.credential, r.onSpare, r.spareRefused, err = cluster.Credential{}, false, true, cluster.ErrNotJoined
		}
		if time.Since(started) > maxBackoff {
			backoff = time.Second
		}
		var early <-chan struct{}
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, cluster.ErrNotJoined):
			r.Observe(result.Pending.Because(cluster.ReasonNotJoined, "%v", err), "", lifecycle.Status{})
			early = r.Changed
		case err != nil:
			r.Observe(explain(err), "", lifecycle.Status{})
		}
		delay := wait.Jitter(backoff/2, 1)
		if early != nil && r.Kubelet.JustBootstrapped() {
			delay = registerPoll
		}
		if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
			delay += min(time.Duration(seconds)*time.Second, rewatch)
		}
		select {
		case <-ctx.Done():
		case <-early:
		case <-time.After(delay):
		}
		if backoff = min(2*backoff, maxBackoff); early != nil {
			backoff = time.Second // looking for the credential costs only a few stats
		}
	}
}

func explain(err error) result.Finding {
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return result.Unknown.Because(ReasonCredentialRefused, "the API server refuses kubelet's credential: %v", err).
			Fix("See `journalctl -u kubelet`, and check the clock. okenode takes up a renewed certificate by itself.")
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return result.Unknown.Because(cluster.ReasonClockSkew, "by this machine's clock the API server's certificate is not valid: it holds from %s to %s",
			invalid.Cert.NotBefore.Format(time.DateTime), invalid.Cert.NotAfter.Format(time.DateTime)).
			Fix("Set the clock: see `chronyc tracking` or `timedatectl`. If it is right, the cluster's certificate has expired.")
	}
	// The URL and the local port differ on every try, and would make one outage look like many.
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return result.Of(err, result.Unknown, ReasonAPIUnreachable).
		Fix("Check the way to the cluster's endpoint. okenode sends its latest report when the API server is back.")
}

// session serves one credential and one watch. It returns nil when either should be renewed.
func (r *Reporter) session(ctx context.Context) error {
	credential, err := r.currentCredential()
	if err != nil {
		return err
	}
	if r.Name != "" && r.Name != credential.Node {
		r.Observe(result.Blocked.Because(ReasonNodeNameMismatch, "node.name is %s, and kubelet's certificate is for %s", r.Name, credential.Node).
			Fix("A Node cannot be renamed. Remove node.name or set it to %s, then `systemctl restart okenode`.", credential.Node), "", lifecycle.Status{})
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
	defer r.pods.stop()
	renew := time.After(wait.Jitter(rewatch/2, 1))
	for {
		if node, err = r.reconcile(ctx, c, node); err != nil {
			return err
		}
		if now, err := r.currentCredential(); err != nil || !bytes.Equal(now.Cert, credential.Cert) {
			return err
		}
		var due <-chan time.Time
		if left := registerWait - time.Since(r.absentSince); node == nil && left > 0 {
			due = time.After(left)
		} else if left := untilHeartbeat(node); left > 0 {
			due = time.After(left)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-renew:
			return nil
		case <-due:
		case <-r.Changed:
		case <-r.pods.retry():
		case event := <-r.pods.changes():
			r.pods.take(event)
		case event, open := <-events.ResultChan():
			if !open || event.Type == watch.Error {
				return nil
			}
			if latest, _ := event.Object.(*corev1.Node); event.Type == watch.Deleted {
				node = nil
			} else if !older(latest, node) {
				node = latest
			}
		}
	}
}

// older is for a watch that is behind the answer to our own patch.
func older(a, b *corev1.Node) bool {
	if a == nil || b == nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order < 0
}
