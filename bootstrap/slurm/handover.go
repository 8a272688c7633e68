package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// planHandOver goes from drain to wait to stop. Where it stands is read from Slurm and systemd.
func (s Step) planHandOver(ctx context.Context, h *host.Host, slurmd host.Unit) (step.Plan, error) {
	stored, err := recordFile.Load(h)
	if err != nil {
		return step.Plan{}, err
	}
	halfStopped := stored.Node != "" && !slurmd.Live() && !h.Exists(stopPath) && len(h.Processes("slurmd")) == 0
	startAgain := func(why string) (plan step.Plan, _ error) {
		plan.Add(result.Safe, "start slurmd again: "+why, start)
		return plan, nil
	}
	if halfStopped && len(jobSteps(h)) > 0 {
		return startAgain("the controller ends the jobs of a silent node")
	}
	if !slurmd.Live() && (!slurmd.Enabled || h.Exists(stopPath)) {
		return planStopped(h, slurmd, stored)
	}
	var n node
	if stored.Node != "" && cmp.Or(s.Settings.Node, stored.Node) == stored.Node {
		n, err = showNode(ctx, h, stored.Node)
	} else {
		n, err = findNode(ctx, h, s.Settings.Node)
	}
	if err != nil && halfStopped {
		return startAgain("scontrol may have no config but the one that it fetches")
	} else if err != nil {
		return step.Plan{}, err
	}
	running, jobsErr := jobs(ctx, h, n.name)
	danger, powerErr := powerSaving(ctx, h, n)
	if err := cmp.Or(jobsErr, powerErr); err != nil {
		return step.Plan{}, err
	}
	if danger.State == result.Blocked {
		return step.Only(danger)
	}
	var plan step.Plan
	if !n.drainedByUs() {
		s.planDrain(ctx, h, &plan, n, record{Versioned: host.V1, Node: n.name, Disabled: !slurmd.Enabled}, running)
		return plan, nil
	}
	noteBaseline(&plan, stored.Baseline)
	if what := occupied(h, n, running); what != "" {
		plan.Finding = waitingFor(what)
	} else {
		s.preflight(ctx, h, &plan) // days may have passed since the drain
	}
	plan.Add(result.Disruptive, "stop slurmd, and look again for jobs", func(ctx context.Context, m *step.Machine) error { return stop(ctx, m, n.name) })
	err = keepStopped(h, &plan, slurmd)
	return plan, err
}

// occupied words what still runs on the node, or returns "".
func occupied(h *host.Host, n node, running []string) string {
	what := cmp.Or(host.Some(running), host.Some(jobSteps(h)))
	if what == "" && (!n.is("DRAIN") || n.is("ALLOCATED", "MIXED", "COMPLETING")) {
		return "Slurm, which shows it as " + strings.Join(n.states, "+")
	}
	return what
}

func waitingFor(what string) result.Finding {
	return result.Waiting.Because(ReasonSlurmJobsRunning, "the node takes no new job, and waits for %s", what).
		Fix("Nothing: okenode cancels no job, and goes on by itself. `okenode leave --to-slurm` calls the move off.")
}

func (s Step) planDrain(ctx context.Context, h *host.Host, plan *step.Plan, n node, r record, running []string) {
	reason := ourReason
	if n.is("DRAIN", "DOWN", "FAIL") {
		reason, r.Reason = theirReason, n.reason
		plan.Note("Slurm has the node out of service already (%s), and going back will not resume it", result.Plain(n.reason, 200))
	}
	if s.preflight(ctx, h, plan); plan.State == "" || plan.State.Passes() {
		for _, check := range s.Health(ctx) {
			if !check.BlockedByOtherCheck() && check.State != result.OK && check.State != result.Skipped {
				r.Baseline = append(r.Baseline, fmt.Sprintf("%s %s (%s): %s", check.Name, check.State, check.Reason, check.Message))
			}
		}
		if noteBaseline(plan, r.Baseline); len(r.Baseline) == 0 {
			plan.Note("before the move, every health check passes")
		}
	}
	if len(running) > 0 {
		plan.Note("okenode will wait for %s", host.Some(running))
	}
	// It is safe in that it disturbs nothing that runs, so it must not wait for a job's containers.
	plan.Add(result.Safe, "drain "+n.name+" in Slurm: once its jobs have ended, slurmd is stopped for good", func(ctx context.Context, m *step.Machine) error {
		if err := recordFile.Save(m, r); err != nil {
			return err
		}
		return drain(ctx, m.Host, n.name, reason)
	})
	plan.MarkLossy()
}

func noteBaseline(plan *step.Plan, baseline []string) {
	for _, finding := range baseline {
		plan.Note("before the move, %s", finding)
	}
}

// preflight holds the plan back while a later step could not finish. What only waits for the jobs is no obstacle.
func (s Step) preflight(ctx context.Context, h *host.Host, plan *step.Plan) {
	for _, later := range s.Later {
		if later.Mode == step.Off {
			continue
		}
		theirs, err := later.Plan(ctx, h)
		if err != nil {
			theirs.Finding = result.Of(err, result.Unknown, result.ReasonCannotPlan)
		}
		forJobs := theirs.State == result.Waiting && slices.Contains([]string{"DiskInUse", "WorkloadRunning"}, theirs.Reason)
		if theirs.State != "" && !theirs.State.Passes() && !forJobs {
			plan.Finding = result.Waiting.Because(ReasonPreflightFailed, "Slurm keeps the node while the %s step is %s (%s)", later.Name, theirs.State, theirs.Reason)
			return
		}
	}
}

// stop asks once more, as the node may have been resumed during the preflight. Afterwards it looks
// only at the machine, since scontrol may have no config but slurmd's.
func stop(ctx context.Context, m *step.Machine, name string) error {
	n, nodeErr := showNode(ctx, m.Host, name)
	running, jobsErr := jobs(ctx, m.Host, name)
	if err := cmp.Or(nodeErr, jobsErr); err != nil {
		return err
	} else if what := occupied(m.Host, n, running); what != "" {
		return waitingFor(what).Err()
	}
	if err := m.Control(ctx, step.Stop, Unit); err != nil {
		return err
	}
	if steps := jobSteps(m.Host); len(steps) > 0 {
		return cmp.Or(start(context.WithoutCancel(ctx), m), waitingFor(host.Some(steps)).Err())
	}
	return nil
}

func start(ctx context.Context, m *step.Machine) error { return m.Control(ctx, step.Start, Unit) }

func keepStopped(h *host.Host, plan *step.Plan, slurmd host.Unit) error {
	changed, err := plan.Ensure(h, step.File{Path: stopPath, Why: "slurmd stays stopped, whoever starts it", Content: step.Header + "[Unit]\nConditionPathExists=!" + stopPath + "\n"})
	if slurmd.Enabled {
		plan.Disable(Unit) // which reloads systemd
	} else if changed || !slices.Contains(slurmd.DropIns, stopPath) {
		plan.Reload()
	}
	return err
}

// planStopped needs no controller: without slurmd no job can start.
func planStopped(h *host.Host, slurmd host.Unit, stored record) (step.Plan, error) {
	plan := step.Plan{Finding: result.OK.Say("slurmd is stopped for good")}
	if stored.Node != "" {
		plan.Message += ", and okenode has drained " + stored.Node + " in Slurm"
	}
	noteBaseline(&plan, stored.Baseline)
	if steps := jobSteps(h); len(steps) > 0 {
		plan.Finding = waitingFor(host.Some(steps))
	} else if other := standAside(h, slurmd); !other.State.Passes() {
		plan.Finding = other
	}
	if slurmd.Enabled && slices.Contains(slurmd.DropIns, stopPath) && h.Exists(stopPath) {
		return plan, nil // it cannot start, and disabling it again would only fight with Ansible
	}
	err := keepStopped(h, &plan, slurmd)
	return plan, err
}
