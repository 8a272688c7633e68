package kube

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"okenode/agent/report"
)

// minQuiet keeps a heartbeat from following close on another write.
const minQuiet = time.Minute

// publish writes the annotations and the conditions in one patch, if either differs or a heartbeat is due.
func (r *Reporter) publish(ctx context.Context, c *client, node *corev1.Node, latest report.Report) (*corev1.Node, error) {
	var patch nodePatch
	patch.Metadata.Annotations = map[string]*string{}
	if latest.Phase != report.Starting { // half a look would only be noise
		for key, value := range map[string]string{report.PhaseKey: string(latest.Phase), report.VersionKey: r.Version, report.ReportKey: latest.Annotation()} {
			if node.Annotations[key] != value {
				patch.Metadata.Annotations[key] = &value
			}
		}
	}
	now, due := metav1.Now(), len(patch.Metadata.Annotations) > 0 || untilHeartbeat(node) <= 0
	for _, condition := range latest.Conditions() {
		want := corev1.NodeCondition{
			Type: corev1.NodeConditionType(condition.Type), Status: corev1.ConditionStatus(condition.Status),
			Reason: condition.Reason, Message: condition.Message, LastHeartbeatTime: now, LastTransitionTime: now,
		}
		have := find(node, condition.Type)
		if have.Status == want.Status {
			want.LastTransitionTime = have.LastTransitionTime
		}
		// While starting, Unknown stays as it is until there is a verdict.
		waits := latest.Phase == report.Starting && want.Status == corev1.ConditionUnknown
		due = due || have.Status != want.Status || !waits && (have.Reason != want.Reason || have.Message != want.Message)
		patch.Status.Conditions = append(patch.Status.Conditions, want)
	}
	if !due {
		return node, nil
	}
	return c.patch(ctx, patch, "status")
}

func find(node *corev1.Node, condition string) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return string(c.Type) == condition }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}

// untilHeartbeat gives each node its own second of the interval, by its name. A fleet's heartbeats
// are then even from the first, and no start or outage that they share can bring them together.
func untilHeartbeat(node *corev1.Node) time.Duration {
	if node == nil {
		return 0
	}
	last, sum := find(node, "GPUHealthy").LastHeartbeatTime.Time, sha256.Sum256([]byte(node.Name))
	if time.Until(last) > minQuiet { // the clock has gone back
		return 0
	}
	second := (time.Duration(binary.BigEndian.Uint32(sum[:])) * time.Second) % report.Heartbeat
	return time.Until(last.Add(minQuiet - second).Truncate(report.Heartbeat).Add(report.Heartbeat + second))
}
