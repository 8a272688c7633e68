package fakehost

import (
	"os"
	"path/filepath"
	"reflect"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Replays fails the test unless a bundle of the machine gives the machine's plan, without a call.
func (h *Host) Replays(planner func() step.Planner) {
	h.t.Helper()
	want, machine := h.PlanOne(planner()), *h.Host
	// A planner may hold the pointer, so what it points at has to change.
	planOn := func(other *host.Host) result.Result {
		*h.Host = *other
		defer func() { *h.Host = machine }()
		return (&step.Runner{Graph: step.MustGraph(alone(planner())), Host: h.Host}).Pass(h.t.Context())[0]
	}
	recorder, dir := host.Record(&machine), h.t.TempDir()
	planOn(recorder)
	files, _ := recorder.Recording()
	for name, content := range files {
		h.must(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		h.must(os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	bundle, err := host.Capture(dir)
	if err != nil {
		h.t.Fatal(err)
	}
	var got result.Result
	calls := len(h.Calls)
	unanswered := bundle.Track(func() { got = planOn(bundle) })
	neededTheMachine := len(unanswered) > 0 || len(h.Calls) > calls
	if neededTheMachine || !reflect.DeepEqual(got, want) {
		h.t.Errorf("a bundle gives another plan: "+
			"use a host.Query, h.FilesOnly and h.Now in place of h.Path, h.Offline and time.Now\n"+
			"unanswered %q, calls %q\n got %+v\nwant %+v", unanswered, h.Calls[calls:], got, want)
	}
}
