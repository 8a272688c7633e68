package state_test

import (
	"testing"

	"okenode/probes/host"
	"okenode/probes/internal/probetest"
	"okenode/probes/state"
)

type files = map[string]string

type record struct {
	host.Versioned
	Name string
}

var file = state.Of[record](state.Spec{Path: "/r", Version: 1})

func TestLoadGivesOnlyAFormatThatItKnows(t *testing.T) {
	for content, wantErr := range map[string]string{
		`{"version": 2, "name": "a"}`:   "format version 2",
		`{"version": 2, "name": ["a"]}`: "format version 2",
		`{"version": 1, "name": ["a"]}`: "is damaged",
		`{"name": "a"}`:                 "is damaged",
		`{"version": 1, "na`:            "is damaged",
		``:                              "is damaged",
	} {
		got, err := file.Load(probetest.Host(t, files{"/r": content}))
		probetest.WantError(t, err, wantErr)
		if got.Name != "" {
			t.Errorf("%s: got %+v with the error", content, got)
		}
	}
	h := probetest.Host(t, files{"/r": `{"version": 1, "name": "a", "later": true}`})
	for p, want := range map[string]string{"/r": "a", "/absent": ""} {
		if got, err := file.At(p).Load(h); got.Name != want || err != nil {
			t.Errorf("%s: got %+v, %v", p, got, err)
		}
	}
}
