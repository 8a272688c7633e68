package step_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/test/fakehost"
)

const (
	dropIn = step.UnitDir + "/a.service.d/10-okenode.conf"
	own    = step.Header + "ours"
)

var undo = planner(func(h *host.Host) (plan step.Plan, err error) {
	err = plan.Undo(h)
	return plan, err
})

func link(path, target string) planner {
	return func(h *host.Host) (plan step.Plan, _ error) {
		plan.Link(h, path, target, "why")
		return plan, nil
	}
}

// undone makes the pass, and checks that it has the one note, or none.
func undone(t *testing.T, h *fakehost.Host, note string) {
	t.Helper()
	h.PlanOne(undo)
	results := h.Pass(named("undo", undo))
	expect(t, results, "ok 0")
	if notes := results[0].Notes; len(notes) != min(len(note), 1) || !strings.Contains(strings.Join(notes, ""), note) {
		t.Errorf("the notes are %q, want %q", notes, note)
	}
}

func TestUndoPutsBackOnlyWhatNobodyHasEditedSince(t *testing.T) {
	type event func(*testing.T, *fakehost.Host)
	ensure := func(f step.File) event {
		f.Path = dropIn
		return func(t *testing.T, h *fakehost.Host) { expect(t, h.Pass(named("a", files(f))), "ok 0") }
	}
	we := func(content string) event { return ensure(step.File{Content: content}) }
	write := func(path, content string) event {
		return func(_ *testing.T, h *fakehost.Host) { h.WriteFile(path, content) }
	}
	they := func(content string) event { return write(dropIn, content) }
	lose := func(path string) event { return func(_ *testing.T, h *fakehost.Host) { h.Remove(path) } }
	tear := func(_ *testing.T, h *fakehost.Host) {
		h.WriteFile(step.LedgerPath, h.Text(step.LedgerPath)+"\n{\"version\":1,\"pa")
	}
	rejoin := func(t *testing.T, h *fakehost.Host) {
		h.PassOne(undo)
		must(t, (&step.Machine{Host: h.Host}).ForgetUndone())
	}
	noLedger := lose(step.LedgerPath)
	for name, c := range map[string]struct {
		events     []event
		want, note string
	}{
		"written":                      {[]event{we("b")}, "", ""},
		"changed twice":                {[]event{they("a"), we("b"), we("c")}, "a", ""},
		"removed":                      {[]event{they("a"), we("")}, "a", ""},
		"edited since":                 {[]event{they("a"), we("b"), they("b2")}, "b2", "before is in " + step.BackupDir + dropIn},
		"written, and edited since":    {[]event{we(own), they(own + "2")}, own + "2", "no such file before"},
		"edited between two changes":   {[]event{they("a"), we("b"), they("b2"), we("c2")}, "c2", "has been edited"},
		"an edit that okenode undid":   {[]event{we(own), they("x"), we(own)}, "", ""},
		"deleted since":                {[]event{they("a"), we("b"), lose(dropIn)}, "", "has been edited"},
		"the backup is gone":           {[]event{they("a"), we("b"), lose(step.BackupDir)}, "b", "is gone"},
		"the backup is damaged":        {[]event{they("a"), we("b"), write(step.BackupDir+dropIn, "x")}, "b", "is gone"},
		"a lasting change":             {[]event{they("a"), ensure(step.File{Content: "b", Lasting: true}), we("c")}, "b", ""},
		"a torn line":                  {[]event{they("a"), we("b"), tear, we("c")}, "a", ""},
		"edited between two joins":     {[]event{they("a"), we("b"), rejoin, they("a2"), we("b2")}, "a2", ""},
		"joined again halfway":         {[]event{they("a"), we("b"), func(t *testing.T, h *fakehost.Host) { must(t, (&step.Machine{Host: h.Host}).ForgetUndone()) }}, "a", ""},
		"no ledger, ours":              {[]event{we(own), noLedger}, "", ""},
		"no ledger, ours over theirs":  {[]event{they("a"), we(own), noLedger}, "a", ""},
		"no ledger, theirs changed":    {[]event{they("a"), we("b"), noLedger}, "b", "it was once " + step.BackupDir + dropIn},
		"no ledger, never ours":        {[]event{they("a")}, "a", ""},
		"older than the ledger":        {[]event{they("a"), we(own), noLedger, we(own + "2")}, "a", ""},
		"older, and a change not made": {[]event{we(own), noLedger, we(own + "2"), they(own)}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := fakehost.New(t, nil)
			for _, happen := range c.events {
				happen(t, h)
			}
			undone(t, h, c.note)
			if got := h.Text(dropIn); got != c.want || h.Exists(dropIn) != (c.want != "") {
				t.Errorf("the file holds %q, want %q", got, c.want)
			}
		})
	}
}

func TestFileKnownOnlyByItsHeaderIsBackedUpBeforeItGoes(t *testing.T) {
	const copied = step.UnitDir + "/mine.mount"
	h := fakehost.New(t, map[string]string{copied: own + ", adapted"})
	undone(t, h, "")
	if h.Exists(copied) || h.Text(step.BackupDir+copied) != own+", adapted" {
		t.Error(h.Tree())
	}
}

func TestUndoOfALinkSparesItsTarget(t *testing.T) {
	for name, before := range map[string]func(*fakehost.Host){
		"nothing":      func(*fakehost.Host) {},
		"a file":       func(h *fakehost.Host) { h.WriteFile("/etc/a", "theirs") },
		"another link": func(h *fakehost.Host) { h.WriteLink("/etc/a", "/etc/other") },
	} {
		t.Run(name, func(t *testing.T) {
			h := fakehost.New(t, map[string]string{"/etc/target": "data", "/etc/other": "other"})
			before(h)
			want := h.Tree()["/etc/a"]
			expect(t, h.Pass(named("a", link("/etc/a", "/etc/target"))), "ok 0")
			undone(t, h, "")
			if got := h.Tree()["/etc/a"]; got != want || h.Text("/etc/target") != "data" {
				t.Errorf("got %q, want %q; the target holds %q", got, want, h.Text("/etc/target"))
			}
		})
	}
}

func TestUndoKeepsTheModeAndShowsNoSecret(t *testing.T) {
	h := fakehost.New(t, map[string]string{"/etc/a": "hunter2"})
	must(t, os.Chmod(h.Path("/etc/a"), 0o600))
	expect(t, h.Pass(named("a", files(step.File{Path: "/etc/a", Content: "new", Secret: true}))), "ok 0")
	diff := h.PlanOne(undo).Changes[0].Diff
	undone(t, h, "")
	if got := h.Tree()["/etc/a"]; diff != "" || got != "-rw------- hunter2" || strings.Contains(h.Text(step.LedgerPath), "hunter2") {
		t.Errorf("the diff is %q, and the file %q", diff, got)
	}
}

func TestLedgerOfANewerReleaseIsRefused(t *testing.T) {
	h := fakehost.New(t, map[string]string{step.LedgerPath: `{"version": 2, "path": "/etc/a"}`, dropIn: own})
	h.Unchanged("an undo", func() { expect(t, h.Pass(named("undo", undo)), "unknown CannotPlan 0") })
}

func TestUndoConverges(t *testing.T) {
	fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
		h := fakehost.New(t, map[string]string{"/etc/a": "old", "/etc/b": "old", "/etc/oke/older.env": own})
		wanted := []step.File{{Path: "/etc/a", Content: "new"}, {Path: "/etc/b"}, {Path: dropIn, Content: own}}
		expect(t, h.Pass(named("a", files(wanted...)), named("b", link("/etc/link", "/etc/a"), "a")), "ok 0", "ok 0")
		return h, func() step.Planner { return undo }
	})
}

func TestOnlySafeChangesAreMadeOnANodeThatSomeoneElseJoined(t *testing.T) {
	safe, restart := &work{}, &work{risk: "disruptive"}
	steps := []step.Step{named("a", restart), named("b", safe, "a")}
	for i := range steps {
		steps[i].SafeChangesOnly = func() bool { return true }
	}
	expect(t, fakehost.New(t, nil).Pass(steps...), "warning TakenOver 1", "ok 0")
	if got := []int{restart.applies, safe.applies}; !slices.Equal(got, []int{0, 1}) {
		t.Errorf("applied %v times", got)
	}
}
