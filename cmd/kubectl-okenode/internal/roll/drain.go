package roll

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/kubectl/pkg/drain"

	"okenode/cmd/kubectl-okenode/internal/fleet"
	"okenode/probes/host"
)

const (
	evictRetry = time.Second
	// deadPodWait is for a pod that has been deleted, and whose kubelet will never say that it has ended.
	deadPodWait = 60
)

var errUndrainable = errors.New("it cannot be drained")

// lines hands each line that is written to a function.
type lines func(string)

func (l lines) Write(p []byte) (int, error) {
	l(strings.TrimSpace(string(p)))
	return len(p), nil
}

func (r *Roll) drainer(ctx context.Context, m fleet.Machine) *drain.Helper {
	d := &drain.Helper{
		Ctx: ctx, Client: r.Client, Force: r.Force, DeleteEmptyDirData: r.DeleteEmptyDirData, GracePeriodSeconds: r.GracePeriod, IgnoreAllDaemonSets: true,
		EvictErrorRetryDelay: evictRetry, Out: io.Discard, ErrOut: lines(func(line string) { r.say(m.String(), "waits: %s", line) }),
	}
	if m.Silent() {
		d.SkipWaitForDeleteTimeoutSeconds = deadPodWait
	}
	return d
}

func (r *Roll) evictable(ctx context.Context, m fleet.Machine) ([]corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, errs := r.drainer(ctx, m).GetPodsForDeletion(m.Name)
	if list == nil {
		return nil, fmt.Errorf("cannot list its pods: %w", errs[0])
	} else if len(errs) > 0 {
		return nil, fmt.Errorf("%w: %s", errUndrainable, fleet.Clean(utilerrors.NewAggregate(errs).Error()))
	}
	return list.Pods(), nil
}

// drain evicts, so disruption budgets hold. It ends only on seeing no pod, and then the cordon still on.
// The library would wait without a look at the cordon, so it is given one round at a time.
func (r *Roll) drain(going context.Context, m fleet.Machine) (fleet.Machine, error) {
	ctx, cancel := context.WithTimeout(going, r.Timeout)
	defer cancel()
	name, token, left := m.Name, m.Mark.Token, "its pods"
	stillOurs := func(_ *corev1.Node, now *fleet.Machine) error {
		if now.Mark.Token != token {
			return errTaken
		} else if !now.Managed() {
			return errLeft
		} else if now.Cordon == "" {
			return errors.New("someone has uncordoned it in mid-drain, so it is left alone")
		}
		return nil
	}
	for round := 2 * evictRetry; ctx.Err() == nil; round = min(round+evictRetry, maxPoll) {
		pods, err := r.evictable(ctx, m)
		var lost error
		if m, lost = r.update(ctx, name, stillOurs); ctx.Err() != nil {
			break
		} else if lost != nil || err == nil && len(pods) == 0 {
			return m, lost
		} else if err == nil {
			left = host.Some(podNames(pods))
			r.say(m.String(), "is cordoned; evicting %s", left)
			err = r.evict(ctx, m, pods, round)
		}
		if err != nil && strings.Contains(err.Error(), "is forbidden") { // the library keeps only the text
			return m, err
		} else if err != nil {
			r.say(m.String(), "waits: %v", err)
			host.Sleep(ctx, evictRetry)
		}
	}
	return m, fmt.Errorf("it is not drained of %s after %v, and stays cordoned; see the disruption budgets, raise --timeout, or give --grace-period 0 for a pod that cannot end", left, r.Timeout)
}

// evict takes the end of its time for no error. That end cuts no request short, which could spend a budget and leave the pod.
func (r *Roll) evict(ctx context.Context, m fleet.Machine, pods []corev1.Pod, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit+requestTimeout)
	defer cancel()
	d, began := r.drainer(ctx, m), time.Now()
	d.Timeout = limit
	if err := d.DeleteOrEvictPods(pods); ctx.Err() == nil && time.Since(began) < limit {
		return err
	}
	return nil
}

func podNames(pods []corev1.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.Namespace+"/"+pod.Name)
	}
	return names
}
