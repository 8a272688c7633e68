package kube

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"okenode/agent/report"
)

// minQuiet keeps a heartbeat from following close on another write.
const minQuiet = time.Minute

// publish writes the annotations and the conditions in one patch, if either differs or a heartbeat is due.
func (r *Reporter) publish(
	ctx context.Context, c *client, node *corev1.Node, latest report.Report,
) (*corev1.Node, error) {
	var patch nodePatch
	var conditionsDiffer bool
	patch.Metadata.Annotations = r.changedAnnotations(node, latest)
	patch.Status.Conditions, conditionsDiffer = wantedConditions(node, latest)

	isNews := conditionsDiffer || len(patch.Metadata.Annotations) > 0
	heartbeatIsDue := untilHeartbeat(node) <= 0
	if !isNews && !heartbeatIsDue {
		return node, nil
	}
	if err := r.awaitTurn(ctx, c.updates); err != nil {
		return nil, err
	}
	return c.patchAtOnce(ctx, patch, "status")
}

func (r *Reporter) changedAnnotations(node *corev1.Node, latest report.Report) map[string]*string {
	if latest.Phase == report.Starting { // a report with half of its results would only be noise
		return nil
	}
	wanted := map[string]string{
		report.PhaseKey:   string(latest.Phase),
		report.VersionKey: r.Version,
		report.ReportKey:  latest.Annotation(),
	}
	changed := map[string]*string{}
	for key, value := range wanted {
		if node.Annotations[key] != value {
			changed[key] = &value
		}
	}
	return changed
}

// wantedConditions returns all of ours, and whether any differs from the Node's.
func wantedConditions(node *corev1.Node, latest report.Report) (all []corev1.NodeCondition, differ bool) {
	now := metav1.Now()
	for _, condition := range latest.Conditions() {
		have := conditionOf(node, condition.Type)
		want := corev1.NodeCondition{
			Type:               corev1.NodeConditionType(condition.Type),
			Status:             corev1.ConditionStatus(condition.Status),
			Reason:             condition.Reason,
			Message:            condition.Message,
			LastHeartbeatTime:  now,
			LastTransitionTime: have.LastTransitionTime,
		}
		// While the daemon starts, Unknown keeps its words until there is a verdict.
		awaitsVerdict := latest.Phase == report.Starting && want.Status == corev1.ConditionUnknown
		reworded := have.Reason != want.Reason || have.Message != want.Message
		switch {
		case have.Status != want.Status:
			want.LastTransitionTime, differ = now, true
		case reworded && !awaitsVerdict:
			differ = true
		}
		all = append(all, want)
	}
	return all, differ
}

// conditionOf returns an empty condition if the Node lacks it.
func conditionOf(node *corev1.Node, name string) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if string(condition.Type) == name {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// untilHeartbeat gives each node its own second of the interval, by its name. A fleet's heartbeats
// are then even from the first, and no start or outage that they share can bring them together.
func untilHeartbeat(node *corev1.Node) time.Duration {
	last := conditionOf(node, "GPUHealthy").LastHeartbeatTime.Time
	if time.Until(last) > minQuiet { // the clock has gone back
		return 0
	}
	hash := sha256.Sum256([]byte(node.Name))
	ownSecond := (time.Duration(binary.BigEndian.Uint32(hash[:])) * time.Second) % report.Heartbeat
	nextInterval := last.Add(minQuiet - ownSecond).Truncate(report.Heartbeat).Add(report.Heartbeat)
	return time.Until(nextInterval.Add(ownSecond))
}
