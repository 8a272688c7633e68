package kube

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"okenode/agent/lifecycle"
)

const (
	// evictionReason is what the API server puts in a pod's DisruptionTarget condition before it evicts the pod.
	evictionReason = "EvictionByEvictionAPI"
	// podRetry is for a list or a watch of the pods that has failed.
	podRetry = 10 * time.Second
)

// podWatch follows the Node's pods while a cordon of ours could lift by itself, to see someone else's drain.
// The Reporter's goroutine owns it.
type podWatch struct {
	events  watch.Interface
	present map[types.UID]bool
	seen    lifecycle.Pods
	// failedAt is when the last try to start it failed.
	failedAt time.Time
}

// follow starts or stops the watch as the cordon needs, and returns what it has seen.
func (w *podWatch) follow(ctx context.Context, c *client, node lifecycle.Node) lifecycle.Pods {
	if !node.WatchesPods() {
		w.stop()
		return w.seen
	}
	if w.events == nil && time.Since(w.failedAt) >= podRetry {
		if err := w.start(ctx, c, node.Record); err != nil {
			// The cordon stays as it is, and the conditions still go out.
			*w = podWatch{failedAt: time.Now()}
		}
	}
	return w.seen
}

func (w *podWatch) start(ctx context.Context, c *client, record lifecycle.Record) error {
	// Pods that have ended count too: only a pod that is removed can have been evicted.
	ownPods := func() *rest.Request {
		return c.rest.Get().Resource("pods").Param("fieldSelector", "spec.nodeName="+c.credential.Node).MaxRetries(0)
	}
	var list corev1.PodList
	if err := ownPods().Timeout(requestTimeout).Do(ctx).Into(&list); err != nil {
		return err
	}
	events, err := ownPods().Param("watch", "true").Param("resourceVersion", list.ResourceVersion).Watch(ctx)
	if err != nil {
		return err
	}
	*w = podWatch{events: events, present: map[types.UID]bool{}, seen: lifecycle.Pods{Known: true}}
	for i := range list.Items {
		w.see(watch.Added, &list.Items[i])
	}
	// Without a record, only a pod that is still there shows that nobody has drained the node.
	emptyWithoutRecord := !record.Exists() && w.seen.Count == 0
	w.seen.GoneUnseen = w.seen.Count < record.Pods || emptyWithoutRecord
	return nil
}

func (w *podWatch) stop() {
	if w.events != nil {
		w.events.Stop()
	}
	*w = podWatch{}
}

// changes is nil, and so never ready, while nothing is watched.
func (w *podWatch) changes() <-chan watch.Event {
	if w.events == nil {
		return nil
	}
	return w.events.ResultChan()
}

// retry is ready when a start that has failed is due again.
func (w *podWatch) retry() <-chan time.Time {
	if w.failedAt.IsZero() {
		return nil
	}
	return time.After(podRetry)
}

// take handles what came from changes. A watch that has ended is started anew after a while.
func (w *podWatch) take(event watch.Event) {
	if pod, isPod := event.Object.(*corev1.Pod); isPod {
		w.see(event.Type, pod)
		return
	}
	w.stop()
	w.failedAt = time.Now()
}

func (w *podWatch) see(change watch.EventType, pod *corev1.Pod) {
	if !drainEvicts(pod) {
		return
	}
	if change == watch.Deleted {
		delete(w.present, pod.UID)
	} else {
		w.present[pod.UID] = true
	}
	w.seen.Count = len(w.present)
	evicted := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		disrupted := c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
		return disrupted && c.Reason == evictionReason
	})
	if evicted && w.seen.Evicted == "" {
		w.seen.Evicted = pod.Namespace + "/" + pod.Name
	}
}

// drainEvicts is false for a DaemonSet's pod and a static one.
func drainEvicts(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return true
	}
	return owner.Kind != "DaemonSet" && owner.Kind != "Node"
}
