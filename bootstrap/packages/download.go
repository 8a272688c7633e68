package packages

import (
	"context"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Download is the download step: it fetches all that the install needs, so that the install
// does not begin unless it can end.
type Download struct {
	Node
	// deadSource is the manager's complaint about a source that is not ours.
	deadSource string
	// justFetched spares the plan that follows a download two dry runs.
	justFetched bool
}

// Plan uses no network.
func (d *Download) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	status, verdict, err := d.survey(ctx, h)
	if verdict != nil && !verdict.State.Passes() {
		return step.Only(*verdict)
	} else if verdict != nil {
		return step.Only(result.OK.Say("nothing to download"))
	}
	plan := step.Plan{Finding: result.OK.Say("%s is downloaded", d.name())}
	if d.deadSource != "" {
		plan.Finding = result.Warning.Because(ReasonUnrelatedSourceFailed, "a source that is not OKE's fails, and is left alone: %s", d.deadSource)
	}
	justFetched := d.justFetched
	// A local repository leaves nothing to fetch even for an install that would be refused.
	if d.justFetched = false; err == nil && (justFetched || d.manager().downloaded(ctx, h, status) && d.guard(ctx, h, status) == nil) {
		return plan, nil
	}
	plan.Add(result.Safe, "download "+d.name()+" and what it needs", func(ctx context.Context, m *step.Machine) error {
		return d.fetch(ctx, m, status)
	})
	return plan, err
}

// fetch goes on if one of our URIs answers.
func (d *Download) fetch(ctx context.Context, m *step.Machine, status distro.Status) error {
	failed, err := d.manager().refresh(ctx, m)
	if err != nil {
		return err
	}
	d.deadSource = ""
	if len(failed.others) > 0 {
		d.deadSource = host.Tail(failed.others[0], 1)
	}
	if failed.allOurs {
		return unreachable("no OKE repository answers", failed.ours)
	}
	if err := d.guard(ctx, m.Host, status); err != nil {
		if len(failed.ours) > 0 && result.In(err).Is(ReasonPackageNotFound) {
			return unreachable(err.Error()+", and another OKE repository does not answer", failed.ours)
		}
		return err
	}
	err = d.manager().download(ctx, m, status)
	d.justFetched = err == nil
	return err
}

func unreachable(what string, complaints []string) error {
	return result.Waiting.Because(ReasonRepositoryUnreachable, "%s: %s", what, host.Tail(strings.Join(complaints, "\n"), len(complaints))).
		Fix("Check the route or the proxy to it, and repos.mirrors. okenode keeps trying.").Err()
}
