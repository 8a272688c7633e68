package packages

import (
	"context"
	"errors"

	"okenode/bootstrap/oke"
	"okenode/bootstrap/repos"
	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Install is the packages step. Success is the database's word for the exact package, not a program on PATH.
type Install struct{ Node }

// Plan holds Oracle's units back before anything can start them.
func (i *Install) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	var plan step.Plan
	status, verdict, err := i.survey(ctx, h)
	joined, joinErr := i.Kubelet.Joined()
	if verdict != nil {
		plan.Finding = *verdict
	}
	if !joined && joinErr == nil { // An image that comes with the package is held too.
		err = errors.Join(err, oke.Hold(ctx, h, &plan))
	}
	if verdict != nil {
		return plan, err
	}
	if status.Interrupted() {
		plan.Add(result.Disruptive, "finish the work of an interrupted dpkg", apt{&i.Node}.repair)
	}
	summary := "install " + i.name()
	if !joined {
		summary += ": its scripts turn off swap and the firewall, and flush iptables"
	}
	plan.Add(result.Disruptive, summary, i.apply)
	if !joined {
		plan.MarkLossy()
	}
	return plan, err
}

func (i *Install) apply(ctx context.Context, m *step.Machine) error {
	status, verdict, err := i.survey(ctx, m.Host)
	if verdict != nil || err != nil { // the repair may have been all that was left
		return err
	}
	if err := repos.RecordInstall(m); err != nil {
		return err
	}
	return i.manager().install(ctx, m, status)
}
