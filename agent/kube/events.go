package kube

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"okenode/probes/result"
)

// stateKey annotates an event with its notice's state. Those of one state share an allowance, so
// that a flood of warnings cannot crowd out a fault.
const stateKey = "okenode.io/state"

// recorder is client-go's, which merges repeats into a count and bounds the rate.
type recorder struct {
	broadcaster record.EventBroadcaster
	recorder    record.EventRecorder
	client      atomic.Pointer[client]
}

func newRecorder() *recorder {
	r := &recorder{broadcaster: record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{
		LRUCacheSize: 128, BurstSize: 20, QPS: 1. / 60,
		SpamKeyFunc: func(e *corev1.Event) string { return e.Annotations[stateKey] },
	}))}
	r.broadcaster.StartRecordingToSink(r)
	return r
}

func (r *recorder) stop() { r.broadcaster.Shutdown() }

// send passes on the events that are waiting, and does not wait for the API.
func (r *recorder) send(c *client, events <-chan result.Notice) {
	r.client.Store(c)
	name := c.credential.Node
	if r.recorder == nil {
		r.recorder = r.broadcaster.NewRecorder(nil, corev1.EventSource{Component: component, Host: name})
	}
	// As kubelet has it, the name stands for the UID: that is what `kubectl describe node` looks for.
	node := &corev1.ObjectReference{Kind: "Node", Name: name, UID: types.UID(name)}
	for range len(events) {
		e, kind := <-events, corev1.EventTypeWarning
		if e.State == result.OK {
			kind = corev1.EventTypeNormal
		}
		r.recorder.AnnotatedEventf(node, map[string]string{stateKey: string(e.State)}, kind, e.Reason, "%s", e.Message)
	}
}

// The three methods below are the record.EventSink.

func (r *recorder) Create(e *corev1.Event) (*corev1.Event, error) {
	return do(r.client.Load().rest.Post().Body(e))
}

func (r *recorder) Update(e *corev1.Event) (*corev1.Event, error) {
	return do(r.client.Load().rest.Put().Name(e.Name).Body(e))
}

func (r *recorder) Patch(e *corev1.Event, patch []byte) (*corev1.Event, error) {
	return do(r.client.Load().rest.Patch(types.StrategicMergePatchType).Name(e.Name).Body(patch))
}

// do leaves the client's own rate limit to the conditions.
func do(request *rest.Request) (*corev1.Event, error) {
	var e corev1.Event
	return &e, request.Namespace(metav1.NamespaceDefault).Resource("events").Throttle(nil).Timeout(requestTimeout).Do(context.Background()).Into(&e)
}
