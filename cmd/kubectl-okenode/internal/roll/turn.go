package roll

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/wait"

	"okenode/agent/report"
	"okenode/cmd/kubectl-okenode/internal/compute"
	"okenode/cmd/kubectl-okenode/internal/fleet"
	"okenode/probes/host"
	"okenode/probes/oci"
	"okenode/probes/result"
)

const (
	requestTimeout = 30 * time.Second
	// maxPoll bounds the time between two questions to OCI about one instance.
	maxPoll = 30 * time.Second
)

var (
	errHalted = errors.New("the roll has halted")
	errLeft   = errors.New("okenode has left it, so it may have other work by now")
	errTaken  = errors.New("another command has taken it over, or its mark was removed")
)

// turn takes one node through. Run again it repeats nothing that harms. going ends with a halt, and ctx with Ctrl-C too.
// leftOut is for the node's receipt.
func (r *Roll) turn(ctx, going context.Context, t *Target, leftOut string) (err error) {
	m := t.machine
	if err = r.lookAgain(ctx, t, m); err != nil { // before any pod is evicted in vain
		return err
	}
	if m.Node != nil {
		if m, err = r.update(ctx, t.Name, func(node *corev1.Node, m *fleet.Machine) error { return r.claim(t, node, m) }); err != nil {
			return err
		}
	}
	token := cmp.Or(m.Mark.Token, rand.Text())
	if !r.Action.begun(t.withInstance(m)) {
		if r.Action.drains {
			m, err = r.drain(going, m)
		}
		switch {
		case going.Err() != nil && (ctx.Err() != nil || t.machine.Node == nil || t.machine.Mark.Stage == fleet.Out):
			return errHalted
		case going.Err() != nil: // nothing has been done to it, so it goes back into service
			return cmp.Or(r.giveBack(ctx, t, token), errHalted)
		case err != nil:
			return err
		}
		if m, err = r.request(ctx, t, m, token); err != nil {
			return err
		}
	}
	if err = r.await(ctx, t, m.Mark); err != nil || m.Node == nil {
		return err
	}
	return r.finish(ctx, t, token, leftOut)
}

// request asks for the action, unless someone else has set it going during the drain.
func (r *Roll) request(ctx context.Context, t *Target, m fleet.Machine, token string) (fleet.Machine, error) {
	if r.Action.drains {
		if err := r.lookAgain(ctx, t, m); err != nil {
			return m, err
		}
	}
	// The mark comes first, so that the boot that follows is known for ours even if this process dies.
	askedBefore := m.Mark.AwaitsBoot
	if m.Node != nil {
		var err error
		m, err = r.update(ctx, t.Name, func(_ *corev1.Node, now *fleet.Machine) error {
			if r.Action.power != "" && !r.Action.begun(t.withInstance(*now)) {
				now.Mark.AwaitsBoot = true
			}
			return stillOurs(*now, token)
		})
		if err != nil {
			return m, err
		}
	}
	if r.Action.begun(t.withInstance(m)) {
		return m, nil
	}
	r.say(t.machine.String(), "is asked for: %s", r.Action.Command)
	err := r.act(ctx, t, token)
	if refused := err != nil && result.In(err).Is(oci.ReasonOCINotAuthorized); refused && m.Node != nil {
		_, unmarked := r.update(ctx, t.Name, func(_ *corev1.Node, now *fleet.Machine) error {
			now.Mark.AwaitsBoot = askedBefore
			return stillOurs(*now, token)
		})
		err = errors.Join(err, unmarked)
	}
	return m, err
}

// stillOurs fails if the node is no longer this turn's to act on.
func stillOurs(m fleet.Machine, token string) error {
	switch {
	case m.Mark.Token != token:
		return errTaken
	case !m.Managed():
		return errLeft
	case m.Cordon == "":
		return errors.New("someone has uncordoned it in mid-drain, so it is left alone")
	}
	return nil
}

func (t *Target) withInstance(m fleet.Machine) fleet.Machine {
	if t.instance.ID == "" {
		return m
	}
	return m.With(t.instance)
}

// await returns once the action has ended and, if the node is to return, it is healthy.
func (r *Roll) await(ctx context.Context, t *Target, mark fleet.Mark) error {
	var failing, askAt time.Time
	want, poll, why := compute.Running, time.Second/2, ""
	if !r.Action.returns {
		want = compute.Stopped
	}
	for deadline := time.Now().Add(r.Timeout); time.Now().Before(deadline); {
		if r.Action.power != "" && time.Now().After(askAt) {
			if now, err := r.Compute.Get(ctx, t.Instance); err == nil {
				t.instance = now
			} else if ctx.Err() == nil {
				r.say(t.machine.String(), "waits: %s", Explain(err))
			}
			askAt, poll = time.Now().Add(wait.Jitter(poll, 0.2)), min(poll*3/2, maxPoll)
		}
		m, found := r.View.Machine(t.Name, t.Instance)
		if found && m.Mark.Token == mark.Token && m.MarkIsBehind() {
			// A later reboot is someone else's, and only the mark can tell it from this one.
			if _, err := r.update(ctx, m.Name, func(*corev1.Node, *fleet.Machine) error { return nil }); err != nil {
				return err
			}
		}
		m.Mark = mark // the watch may not have brought it yet
		trouble := r.View.Trouble()
		switch ended := found && r.Action.returns && r.Action.ended(m); {
		case strings.HasPrefix(t.instance.State, "TERMINAT"):
			return errors.New("the instance is " + t.instance.State)
		case r.Action.power != "" && t.instance.State != want:
			why = "the instance is " + t.instance.State
		case !r.Action.returns:
			return nil
		case trouble != nil:
			why = trouble.Error()
		case !found:
			why = "there is no Node for it"
		case !ended && r.Action.power != "":
			why = "okenode has not reported from a new boot"
		case !ended:
			why = "the layout is not there yet: " + report.Describe(m.Report.Find("mig"))
		case r.Action.failure(m) != "":
			if why = r.Action.failure(m); failing.IsZero() {
				failing = time.Now()
			}
			if time.Since(failing) >= r.Settle {
				return errors.New(why)
			}
		case m.Healthy() && r.Action.awaitsGPUs(m):
			why = m.Offer.Message + ". " + m.Offer.Remedy
		case m.Healthy():
			return nil
		default:
			why = m.Why()
		}
		if r.say(t.machine.String(), "waits: %s", why); !host.Sleep(ctx, tick) {
			return ctx.Err()
		}
	}
	return fmt.Errorf("after %v: %s", r.Timeout, why)
}

// update changes the Node as it is now, or not at all, and outlasts an outage. change may alter the Node and the machine's mark.
func (r *Roll) update(ctx context.Context, name string, change func(*corev1.Node, *fleet.Machine) error) (m fleet.Machine, err error) {
	var refusal error
	try := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		old, err := r.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		node := old.DeepCopy()
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, fleet.MarkKey, "")
		m = fleet.Read(old).Judged(time.Now())
		if refusal = change(node, &m); refusal != nil {
			return refusal
		}
		mark, _ := json.Marshal(m.Mark) // it and a Node hold nothing that cannot be marshalled
		if node.Annotations[fleet.MarkKey] = string(mark); m.Mark.Stage == "" {
			delete(node.Annotations, fleet.MarkKey)
		}
		if reflect.DeepEqual(old, node) {
			return nil
		}
		old.ResourceVersion = "" // so that the patch holds it, and fails if the Node has changed since
		before, _ := json.Marshal(old)
		after, _ := json.Marshal(node)
		patch, err := strategicpatch.CreateTwoWayMergePatch(before, after, corev1.Node{})
		if err == nil { // Ctrl-C waits for the answer, which may be that the roll is over
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
			defer cancel()
			node, err = r.Client.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fleet.Manager})
		}
		if err == nil {
			m = fleet.Read(node).Judged(time.Now())
		}
		return err
	}
	for deadline, delay := time.Now().Add(r.Timeout), tick/4; ; delay = min(2*delay, maxPoll) {
		if err = try(ctx); err == nil || refusal != nil || lasting(err) || time.Now().After(deadline) || ctx.Err() != nil {
			return m, err
		} else if !apierrors.IsConflict(err) {
			r.say(name, "waits for the API server: %v", err)
		}
		host.Sleep(ctx, wait.Jitter(delay, 1))
	}
}

func lasting(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
