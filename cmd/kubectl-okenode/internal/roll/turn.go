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
func (r *Roll) turn(ctx, going context.Context, t *Target) (err error) {
	m := t.machine
	if r.Action.power != "" { // the plan may be hours old
		if t.instance, err = r.Compute.Get(ctx, t.Instance); err != nil {
			return err
		}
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
			return cmp.Or(r.release(ctx, t, token, fleet.Queued), errHalted)
		case err != nil:
			return err
		}
	}
	if !r.Action.begun(t.withInstance(m)) { // it may have rebooted in the meantime
		r.say(t.machine.String(), "is asked for: %s", r.Action.Command)
		if err = r.act(ctx, t, token); err != nil {
			return err
		}
	}
	if err = r.await(ctx, t, m.Mark); err != nil || m.Node == nil {
		return err
	} else if !r.Action.returns {
		return r.release(ctx, t, token, fleet.Parked)
	}
	return r.release(ctx, t, token, "")
}

func (t *Target) withInstance(m fleet.Machine) fleet.Machine {
	if t.instance.ID == "" {
		return m
	}
	return m.With(t.instance)
}

// claim cordons. It makes a cordon of the daemon's ours, as the daemon could lift that in mid-drain.
func (r *Roll) claim(t *Target, node *corev1.Node, m *fleet.Machine) error {
	if m.Mark.ID != r.ID {
		return errTaken
	} else if m.Instance != t.Instance {
		return errors.New("its Node now belongs to another instance")
	} else if !m.Managed() {
		return errLeft
	}
	t.wasCordoned, m.Mark.Cordoned, node.Spec.Unschedulable = m.Cordon != "", m.Cordon != report.CordonOther, true
	if t.wasCordoned && m.Mark.Cordoned {
		delete(node.Annotations, report.CordonKey)
	}
	if m.Mark.Stage != fleet.Out {
		if !r.Action.begun(t.withInstance(*m)) {
			m.Mark.Boots = []string{m.Report.BootID, node.Status.NodeInfo.BootID}
		}
		m.Mark.Stage, m.Mark.Token = fleet.Out, rand.Text()
	}
	return nil
}

// release lifts only our own cordon, and only from a healthy node.
func (r *Roll) release(ctx context.Context, t *Target, token string, stage fleet.Stage) error {
	_, err := r.update(ctx, t.Name, func(node *corev1.Node, m *fleet.Machine) error {
		if m.Mark.Token != token { // a patch of ours has arrived without its answer, or a later run has the node
			return nil
		} else if stage == "" && !m.Healthy() {
			return fmt.Errorf("it has come back %s", m.Why())
		}
		// A node that is given back was not ours to uncordon if it was cordoned before.
		if m.Cordon == fleet.CordonRoll && m.Healthy() && (stage == "" || stage == fleet.Queued && !t.wasCordoned) {
			node.Spec.Unschedulable, m.Mark.Cordoned = false, false
		}
		if m.Mark.Stage, m.Mark.Token, m.Mark.Boots = stage, "", nil; stage == fleet.Parked {
			m.Mark.Boots = []string{node.Status.NodeInfo.BootID}
		}
		return nil
	})
	return err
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
