package roll

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	kubectldrain "k8s.io/kubectl/pkg/drain"

	"okenode/agent/fleet"
)

const (
	// deadPodWaitSeconds is for a pod that has been deleted, and whose kubelet will never say that it has ended.
	deadPodWaitSeconds = 60
	// saveTimeout is how long Ctrl-C waits for the count of pods to be saved.
	saveTimeout = 5 * time.Second
)

// evictionPause is the time between two rounds of evictions. It grows to kubectl's own.
var evictionPause = wait.Backoff{Duration: time.Second, Factor: 1.1, Cap: 5 * time.Second, Steps: math.MaxInt}

var errUndrainable = errors.New("it cannot be drained")

func (d *Driver) drainHelper(ctx context.Context, m fleet.Machine) *kubectldrain.Helper {
	helper := &kubectldrain.Helper{
		Ctx:                 ctx,
		Client:              d.Client,
		Force:               d.Drain.Force,
		DeleteEmptyDirData:  d.Drain.DeleteEmptyDirData,
		GracePeriodSeconds:  d.Drain.GracePeriod,
		IgnoreAllDaemonSets: true,
		Out:                 io.Discard,
		ErrOut:              io.Discard,
	}
	if m.KubeletSilent() {
		helper.SkipWaitForDeleteTimeoutSeconds = deadPodWaitSeconds
	}
	return helper
}

// evictable returns the pods that a drain must evict.
func (d *Driver) evictable(ctx context.Context, m fleet.Machine) ([]corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, errs := d.drainHelper(ctx, m).GetPodsForDeletion(m.Name)
	if list == nil {
		return nil, fmt.Errorf("cannot list its pods: %w", errs[0])
	}
	if len(errs) > 0 {
		return nil, fmt.Errorf("%w: %s", errUndrainable, fleet.Clean(utilerrors.NewAggregate(errs).Error()))
	}
	return list.Pods(), nil
}

// drain evicts one node's pods, so that disruption budgets hold. kubectl's own loop would wait without checking
// the cordon, and would not say which evictions were ours.
type drain struct {
	worker *worker
	// ctx ends at the drain's deadline or with a halt. Neither is an error here: fleet.Next says what follows.
	ctx    context.Context
	cancel context.CancelFunc
	watch  *podWatch
	pauses wait.Backoff
	// pods is the latest list, and evicted those whose eviction has been accepted.
	pods    []corev1.Pod
	evicted map[types.UID]bool
}

func (w *worker) newDrain(untilHalt context.Context, deadline time.Time) *drain {
	ctx, cancel := context.WithDeadline(untilHalt, deadline)
	return &drain{
		worker: w, ctx: ctx, cancel: cancel, watch: newPodWatch(w.Client, w.seen.Machine),
		pauses: evictionPause, evicted: map[types.UID]bool{},
	}
}

func (d *drain) stop() {
	d.watch.stop()
	d.cancel()
}

func (d *drain) pause() { d.watch.wait(d.ctx, d.pauses.Step()) }

// saveCount is the edit that keeps in the mark what the watch has seen.
func (d *drain) saveCount(_ *corev1.Node, m *fleet.Machine) error {
	d.watch.record(&m.Mark)
	return d.worker.task.CheckClaim(*m)
}

// listPods reads the Node after the pods, so that an empty list counts only if the cordon was still on.
func (d *drain) listPods() error {
	w := d.worker
	pods, listErr := d.watch.list(d.ctx, func() ([]corev1.Pod, error) { return w.evictable(d.ctx, w.seen.Machine) })
	editErr := w.edit(d.ctx, d.saveCount)
	select {
	case <-d.ctx.Done():
		w.seen.PodsProblem = "the drain was cut short"
		return nil
	default:
	}
	switch {
	case editErr != nil:
		return editErr
	case apierrors.IsForbidden(listErr):
		return listErr
	case listErr != nil:
		w.seen.PodsProblem = listErr.Error()
	default:
		d.pods = pods
		w.seen.Pods, w.seen.PodsProblem = podNames(pods), ""
	}
	return nil
}

// evictPods is one round of evictions, and the pause after it.
func (d *drain) evictPods() error {
	err := d.evictEach()
	d.watch.triedAll()
	if d.watch.differsFrom(d.worker.seen.Machine.Mark) {
		// Even after Ctrl-C, so that the next run knows which pods to expect.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(d.ctx), saveTimeout)
		_ = d.worker.edit(ctx, d.saveCount) // the next round tries again, and a stale count only keeps the cordon on
		cancel()
	}
	if err != nil && d.ctx.Err() == nil {
		return err
	}
	d.pause()
	return nil
}

// evictEach fails only if evictions are forbidden. A pod that is ending is evicted too, for --grace-period.
func (d *drain) evictEach() error {
	for _, pod := range d.pods {
		if d.evicted[pod.UID] || d.ctx.Err() != nil {
			continue
		}
		err := d.evict(pod)
		goesByItself := apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
		if goesByItself {
			continue
		}
		if apierrors.IsForbidden(err) {
			return err
		}
		// A disruption budget's refusal is certain. After any other error, the request may have arrived.
		if !apierrors.IsTooManyRequests(err) {
			d.watch.evictedByUs(pod)
		}
		d.evicted[pod.UID] = err == nil
		if err != nil && d.ctx.Err() == nil {
			d.worker.report("waits: cannot evict %s/%s yet: %v", pod.Namespace, pod.Name, err)
		}
	}
	return nil
}

// evict makes Ctrl-C wait for the answer, as only that tells whether the pod is still there.
func (d *drain) evict(pod corev1.Pod) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(d.ctx), requestTimeout)
	defer cancel()
	return d.worker.drainHelper(ctx, d.worker.seen.Machine).EvictPod(pod, policyv1.SchemeGroupVersion)
}

func podNames(pods []corev1.Pod) []string {
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Namespace+"/"+pod.Name)
	}
	return names
}
