package report

import (
	"fmt"

	"okenode/probes/result"
)

// CheckText is what `okenode check` prints: the verdict, its cause and what to do, and then the rest.
func (r Report) CheckText(verbose bool) string {
	var s screen
	s.field("Verdict", r.checkVerdict())
	cause, found := r.Cause()
	switch {
	case !found:
	case cause.State == result.Warning:
		s.cause("Attention", cause, "")
	default:
		s.cause("Cause", cause, "Run `okenode check` again in a minute.")
	}
	s.machine(r)
	s.details(r, cause.Name, verbose)
	return s.String()
}

// checkVerdict agrees with the exit status of `okenode check`.
func (r Report) checkVerdict() string {
	failed := filter(r.Checks, func(res result.Result) bool { return res.State.Bad() })
	undecided := filter(r.Checks, func(res result.Result) bool { return !res.State.Passes() })
	warned := filter(r.Checks, func(res result.Result) bool { return res.State == result.Warning })
	skipped := filter(r.Checks, func(res result.Result) bool { return res.State == result.Skipped })
	switch {
	case len(failed) > 0:
		return "Unhealthy: " + namesOf(failed) + " failed"
	case r.LacksVerdict():
		return fmt.Sprintf("None: nothing has failed, but %d of %d checks cannot tell", len(undecided), len(r.Checks))
	case len(warned) > 0:
		return "Healthy, with a warning from " + namesOf(warned)
	}
	passed := len(r.Checks) - len(skipped) - len(undecided)
	return fmt.Sprintf("Healthy: %d ok, %d skipped", passed, len(skipped))
}
