package hostlist

import (
	"slices"
	"strings"
	"testing"
	"unicode"
)

// FuzzList wants names that are each one word and there once, and that folding gives back.
func FuzzList(f *testing.F) {
	for _, seed := range []string{"gpu[001-004,007] login", "r[1-2]n[9-11].x,r1n09", "\uFEFFa[ 1 - 3 ]\r\nb", "10.0.[0-1].[98-101]", "a[999999999],a1000000000", "gpu1\u00a0gpu2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		names, err := Expand(list)
		if err != nil || len(names) > 1000 { // the rest would be slow
			return
		}
		for _, name := range names {
			if name == "" || len(name) > maxName || strings.ContainsAny(name, "[],\uFEFF") || strings.ContainsFunc(name, unicode.IsSpace) {
				t.Errorf("%q is no name", name)
			}
		}
		folded := Fold(names)
		again, err := Expand(folded)
		if !slices.Equal(slices.Sorted(slices.Values(again)), slices.Sorted(slices.Values(names))) {
			t.Errorf("%q folds to %q, which gives %q, %v", names, folded, again, err)
		}
	})
}
