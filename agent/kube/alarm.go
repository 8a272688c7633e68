package kube

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
)

// alarmTimeout is the most that the cordon waits for the condition.
const alarmTimeout = 50 * time.Millisecond

// raiseAlarm sets the conditions that a new fault turns False, ahead of the cordon and the report. The API server
// takes no patch of both spec and status, and makes one of two that come together start again.
// It returns the Node as it was if the write fails or is slow: the report's write then has the conditions.
func (r *Reporter) raiseAlarm(ctx context.Context, c *client, node *corev1.Node) *corev1.Node {
	r.takeLatestIntent()
	latest := r.intent.Report
	wasInService := node.Annotations[report.PhaseKey] == string(report.Ready) && !node.Spec.Unschedulable
	cordonFollows := r.Policy == lifecycle.Always && latest.Phase == report.Unhealthy
	if !wasInService || !cordonFollows {
		return node
	}
	var patch nodePatch
	wanted, _ := wantedConditions(node, latest)
	patch.Status.Conditions = slices.DeleteFunc(wanted, func(want corev1.NodeCondition) bool {
		wasFalse := conditionOf(node, string(want.Type)).Status == corev1.ConditionFalse
		return wasFalse || want.Status != corev1.ConditionFalse
	})
	if len(patch.Status.Conditions) == 0 {
		return node
	}

	ctx, cancel := context.WithTimeout(ctx, alarmTimeout)
	defer cancel()
	// A fault has one such write, so it needs no rate limit.
	patched, err := c.patchAtOnce(ctx, patch, "status")
	if err != nil {
		return node
	}
	return patched
}
