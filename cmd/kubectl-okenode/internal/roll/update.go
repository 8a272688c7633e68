package roll

import (
	"context"
	"encoding/json"
	"math"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/wait"

	"okenode/agent/fleet"
	"okenode/probes/host"
)

const requestTimeout = 30 * time.Second

var updateRetry = wait.Backoff{
	Duration: 50 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 30 * time.Second, Steps: math.MaxInt,
}

// update applies an edit to the Node as it is now, and returns the machine afterwards.
// It retries conflicts and outages for as long as the roll's timeout.
func (d *Driver) update(ctx context.Context, name string, edit fleet.Edit) (fleet.Machine, error) {
	deadline, retry := time.Now().Add(d.Timeout), updateRetry
	for {
		node, retryable, err := d.tryUpdate(ctx, name, edit)
		if err == nil {
			return fleet.Read(node).Judged(time.Now()), nil
		}
		outOfTime := ctx.Err() != nil || time.Now().After(deadline)
		if outOfTime || !retryable {
			return fleet.Machine{}, err
		}
		if !apierrors.IsConflict(err) {
			d.say(name, "waits for the API server: %v", err)
		}
		host.Sleep(ctx, retry.Step())
	}
}

func (d *Driver) tryUpdate(ctx context.Context, name string, edit fleet.Edit) (*corev1.Node, bool, error) {
	getCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	current, err := d.Client.CoreV1().Nodes().Get(getCtx, name, metav1.GetOptions{})
	if err != nil {
		return nil, isRetryable(err), err
	}
	edited, err := edit.Apply(current, time.Now())
	if err != nil {
		return nil, false, err
	}
	if reflect.DeepEqual(current, edited) {
		return current, false, nil
	}
	patched, err := d.patch(ctx, current, edited)
	return patched, isRetryable(err), err
}

// patch fails with a conflict if the Node has changed since current was read.
func (d *Driver) patch(ctx context.Context, current, edited *corev1.Node) (*corev1.Node, error) {
	current.ResourceVersion = ""       // so that the patch carries it
	before, _ := json.Marshal(current) // a Node can always be marshalled
	after, _ := json.Marshal(edited)
	patch, err := strategicpatch.CreateTwoWayMergePatch(before, after, corev1.Node{})
	if err != nil {
		return nil, err
	}
	// Ctrl-C waits for the answer, which may be that the roll is over.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	options := metav1.PatchOptions{FieldManager: fleet.Manager}
	return d.Client.CoreV1().Nodes().Patch(ctx, current.Name, types.StrategicMergePatchType, patch, options)
}

func isRetryable(err error) bool {
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err), apierrors.IsUnauthorized(err),
		apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return false
	}
	return true
}
