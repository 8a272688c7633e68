package mig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/gpu"
	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

var progressFile = state.Of[progress](state.MIGChange)

const (
	// changePause bounds how long a change that died keeps the checks away.
	changePause = 20 * time.Minute
	changer     = "okenode's MIG change"

	// stepName names the unit of this step's jobs.
	stepName = "mig"
	// orderTimeout allows each of 56 instances several seconds.
	orderTimeout = 5 * time.Minute

	operandWait = 5 * time.Minute
	cordonWait  = 3 * time.Second
	poll        = time.Second
)

type progress struct {
	host.Versioned
	// Before is what a failure goes back to.
	Before []*sample.Layout `json:"before"`
	// Stopped are the services that were stopped for a reset.
	Stopped []string `json:"stopped,omitempty"`
}

// UnderWay reports whether a change has begun in this boot, and has not ended.
func UnderWay(h *host.Host) bool { return h.Exists(progressFile.Path) }

// until polls, and reports whether it was done in time.
func until(ctx context.Context, limit, every time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); {
		if time.Now().After(deadline) || !host.Sleep(ctx, every) {
			return false
		}
	}
	return true
}

func (s *Step) change(plan *step.Plan, o *outlook) {
	if pause := relabel(o.labels, "true", pausedValue); len(pause) > 0 {
		plan.Add(result.Disruptive, "pause the GPU Operator's "+short(pause), func(ctx context.Context, _ *step.Machine) error { return s.Cluster.Label(ctx, pause) })
	}
	plan.Add(result.Disruptive, "apply "+o.goal()+": in place of "+layout.Summary(layout.Current(o.now)), func(ctx context.Context, m *step.Machine) error {
		left, err := s.awaitOperands(ctx, o)
		if err != nil {
			return o.podsUnknown(err).Err()
		} else if wait, inUse := s.inUse(ctx, m.Host, o); inUse { // a pod may have landed before the cordon did
			return wait.Err()
		}
		if len(left) > 0 {
			err = fmt.Errorf("the GPU Operator's pods have not left within %v: %s", operandWait, host.Some(left))
		} else {
			if err := s.begin(m, o); err != nil {
				return err
			}
			err = s.arrange(ctx, m, o, withCurrent(o.want, o.now))
		}
		if err != nil && ctx.Err() == nil {
			s.failure.Finding = s.goBack(ctx, m, o, err)
			s.failure.config, s.failure.goal = o.Config, o.goal()
		}
		return ctx.Err()
	})
}

// withCurrent fills in the GPUs that a layout leaves as they are, since a reset takes their instances too.
func withCurrent(want []*sample.Layout, now sample.Sample) []*sample.Layout {
	all := layout.Current(now)
	for i, l := range want {
		if l != nil {
			all[i] = l
		}
	}
	return all
}

// awaitOperands returns those that have not left in time.
func (s *Step) awaitOperands(ctx context.Context, o *outlook) (left []Pod, err error) {
	if o.labels == nil {
		return nil, nil
	}
	until(ctx, cordonWait, poll/4, func() bool { // health.cordon may be never
		_, cordoned, _ := s.Cluster.Labels(ctx)
		return cordoned
	})
	until(ctx, operandWait, poll, func() bool {
		left, err = s.Cluster.Pods(ctx)
		left = slices.DeleteFunc(left, func(p Pod) bool { return !p.operand() })
		return err == nil && len(left) == 0
	})
	return left, err
}

func (s *Step) begin(m *step.Machine, o *outlook) error {
	if o.progress.Before == nil {
		o.progress.Versioned, o.progress.Before = host.V1, layout.Current(o.now)
	}
	if err := errors.Join(progressFile.Save(m, o.progress), gpu.ChangePauseFile.Save(m, gpu.NewPause(m.Host, changePause, changer))); err != nil {
		return err // The spec stays: a full /run could not take it back.
	}
	return s.CDI.Withdraw(m)
}

// arrange makes the GPUs so. A mode that does not take effect at once, as on an A100, gets one reset and never a reboot.
func (s *Step) arrange(ctx context.Context, m *step.Machine, o *outlook, want []*sample.Layout) error {
	var now sample.Sample
	order := func() (err error) {
		if now, err = s.NVML.LookAnew(ctx); err == nil {
			err = gpu.Whole(m.Host, now)
		}
		if todo := orders(now, want); err == nil && len(todo) > 0 {
			if err = s.carryOut(ctx, m, todo); err == nil {
				now, err = s.NVML.LookAnew(ctx)
			}
		}
		return err
	}
	wrongMode := func() bool {
		return slices.ContainsFunc(orders(now, want), func(todo sample.Order) bool {
			return slices.ContainsFunc(now.GPUs, func(g sample.GPU) bool { return g.Address == todo.Address && g.MIG.Value != todo.Enabled })
		})
	}
	err := order()
	if err == nil && wrongMode() {
		if err = s.release(ctx, m, o); err == nil {
			err = order()
		}
		if err == nil && wrongMode() {
			err = reset(ctx, m, now, o.progress.Stopped)
		}
		if err = errors.Join(err, startServices(ctx, m, &o.progress)); err == nil {
			err = order()
		}
	}
	if left := orders(now, want); err == nil && len(left) > 0 {
		err = fmt.Errorf("GPU %s does not have %s, although the driver has refused nothing", left[0].Address, layout.Describe(left[0].Layout))
	} else if err == nil {
		err = gpu.Whole(m.Host, now)
	}
	return err
}

// carryOut runs the NVML child as a job: a stop of the daemon must not end it halfway through a GPU.
func (s *Step) carryOut(ctx context.Context, m *step.Machine, todo []sample.Order) error {
	out, err := m.RunJob(ctx, step.Job{Step: stepName, Argv: s.NVML.OrderCommand(todo), Timeout: s.NVML.Timeout + orderTimeout})
	if err != nil {
		return err
	}
	return gpu.OrderOutcome(out)
}

// goBack restores the earlier layout, and words the failure.
func (s *Step) goBack(ctx context.Context, m *step.Machine, o *outlook, cause error) result.Finding {
	outcome := "nothing was changed"
	if o.progress.Before != nil {
		outcome = "the earlier layout is back: " + layout.Summary(o.progress.Before)
		if err := s.arrange(ctx, m, o, o.progress.Before); err != nil {
			outcome = fmt.Sprintf("the earlier layout could not be restored either: %v", err)
		}
	}
	finding := result.Of(cause, result.Warning, ReasonMIGChangeFailed)
	return result.Warning.Because(ReasonMIGChangeFailed, "%s failed: %s; %s", o.Config, finding.Message, strings.ReplaceAll(outcome, "\n", "; ")).
		Fix("%s", strings.TrimSpace(finding.Remedy+" To try again, `systemctl restart okenode`, or name another layout."))
}

// settle adds what is left to do once the GPUs are as they will stay.
func (s *Step) settle(h *host.Host, plan *step.Plan, o *outlook, state string) {
	underWay := o.progress.Version != 0
	if len(o.progress.Stopped) > 0 {
		plan.Add(result.Safe, "start "+strings.Join(o.progress.Stopped, ", "), func(ctx context.Context, m *step.Machine) error { return startServices(ctx, m, &o.progress) })
	}
	if underWay && s.CDI.Managed && gpu.Whole(h, o.now) == nil {
		for _, c := range s.CDI.Renew(h, o.now).Changes {
			plan.Add(c.Risk, c.Summary, func(ctx context.Context, m *step.Machine) error {
				_ = c.Apply(ctx, m) // it must not keep the pods paused, and the cdi step says what is wrong
				return nil
			})
		}
	}
	var restarted time.Time
	if underWay {
		plan.Add(result.Safe, "restart the pods that have listed the GPUs, and the checks", func(ctx context.Context, m *step.Machine) error {
			restarted = time.Now()
			return errors.Join(s.restartEnumerators(ctx, o), gpu.ChangePauseFile.Save(m, gpu.NewPause(m.Host, 0, changer)))
		})
	}
	if resume := relabel(o.labels, pausedValue, "true"); len(resume) > 0 && (o.Aside == "" || underWay) {
		plan.Add(result.Safe, "resume the GPU Operator's "+short(resume), func(ctx context.Context, _ *step.Machine) error { return s.Cluster.Label(ctx, resume) })
	}
	s.label(plan, o, state) // a plugin may keep away until it is no longer pending
	if underWay {
		plan.Add(result.Safe, "end the change once the device plugin, if there is one, offers the new devices", func(ctx context.Context, m *step.Machine) error {
			if s.awaitPlugin(ctx, m.Host, o, restarted); ctx.Err() != nil {
				return ctx.Err()
			}
			return m.Remove(progressFile.Path)
		})
	}
}
