package kube

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"okenode/agent/report"
)

// The Node's annotations.
const (
	phaseKey   = "okenode.io/phase"
	versionKey = "okenode.io/version"
	reportKey  = "okenode.io/report"
	cordonKey  = "okenode.io/cordon"
	labelsKey  = "okenode.io/labels"
)

// A heartbeat comes after minHeartbeat and up to half as long again, which spreads a fleet's.
const minHeartbeat = 5 * time.Minute

// publish writes the annotations and the conditions in one patch, if either differs or a heartbeat is due.
func (r *Reporter) publish(ctx context.Context, c *client, node *corev1.Node, latest report.Report) (*corev1.Node, error) {
	var patch nodePatch
	patch.Metadata.Annotations = map[string]*string{}
	if latest.Phase != report.Starting { // half a look would only be noise
		for key, value := range map[string]string{phaseKey: string(latest.Phase), versionKey: r.Version, reportKey: latest.Annotation()} {
			if node.Annotations[key] != value {
				patch.Metadata.Annotations[key] = &value
			}
		}
	}
	now, due := metav1.Now(), len(patch.Metadata.Annotations) > 0 || r.untilHeartbeat(node) <= 0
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
	r.heartbeat = 0
	return c.patch(ctx, patch, "status")
}

func find(node *corev1.Node, condition string) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return string(c.Type) == condition }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}

func (r *Reporter) untilHeartbeat(node *corev1.Node) time.Duration {
	if node == nil {
		return 0
	}
	if r.heartbeat == 0 {
		r.heartbeat = wait.Jitter(minHeartbeat, 0.5)
	}
	return r.heartbeat - time.Since(find(node, "GPUHealthy").LastHeartbeatTime.Time).Abs()
}
