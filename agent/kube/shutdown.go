package kube

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"okenode/agent/report"
	"okenode/probes/cluster"
)

// shutdownTimeout keeps an API outage from holding up a stop.
const shutdownTimeout = 5 * time.Second

// ReportShutdown is for after Run. It sets the conditions to Unknown, so that a last "healthy" does not stay.
func (r *Reporter) ReportShutdown() error {
	if !r.sawNode {
		return nil
	}
	r.takeLatestIntent()
	always := func(*corev1.Node) bool { return true }
	return r.publishLast(context.Background(), r.intent.Report.Stop(), always)
}

// Withdraw is ReportShutdown on behalf of a daemon that has died. It leaves a Node alone that already says so,
// or that okenode does not report on.
func (r *Reporter) Withdraw(ctx context.Context, last report.Report) error {
	r.credentials = credentials{kubelet: r.Kubelet}
	_, err := r.credentials.current()
	if errors.Is(err, cluster.ErrNotJoined) {
		return nil
	}
	if err != nil {
		return err
	}
	return r.publishLast(ctx, last, showsARunningDaemon)
}

func showsARunningDaemon(node *corev1.Node) bool {
	phase := report.Phase(node.Annotations[report.PhaseKey])
	hasLivePhase := phase != "" && phase != report.Stopped
	// A daemon that is still starting writes its conditions, and not yet its phase.
	hasVerdict := slices.ContainsFunc(report.ConditionNames(), func(name string) bool {
		status := conditionOf(node, name).Status
		return status == corev1.ConditionTrue || status == corev1.ConditionFalse
	})
	return hasLivePhase || hasVerdict
}

func (r *Reporter) publishLast(ctx context.Context, last report.Report, needsIt func(*corev1.Node) bool) error {
	ctx, cancel := context.WithTimeout(ctx, shutdownTimeout)
	defer cancel()
	c, err := connect(r.credentials.last, r.Cluster)
	if err != nil {
		return err
	}
	defer c.close()
	node, _, err := c.node(ctx)
	if err != nil || node == nil {
		return err
	}
	if otherInstance(node, r.Instance) == "" && needsIt(node) {
		_, err = r.publish(ctx, c, node, last)
	}
	return err
}
