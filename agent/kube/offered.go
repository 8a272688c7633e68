package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"okenode/probes/gpu/offered"
	"okenode/probes/result"
)

// The pause between two lists of the ResourceSlices doubles from the first to the longest,
// as a DRA driver starts soon after kubelet or not at all.
const (
	firstSlicePause   = 2 * time.Second
	longestSlicePause = 2 * time.Minute
)

// offerCheck runs the gpu.offered check on each Node that the Reporter sees.
// It has a goroutine of its own, so that a slow list never delays a cordon.
type offerCheck struct {
	machine  offered.Machine
	findings chan<- result.Finding
	// latest holds the one Node that run has not taken yet.
	latest chan nodeToJudge
}

type nodeToJudge struct {
	client *client
	node   offered.Node
}

func newOfferCheck(machine offered.Machine, findings chan<- result.Finding) *offerCheck {
	return &offerCheck{machine: machine, findings: findings, latest: make(chan nodeToJudge, 1)}
}

// see never blocks. Only the Reporter's goroutine calls it.
func (o *offerCheck) see(c *client, node *corev1.Node) {
	select {
	case <-o.latest:
	default:
	}
	o.latest <- nodeToJudge{c, offered.Node{
		Name:        node.Name,
		Labels:      node.Labels,
		Capacity:    amounts(node.Status.Capacity),
		Allocatable: amounts(node.Status.Allocatable),
	}}
}

func amounts(resources corev1.ResourceList) map[string]int64 {
	all := map[string]int64{}
	for name, quantity := range resources {
		all[string(name)] = quantity.Value()
	}
	return all
}

// run lists the ResourceSlices only while the Node's allocatable resources fall short.
func (o *offerCheck) run(ctx context.Context) {
	var (
		seen       nodeToJudge
		draDevices int64
		draUnread  string
		nextList   <-chan time.Time // nil when a list is due
	)
	backoff := newBackoff(firstSlicePause, longestSlicePause)
	for {
		select {
		case <-ctx.Done():
			return
		case seen = <-o.latest:
		case <-nextList:
			nextList = nil
		}
		node := seen.node
		if finding := offered.Judge(o.machine, node); finding.State == result.OK {
			o.send(ctx, finding)
			continue
		}
		if nextList == nil {
			// A list that fails leaves the last count, so that an outage of the API server raises no warning.
			if count, err := seen.client.draDevices(ctx); err == nil {
				draDevices, draUnread = count, ""
			} else {
				draUnread = cmp.Or(string(apierrors.ReasonForError(err)), "no answer")
			}
			nextList = time.After(backoff.Step())
		}
		node.DRADevices, node.DRAUnread = draDevices, draUnread
		o.send(ctx, offered.Judge(o.machine, node))
	}
}

func (o *offerCheck) send(ctx context.Context, finding result.Finding) {
	if ctx.Err() != nil { // a list that we have interrupted says nothing
		return
	}
	select {
	case o.findings <- finding:
	case <-ctx.Done():
	}
}

// draDevices selects by the Node's name, as the Node authorizer lets kubelet's credential list no other slices.
func (c *client) draDevices(ctx context.Context) (int64, error) {
	body, err := c.rest.Get().AbsPath("/apis/resource.k8s.io/v1/resourceslices").
		Param("fieldSelector", "spec.nodeName="+c.credential.Node).
		Param("resourceVersion", "0"). // the API server's cache will do
		MaxRetries(0).Timeout(requestTimeout).DoRaw(ctx)
	if apierrors.IsNotFound(err) { // Kubernetes before 1.34
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	var list struct{ Items []offered.Slice }
	if err := json.Unmarshal(body, &list); err != nil {
		return 0, err
	}
	return offered.CountDRA(list.Items), nil
}
