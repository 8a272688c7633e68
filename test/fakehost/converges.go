package fakehost

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Runner returns a new runner that applies changes, as a daemon that has just started has.
func (h *Host) Runner(steps ...step.Step) *step.Runner {
	return &step.Runner{Graph: step.MustGraph(steps...), Host: h.Host, Systemd: h}
}

// Pass takes the steps through one pass of a new runner.
func (h *Host) Pass(steps ...step.Step) []result.Result {
	return h.Runner(steps...).Pass(h.t.Context())
}

// Plan is a dry run. It fails the test if that changes anything.
func (h *Host) Plan(steps ...step.Step) []result.Result {
	h.t.Helper()
	var results []result.Result
	dryRun := step.Runner{Graph: step.MustGraph(steps...), Host: h.Host}
	h.Unchanged("planning", func() { results = dryRun.Pass(h.t.Context()) })
	return results
}

// PassOne is Pass for a single planner.
func (h *Host) PassOne(p step.Planner) result.Result { return h.Pass(alone(p))[0] }

// PlanOne is Plan for a single planner.
func (h *Host) PlanOne(p step.Planner) result.Result {
	h.t.Helper()
	return h.Plan(alone(p))[0]
}

func alone(p step.Planner) step.Step { return step.Step{Name: "step", Mode: step.Manage, Planner: p} }

// Unchanged fails the test if do changes a file or makes a changing call.
func (h *Host) Unchanged(what string, do func()) {
	h.t.Helper()
	before, calls := h.Tree(), len(h.Changing)
	do()
	if diff := differences(before, h.Tree()); diff != "" || len(h.Changing) > calls {
		h.t.Errorf("%s changed the machine: calls %q%s", what, h.Changing[calls:], diff)
	}
}

// Tree maps each path to its mode and its content or target.
func (h *Host) Tree() map[string]string {
	tree := map[string]string{}
	h.must(filepath.Walk(h.Root, func(name string, info fs.FileInfo, err error) error {
		p := strings.TrimPrefix(name, h.Root)
		if err != nil || slices.ContainsFunc(h.Volatile, func(dir string) bool { return host.Under(p, dir) }) {
			return err
		}
		var data []byte
		if info.Mode().IsRegular() {
			data, err = os.ReadFile(name)
		} else if info.Mode()&fs.ModeSymlink != 0 {
			data = []byte(h.Link(p))
		}
		tree[p] = info.Mode().String() + " " + strings.ReplaceAll(string(data), h.Root, "")
		return err
	}))
	return tree
}

// state is Tree, and whether each unit runs and has been read.
func (h *Host) state() map[string]string {
	state := h.Tree()
	for name := range h.Units {
		u, err := h.Unit(h.t.Context(), name)
		h.must(err)
		if u.Live() || u.NeedsReload {
			state["unit "+name] = fmt.Sprintf("%s, needs reload: %v", u.State, u.NeedsReload)
		}
	}
	return state
}

func differences(want, got map[string]string) string {
	all := maps.Clone(want)
	maps.Copy(all, got)
	var text strings.Builder
	for _, p := range slices.Sorted(maps.Keys(all)) {
		if want[p] != got[p] {
			fmt.Fprintf(&text, "\n%s: got %.400q, want %.400q", p, got[p], want[p])
		}
	}
	return text.String()
}

// crashing ends the pass once a number of changes have been applied.
type crashing struct {
	step.Planner
	after   int
	crash   func()
	applied []string
}

func (c *crashing) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	plan, err := c.Planner.Plan(ctx, h)
	for i, change := range plan.Changes {
		plan.Changes[i].Apply = func(ctx context.Context, m *step.Machine) error {
			err := change.Apply(ctx, m)
			c.applied = append(c.applied, change.Summary)
			if len(c.applied) == c.after {
				c.crash()
			}
			return err
		}
	}
	return plan, err
}

// Converges is the test that every step passes: planning changes nothing, the plan after a pass
// is empty, a second pass does nothing, a bundle gives the same plans, and a crash after any change
// ends in the same files and units as no crash.
// setup returns a new machine with work to do, and a function that makes a new planner.
func Converges(t *testing.T, setup func(t *testing.T) (*Host, func() step.Planner)) {
	t.Helper()
	h, planner := setup(t)
	if res := h.PlanOne(planner()); len(res.Changes) == 0 {
		t.Fatalf("the first plan has nothing to do: %+v", res.Finding)
	}
	undisturbed := &crashing{Planner: planner()}
	h.settle(undisturbed, planner)
	if t.Failed() {
		return
	}
	want := h.state()
	t.Run("a bundle gives the same plans", func(t *testing.T) {
		h, planner := setup(t)
		h.Replays(planner)
		h.settle(planner(), planner)
		h.Replays(planner)
	})
	for i, summary := range undisturbed.applied {
		t.Run(fmt.Sprint("crash after change ", i+1), func(t *testing.T) {
			t.Log("the last change is:", summary)
			h, planner := setup(t)
			ctx, crash := context.WithCancel(t.Context())
			defer crash()
			h.Runner(alone(&crashing{Planner: planner(), after: i + 1, crash: crash})).Pass(ctx)
			h.PlanOne(planner())
			h.settle(planner(), planner)
			if diff := differences(want, h.state()); diff != "" {
				t.Errorf("the machine differs from one without a crash:%s", diff)
			}
		})
	}
}

func (h *Host) settle(first step.Planner, planner func() step.Planner) {
	h.t.Helper()
	done := func(what string, res result.Result) {
		h.t.Helper()
		if !res.State.Passes() || len(res.Changes) > 0 {
			h.t.Fatalf("%s is not done: %+v", what, res)
		}
	}
	done("the pass", h.PassOne(first))
	done("the plan after the pass", h.PlanOne(planner()))
	h.Unchanged("a second pass", func() { done("a second pass", h.PassOne(planner())) })
}
