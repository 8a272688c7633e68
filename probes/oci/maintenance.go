package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"okenode/probes/instance"
	"okenode/probes/result"
)

// Event is maintenance that Oracle has scheduled or begun.
type Event struct {
	State, Action, Reason string
	Start                 time.Time
	CanReschedule         bool
}

// Maintenance is the oci.maintenance check. It never fails: a machine with maintenance ahead is still fit.
func (a *API) Maintenance(ctx context.Context, inst instance.Instance) result.Finding {
	if inst.ID == "" && IsInstance(a.Host) {
		return result.Unknown.Because(ReasonOCIUnavailable, "the metadata service has not said which instance this is")
	}
	answer, err := a.ask(ctx, "maintenance", inst.Compartment, inst.ID)
	if err == nil {
		a.lastVerdict = judgeEvents(answer.Events)
		return a.lastVerdict
	}
	problem := result.Of(err, result.Unknown, ReasonOCIUnavailable)
	switch {
	case errors.Is(err, instance.ErrNotOCI):
		return result.Skipped.Because(ReasonNotOCI, "there is no OCI API to ask")
	case problem.Is(ReasonOCINotAuthorized):
		return result.Skipped.Because(ReasonOCINotAuthorized, "no policy lets the instance see its maintenance").
			Fix("%s", problem.Remedy)
	case a.lastVerdict.State == result.Warning: // an outage of the API does not cancel the maintenance
		return a.lastVerdict
	}
	problem.State = result.Unknown
	return problem
}

func judgeEvents(events []Event) result.Finding {
	var findings []result.Finding
	for _, event := range events {
		findings = append(findings, event.finding())
	}
	return result.Merge(result.OK.Say("no maintenance is scheduled"), findings...)
}

func (e Event) finding() result.Finding {
	underWay := slices.Contains([]string{"STARTED", "PROCESSING", "IN_PROGRESS"}, e.State)
	reason, when := ReasonMaintenanceScheduled, "is scheduled for"
	if underWay {
		reason, when = ReasonMaintenanceUnderWay, "is under way since"
	} else if e.State != "SCHEDULED" && e.State != "QUEUED" {
		when = "is in the state " + e.State + ", for"
	}
	start := "a time not given"
	if !e.Start.IsZero() {
		start = e.Start.UTC().Format(time.RFC3339)
	}
	what := fmt.Sprintf("(%s, action %s) %s %s",
		cmp.Or(e.Reason, "no reason given"), cmp.Or(e.Action, "not given"), when, start)
	finding := result.Warning.Because(reason, "OCI maintenance %s", result.Plain(what, 300))
	if e.CanReschedule && !underWay {
		finding.Remedy += " The OCI console can move the date."
	}
	return finding
}
