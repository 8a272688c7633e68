package kube

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// Notices of one state share an allowance, so that a flood of warnings cannot crowd out a fault.
	eventBurst      = 20
	eventsPerSecond = 1. / 60
	maxRemembered   = 128
	// eventDelay lets the condition go first.
	eventDelay = 100 * time.Millisecond
	eventTries = 30
	eventRetry = 10 * time.Second
)

// recorder writes notices as events, and merges repeats into a count. client-go's own would bring
// in the OpenAPI packages, which cost several MiB of resident memory.
type recorder struct {
	// client is set once there is a Node.
	client atomic.Pointer[client]
}

func (r *recorder) run(ctx context.Context, notices <-chan result.Notice) {
	events, allowances := map[result.Notice]*corev1.Event{}, map[result.State]flowcontrol.RateLimiter{}
	for {
		var n result.Notice
		select {
		case <-ctx.Done():
			return
		case n = <-notices:
		}
		if events[n] == nil {
			if len(events) == maxRemembered {
				clear(events)
			}
			events[n] = &corev1.Event{Reason: n.Reason, Message: n.Message, Type: corev1.EventTypeWarning, FirstTimestamp: metav1.Now()}
		}
		if allowances[n.State] == nil {
			allowances[n.State] = flowcontrol.NewTokenBucketRateLimiter(eventsPerSecond, eventBurst)
		}
		e := events[n]
		if e.Count, e.LastTimestamp = e.Count+1, metav1.Now(); n.State == result.OK {
			e.Type = corev1.EventTypeNormal
		}
		if allowances[n.State].TryAccept() { // otherwise the next one's count has it
			r.deliver(ctx, e)
		}
	}
}

// deliver waits for a Node, and outlasts an outage of some minutes.
func (r *recorder) deliver(ctx context.Context, e *corev1.Event) {
	for delay := eventDelay; host.Sleep(ctx, delay) && r.client.Load() == nil; {
		delay = time.Second
	}
	for try := 0; try < eventTries && ctx.Err() == nil; try++ {
		err := r.client.Load().writeEvent(ctx, e)
		if err == nil || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || !host.Sleep(ctx, eventRetry) {
			return
		}
	}
}

func (c *client) writeEvent(ctx context.Context, e *corev1.Event) error {
	var stored corev1.Event
	do := func(request *rest.Request) error { // the client's own rate limit is left to the conditions
		return request.Namespace(metav1.NamespaceDefault).Resource("events").Throttle(nil).Timeout(requestTimeout).Do(ctx).Into(&stored)
	}
	if e.Name != "" {
		patch, _ := json.Marshal(struct { // it holds nothing that cannot be marshalled
			Count int32       `json:"count"`
			Last  metav1.Time `json:"lastTimestamp"`
		}{e.Count, e.LastTimestamp})
		if err := do(c.rest.Patch(types.MergePatchType).Name(e.Name).Body(patch)); !apierrors.IsNotFound(err) { // events expire
			return err
		}
	}
	node := c.credential.Node
	e.Name, e.GenerateName, e.Source = "", node+".okenode-", corev1.EventSource{Component: component, Host: node}
	// As kubelet has it, the name stands for the UID: that is what `kubectl describe node` looks for.
	e.InvolvedObject = corev1.ObjectReference{Kind: "Node", Name: node, UID: types.UID(node)}
	err := do(c.rest.Post().Body(e))
	e.Name = stored.Name
	return err
}
