package step_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

type planner func(*host.Host) (step.Plan, error)

func (p planner) Plan(_ context.Context, h *host.Host) (step.Plan, error) { return p(h) }

// work is a step with one change, which is done once it has succeeded.
type work struct {
	done    bool
	applies int
	risk    result.Risk
	verdict result.Finding
	goal    string
	do      func() error
}

func (w *work) Plan(context.Context, *host.Host) (step.Plan, error) {
	plan := step.Plan{Finding: w.verdict, Goal: w.goal}
	if w.risk == "" {
		w.risk = result.Safe
	}
	if !w.done {
		plan.Add(w.risk, "do it: for a reason", func(context.Context, *step.Machine) (err error) {
			if w.applies++; w.do != nil {
				err = w.do()
			}
			w.done = err == nil
			return err
		})
	}
	return plan, nil
}

func named(name string, p step.Planner, needs ...string) step.Step {
	return step.Step{Name: name, Planner: p, Needs: needs}
}

func failing(err error) *work { return &work{do: func() error { return err }} }

// expect compares each result's "state reason changes".
func expect(t *testing.T, results []result.Result, want ...string) {
	t.Helper()
	var got []string
	for _, r := range results {
		got = append(got, strings.Join(strings.Fields(fmt.Sprint(r.State, " ", r.Reason, " ", len(r.Changes))), " "))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q\n%+v", got, want, results)
	}
}

func TestARetiredRunnerEndsTheChangeUnderWayAndBeginsNoStep(t *testing.T) {
	download, wipe := &work{}, &work{}
	r := fakehost.New(t, nil).Runner(named("download", download), named("storage", wipe, "download"))
	download.do = func() error {
		r.Retire()
		return nil
	}
	expect(t, r.Pass(t.Context()), "ok 0", "pending ConfigReplaced 1")
	if wipe.applies > 0 {
		t.Error("a step has begun with the old config")
	}
}

func TestARetiredRunnerStopsAStepBeforeItsDestructiveChange(t *testing.T) {
	var r *step.Runner
	var applied []string
	r = fakehost.New(t, nil).Runner(named("storage", planner(func(*host.Host) (plan step.Plan, _ error) {
		for _, change := range []result.Change{
			{Summary: "prove", Risk: result.Safe}, {Summary: "record", Risk: result.Safe}, {Summary: "format", Risk: result.Destructive},
		} {
			plan.Add(change.Risk, change.Summary, func(context.Context, *step.Machine) error {
				applied = append(applied, change.Summary)
				r.Retire()
				return nil
			})
		}
		return plan, nil
	})))
	expect(t, r.Pass(t.Context()), "pending ConfigReplaced 0")
	if !slices.Equal(applied, []string{"prove", "record"}) {
		t.Errorf("it has applied %q", applied)
	}
}

func TestFailureHoldsBackOnlyItsDependantsEvenThroughAFinishedStep(t *testing.T) {
	a, late := failing(errors.New("no space")), &work{}
	r := fakehost.New(t, nil).Runner(named("a", a), named("b", &work{done: true}, "a"), named("c", late, "b"), named("d", &work{}, "c"), named("e", &work{}))
	got := r.Pass(t.Context())
	expect(t, got, "failed ChangeFailed 1", "ok 0", "pending AfterOtherSteps 1", "pending AfterOtherSteps 1", "ok 0")
	if got[0].Message != "cannot do it: no space" || got[3].Message != "after a" || late.applies != 0 {
		t.Errorf("%d applies behind a failure: %+v", late.applies, got)
	}
	a.do = nil
	expect(t, r.Pass(t.Context()), "ok 0", "ok 0", "ok 0", "ok 0", "ok 0")
}

func TestIndependentStepsRunSideBySide(t *testing.T) {
	var both sync.WaitGroup
	both.Add(2)
	meet := func() error { both.Done(); both.Wait(); return nil }
	expect(t, fakehost.New(t, nil).Pass(named("a", &work{do: meet}), named("b", &work{do: meet})), "ok 0", "ok 0")
}

func TestDryRunShowsEveryStepsChangesBehindABlocker(t *testing.T) {
	unknown := planner(func(*host.Host) (step.Plan, error) { return step.Plan{}, errors.New("cannot look") })
	free, blocked := &work{}, &work{verdict: result.Blocked.Because(result.Reason{Code: "Own"}, "")}
	got := fakehost.New(t, nil).Plan(named("a", blocked), named("b", unknown), named("c", &work{}, "a", "b"), named("d", blocked, "c"), named("e", free))
	expect(t, got, "blocked Own 1", "unknown CannotPlan 0", "pending AfterOtherSteps 1", "blocked Own 1", "pending 1")
	if got[2].Message != "after a, b" || free.applies+blocked.applies != 0 {
		t.Errorf("%d applies: %+v", free.applies+blocked.applies, got)
	}
}

func TestWhatMayBeApplied(t *testing.T) {
	for name, c := range map[string]struct {
		mode       step.Mode
		work       work
		workload   string
		want, next string
		applies    int
	}{
		"observe":               {mode: step.Observe, want: "warning ObserveOnly 1", next: "ok 0"},
		"observe with blocker":  {mode: step.Observe, work: work{verdict: result.Blocked.Because(result.Reason{Code: "Own"}, "")}, want: "blocked Own 1", next: "pending AfterOtherSteps 1"},
		"off":                   {mode: step.Off, want: "skipped StepOff 0", next: "ok 0"},
		"warning":               {work: work{verdict: result.Warning.Because(result.Reason{Code: "Own"}, "")}, want: "warning Own 0", next: "ok 0", applies: 1},
		"safe under a workload": {workload: "2 pods run", want: "ok 0", next: "ok 0", applies: 1},
		"disruptive under one":  {workload: "2 pods run", work: work{risk: result.Disruptive}, want: "waiting WorkloadRunning 1", next: "pending AfterOtherSteps 1"},
		"destructive under one": {workload: "2 pods run", work: work{risk: result.Destructive}, want: "waiting WorkloadRunning 1", next: "pending AfterOtherSteps 1"},
		"disruptive when idle":  {work: work{risk: result.Disruptive}, want: "ok 0", next: "ok 0", applies: 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := fakehost.New(t, nil).Runner(step.Step{Name: "a", Mode: c.mode, Planner: &c.work}, named("b", &work{}, "a"))
			r.Workload = func(context.Context) string { return c.workload }
			expect(t, r.Pass(t.Context()), c.want, c.next)
			if c.work.applies != c.applies {
				t.Errorf("%d applies, want %d", c.work.applies, c.applies)
			}
		})
	}
}

func TestPlanThatEndsInAnErrorIsNotApplied(t *testing.T) {
	w := &work{}
	half := planner(func(h *host.Host) (step.Plan, error) {
		plan, err := w.Plan(t.Context(), h)
		return plan, errors.Join(err, errors.New("cannot look"))
	})
	expect(t, fakehost.New(t, nil).Pass(named("a", half)), "unknown CannotPlan 1")
}

func TestRepairsAreCapped(t *testing.T) {
	w := &work{}
	r := fakehost.New(t, nil).Runner(named("a", w))
	for range 4 { // the first is no repair
		expect(t, r.Pass(t.Context()), "ok 0")
		w.done = false
	}
	expect(t, r.Pass(t.Context()), "warning RepairsExhausted 1")
}

func TestNewGoalIsNoRepairAndLiftsARefusal(t *testing.T) {
	w := &work{}
	r := fakehost.New(t, nil).Runner(named("a", w))
	for i := range 6 {
		w.done, w.goal = false, fmt.Sprint(i%2)
		expect(t, r.Pass(t.Context()), "ok 0")
	}
	w.done, w.do = false, result.Blocked.Because(result.Reason{Code: "Refused"}, "no").Err
	expect(t, r.Pass(t.Context()), "blocked Refused 1")
	w.goal, w.do = "another", nil
	expect(t, r.Pass(t.Context()), "ok 0")
}

func TestOptionalStepHoldsOthersBackOnlyWhileItWaits(t *testing.T) {
	for _, c := range []struct {
		work       *work
		want, next string
	}{
		{failing(errors.New("no space")), "warning ChangeFailed 1", "ok 0"},
		{&work{verdict: result.Blocked.Because(result.Reason{Code: "Own"}, "")}, "warning Own 1", "ok 0"},
		{&work{verdict: result.Unknown.Because(result.Reason{Code: "Own"}, "")}, "warning Own 1", "ok 0"},
		{&work{verdict: result.Waiting.Because(result.Reason{Code: "Own"}, "")}, "waiting Own 1", "pending AfterOtherSteps 1"},
	} {
		expect(t, fakehost.New(t, nil).Pass(step.Step{Name: "a", Optional: true, Planner: c.work}, named("b", &work{}, "a")), c.want, c.next)
	}
}

func TestCarefulStepIsNotHeldByOtherWork(t *testing.T) {
	r := fakehost.New(t, nil).Runner(step.Step{Name: "a", WaitsForWorkloads: true, Planner: &work{risk: result.Disruptive}})
	r.Workload = func(context.Context) string { return "2 pods run" }
	expect(t, r.Pass(t.Context()), "ok 0")
}

func TestFailuresAreRetriedWithoutACap(t *testing.T) {
	w := &work{done: true}
	r := fakehost.New(t, nil).Runner(named("a", w))
	for _, repairs := range []int{0, 1, 2} {
		expect(t, r.Pass(t.Context()), "ok 0")
		if w.applies != repairs {
			t.Fatalf("%d repairs, want %d", w.applies, repairs)
		}
		w.done = false
	}
	w.do = func() error { return errors.New("no space") }
	for range 5 { // the last repair that the cap allows has not happened, so it must not pass
		expect(t, r.Pass(t.Context()), "failed ChangeFailed 1")
	}
}

func TestChangeWithoutEffectBlocksAndIsNotRepeated(t *testing.T) {
	for name, c := range map[string]struct{ stride, applies int }{"same plan": {0, 1}, "ever new plans": {1, 4}} {
		t.Run(name, func(t *testing.T) {
			applies := 0
			r := fakehost.New(t, nil).Runner(named("a", planner(func(*host.Host) (plan step.Plan, _ error) {
				plan.Add(result.Safe, fmt.Sprint("set ", applies*c.stride), func(context.Context, *step.Machine) error { applies++; return nil })
				return plan, nil
			})))
			expect(t, r.Pass(t.Context()), "blocked NoEffect 1")
			expect(t, r.Pass(t.Context()), "blocked NoEffect 1")
			if applies != c.applies {
				t.Errorf("%d applies, want %d", applies, c.applies)
			}
		})
	}
}

func TestBlockedApplyIsNotRetriedUntilItHasBeenResolved(t *testing.T) {
	w := failing(result.Blocked.Because(result.Reason{Code: "Refused"}, "no").Err())
	r := fakehost.New(t, nil).Runner(named("a", w))
	expect(t, r.Pass(t.Context()), "blocked Refused 1")
	w.do = nil
	expect(t, r.Pass(t.Context()), "blocked Refused 1")
	w.done = true
	expect(t, r.Pass(t.Context()), "ok 0")
	w.done = false
	expect(t, r.Pass(t.Context()), "ok 0")
}

func TestJobFromBeforeARestartIsWaitedFor(t *testing.T) {
	h := fakehost.New(t, nil)
	r := h.Runner(named("a", &work{done: true}), named("b", &work{}, "a"))
	h.Units["okenode-a.service"] = host.Unit{State: "activating"}
	expect(t, r.Pass(t.Context()), "waiting JobRunning 0", "pending AfterOtherSteps 1")
	h.Units["okenode-a.service"] = host.Unit{State: "failed"}
	expect(t, r.Pass(t.Context()), "ok 0", "ok 0")
}

func TestTrialThatAnEarlierDaemonLeftRunningIsStopped(t *testing.T) {
	h := fakehost.New(t, nil)
	h.Units["okenode-a.service"] = host.Unit{State: "active"}
	if expect(t, h.Pass(named("a", &work{})), "ok 0"); h.Units["okenode-a.service"].Live() {
		t.Errorf("it still runs after %q", h.Calls)
	}
}

func TestResultsAndProgressHoldNoSecrets(t *testing.T) {
	const url = "https://user:hunter2@example.com/p/hunter2/n/x?key=hunter2"
	r := fakehost.New(t, nil).Runner(named("a", planner(func(*host.Host) (step.Plan, error) {
		return step.Plan{Changes: []step.Change{{
			Change: result.Change{Summary: "fetch " + url, Path: "/lists/x_p_hunter2_n_y", Diff: "+" + url, Risk: result.Safe},
			Apply: func(context.Context, *step.Machine) error {
				return result.Failed.Because(result.Reason{Code: "Fetch"}, url).Fix(url).Err()
			},
		}}}, nil
	})))
	var seen []result.Result
	r.Progress = func(res result.Result) { seen = append(seen, res) }
	got := r.Pass(t.Context())
	expect(t, seen, "running 1", "failed Fetch 1")
	if text := fmt.Sprint(seen, got); strings.Contains(text, "hunter2") || got[0].Message != "https://***@example.com/p/***/n/x?***" {
		t.Error(text)
	}
}

func TestRandomGraphsApplyExactlyWhatNoFailurePrecedes(t *testing.T) {
	h := fakehost.New(t, nil)
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		n := 1 + random.IntN(10)
		steps, works, ancestors := make([]step.Step, n), make([]*work, n), make([][]int, n)
		broken, held, wantApplies := make([]bool, n), make([]bool, n), make([]int, n)
		for i := range n {
			w := &work{done: random.IntN(4) == 0}
			works[i], steps[i], broken[i] = w, named(fmt.Sprint(i), w), !w.done && random.IntN(4) == 0
			for j := range i {
				if random.IntN(3) == 0 {
					steps[i].Needs = append(steps[i].Needs, fmt.Sprint(j))
					ancestors[i] = append(append(ancestors[i], j), ancestors[j]...)
					held[i] = held[i] || held[j] || broken[j]
				}
			}
			if !w.done && !held[i] {
				wantApplies[i] = 1
			}
			w.do = func() error {
				if slices.ContainsFunc(ancestors[i], func(j int) bool { return !works[j].done }) {
					t.Errorf("seed %d: step %d was applied before what it needs", seed, i)
				}
				if broken[i] {
					return errors.New("broken")
				}
				return nil
			}
		}
		r := h.Runner(steps...)
		for i, res := range r.Pass(t.Context()) {
			if w := works[i]; w.applies != wantApplies[i] || w.done != (res.State == result.OK) || (broken[i] && !held[i]) != (res.State == result.Failed) {
				t.Fatalf("seed %d: step %d has %d applies, want %d: %+v", seed, i, w.applies, wantApplies[i], res)
			}
		}
		clear(broken)
		expect(t, r.Pass(t.Context()), slices.Repeat([]string{"ok 0"}, n)...)
	}
}
