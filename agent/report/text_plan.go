package report

import (
	"fmt"
	"slices"

	"okenode/probes/result"
)

// PlanText is what a dry run prints: the verdict, what is in the way and what would be lost, and then every step.
// howToApply is the advice for a plan that has changes and nothing in their way.
func (r Report) PlanText(verbose bool, howToApply string) string {
	var s screen
	obstacles := r.obstacles()
	changes := r.changes()
	switch {
	case len(obstacles) > 0:
		s.field("Verdict", obstacleVerdict(obstacles))
		s.cause("Cause", obstacles[0], "Run this again when that has ended.")
	case len(changes) > 0:
		s.field("Verdict", "Nothing is in the way")
		s.field("Next", howToApply)
	default:
		s.field("Verdict", "Nothing to change")
	}
	if len(changes) > 0 {
		s.field("Changes", countRisks(changes)+". None was made.")
	}
	s.field("Cordon", r.CordonNote)
	s.otherObstacles(obstacles)
	s.losses(r.Steps)
	s.plannedSteps(r.Steps, verbose)

	hasDiffs := slices.ContainsFunc(changes, func(c result.Change) bool { return c.Diff != "" })
	if hasDiffs && !verbose {
		s.paragraph()
		s.line("--verbose shows each file's diff.")
	}
	return s.String()
}

// OutcomeText is what leave and upgrade print when they have carried out their steps.
// done is the verdict if every step has passed.
func (r Report) OutcomeText(done string) string {
	var s screen
	unfinished := filter(r.Steps, func(res result.Result) bool { return !res.State.Passes() })
	if len(unfinished) == 0 {
		s.field("Verdict", done)
	} else {
		s.field("Verdict", "Not finished: "+namesOf(unfinished))
	}
	if obstacles := r.obstacles(); len(obstacles) > 0 {
		s.cause("Cause", obstacles[0], "Run this again when that has ended.")
	}
	s.resultTable("STEP", r.Steps, grid{}, false)
	return s.String()
}

// isObstacle reports whether a step cannot make its changes now, or cannot tell what they are.
func isObstacle(step result.Result) bool {
	return step.State.Bad() || step.State == result.Waiting || step.State == result.Unknown
}

// obstacles returns the steps that are in the way, with the worst first.
func (r Report) obstacles() []result.Result {
	obstacles := filter(r.Steps, isObstacle)
	slices.SortStableFunc(obstacles, func(a, b result.Result) int { return b.State.Rank() - a.State.Rank() })
	return obstacles
}

func obstacleVerdict(obstacles []result.Result) string {
	switch worst := obstacles[0].State; {
	case worst.Bad():
		return "Cannot go ahead; in the way: " + namesOf(obstacles)
	case worst == result.Waiting:
		return "Would have to wait for: " + namesOf(obstacles)
	}
	return "Incomplete; cannot be planned: " + namesOf(obstacles)
}

func (r Report) changes() []result.Change {
	var changes []result.Change
	for _, step := range r.Steps {
		changes = append(changes, step.Changes...)
	}
	return changes
}

func countRisks(changes []result.Change) string {
	count := map[result.Risk]int{}
	for _, change := range changes {
		count[change.Risk]++
	}
	return fmt.Sprintf("%d safe, %d disruptive, %d destructive",
		count[result.Safe], count[result.Disruptive], count[result.Destructive])
}

// otherObstacles lists those that follow the first, which is the verdict's cause.
func (s *screen) otherObstacles(obstacles []result.Result) {
	if len(obstacles) < 2 {
		return
	}
	t := s.table("ALSO IN THE WAY", obstacles[1:], "")
	for _, step := range obstacles[1:] {
		t.row(step.Name, step.State, messageOf(step))
		t.detail("Remedy: ", step.Remedy)
	}
}

// losses lists what a person must read before going on: first what destroys data, then what is turned off.
func (s *screen) losses(steps []result.Result) {
	var irreversible, others []string
	for _, step := range steps {
		var lines []string
		destroys := false
		for _, change := range step.Changes {
			if change.Risk == result.Destructive || change.Lossy {
				lines = append(lines, step.Name+": "+change.Summary)
			}
			destroys = destroys || change.Risk == result.Destructive
		}
		for _, loss := range step.Losses {
			lines = append(lines, step.Name+": "+loss)
		}
		if destroys {
			irreversible = append(irreversible, lines...)
		} else {
			others = append(others, lines...)
		}
	}
	s.list("CANNOT BE UNDONE", irreversible)
	s.list("LOST OR TURNED OFF", others)
}

func (s *screen) list(heading string, items []string) {
	if len(items) == 0 {
		return
	}
	s.paragraph()
	s.line("%s", heading)
	for _, item := range items {
		s.line("  %s", item)
	}
}

// plannedSteps lists every step with its changes, in order. It does not repeat the obstacles and the loss notes.
func (s *screen) plannedSteps(steps []result.Result, diffs bool) {
	if len(steps) == 0 {
		return
	}
	t := s.table("STEP", steps, "")
	for _, step := range steps {
		if isObstacle(step) {
			t.row(step.Name, step.State, step.Reason+" (see above)")
		} else {
			t.row(step.Name, step.State, messageOf(step))
			t.detail("Remedy: ", step.Remedy)
		}
		for _, note := range step.Notes {
			if !slices.Contains(step.Losses, note) {
				t.detail("Note: ", note)
			}
		}
		t.changes(step.Changes, diffs)
	}
}
