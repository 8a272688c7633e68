package step_test

import (
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/test/fakehost"
)

func idle(name string, needs ...string) step.Step { return named(name, &work{}, needs...) }

func neededBy(s step.Step, others ...string) step.Step {
	s.NeededBy = others
	return s
}

// drawn writes a graph as in "a< b<a".
func drawn(g *step.Graph) string {
	var steps []string
	for _, s := range g.Steps() {
		steps = append(steps, s.Name+"<"+strings.Join(s.Needs, ","))
	}
	return strings.Join(steps, " ")
}

func TestAMistakeInTheGraphIsAnErrorThatNamesIt(t *testing.T) {
	for want, steps := range map[string][]step.Step{
		`step "a" is listed twice`:                          {idle("a"), idle("b"), idle("a")},
		`step "b" needs "typo", which is not a step`:        {idle("a"), idle("b", "a", "typo")},
		`step "a" is needed by "typo", which is not a step`: {neededBy(idle("a"), "typo")},
		`step 2 of the list has no name`:                    {idle("a"), idle("")},
		`step "a" has no planner`:                           {{Name: "a"}},
		`the steps form a cycle: a needs a`:                 {idle("a", "a")},
		`the steps form a cycle: b needs c needs b`:         {idle("a", "b"), idle("b", "c"), idle("c", "b")},
		`the steps form a cycle: a needs b needs a`:         {idle("a"), neededBy(idle("b", "a"), "a")},
	} {
		if _, err := step.NewGraph(steps...); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestStepsKeepTheirListedOrderUnlessADependencyMovesAhead(t *testing.T) {
	for want, steps := range map[string][]step.Step{
		"c< a< b<a":       {idle("c"), idle("a"), idle("b", "a")},
		"b< c<b a<c d<":   {idle("a", "c"), idle("b"), idle("c", "b"), idle("d")},
		"b< c< a<c,b":     {idle("a", "c", "b"), idle("b"), idle("c")},
		"a< c<a b<a,c d<": {idle("a"), idle("b", "a"), neededBy(idle("c", "a"), "b"), idle("d")},
	} {
		if got := drawn(step.MustGraph(steps...)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAStepWaitsForADependencyThatIsListedAfterIt(t *testing.T) {
	first := &work{}
	second := &work{do: func() error {
		if !first.done {
			t.Error("applied before its dependency")
		}
		return nil
	}}
	runner := fakehost.New(t, nil).Runner(named("second", second, "first"), named("first", first))
	results := runner.Pass(t.Context())
	expect(t, results, "ok 0", "ok 0")
	if got := strings.Join(runner.Names(), " "); got != "first second" || results[0].Name != "first" {
		t.Errorf("got the names %q and the results %+v", got, results)
	}
}

func TestASubsetKeepsDependenciesThatWentThroughAStepLeftOut(t *testing.T) {
	graph := step.Sequence(idle("a"), idle("b"), idle("c"), idle("d"))
	subset, err := graph.Subset("d", "b")
	if err != nil {
		t.Fatal(err)
	}
	if got := drawn(subset); got != "b< d<b" {
		t.Errorf("the subset is %q", got)
	}
	if got := drawn(graph); got != "a< b<a c<b d<c" {
		t.Errorf("the whole graph is %q", got)
	}
	if _, err := graph.Subset("a", "typo"); err == nil || !strings.Contains(err.Error(), `no step "typo"`) {
		t.Errorf("a misspelt name gives %v", err)
	}
}
