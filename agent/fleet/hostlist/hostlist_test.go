package hostlist

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestExpandReadsRangesAsSlurmWritesThem(t *testing.T) {
	for list, want := range map[string]string{
		"":                        "",
		" , ":                     "",
		"gpu1":                    "gpu1",
		"gpu[001-003,007]":        "gpu001 gpu002 gpu003 gpu007",
		"gpu[9-11]":               "gpu9 gpu10 gpu11",
		"gpu[08-10]":              "gpu08 gpu09 gpu10",
		"gpu[ 1 - 2 , 4 ]":        "gpu1 gpu2 gpu4",
		"r[1-2]n[1-2].lan":        "r1n1.lan r1n2.lan r2n1.lan r2n2.lan",
		"10.0.1.[1-2],b a\r\nc\t": "10.0.1.1 10.0.1.2 b a c",
		"b,a[1-2],b,a[2-3]":       "b a1 a2 a3",
		"\uFEFFgpu1\n":            "gpu1",
		"[1-2]":                   "1 2",
	} {
		if got, err := Expand(list); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q gives %q and %v, want %s", list, got, err, want)
		}
	}
}

// Those that are too many would never end if they were expanded first.
func TestExpandRefusesWhatItCannotRead(t *testing.T) {
	for list, want := range map[string]string{
		"gpu[1-2":                       "bracket without its partner",
		"gpu1]":                         "bracket without its partner",
		"gpu[[1]]":                      "bracket without its partner",
		"gpu[]":                         "in its brackets",
		"gpu[1,]":                       "in its brackets",
		"gpu[a-c]":                      "in its brackets",
		"gpu[1-99999999999999999999]":   "in its brackets",
		"gpu[4-1]":                      "counts down",
		"gpu[0-100000]":                 "past 100000 names",
		"gpu[1-999999999]":              "past 100000 names",
		"a[1-100000],b":                 "past 100000 names",
		"a[1-60000],b[1-60000]":         "past 100000 names",
		strings.Repeat("[0-9]", 40):     "past 100000 names",
		strings.Repeat("a", 256):        "over 255 characters",
		strings.Repeat("a[1]", 100_000): "over 255 characters",
	} {
		if got, err := Expand(list); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 200 {
			t.Errorf("%.40q gives %d names and %.300v, want a short error with %q", list, len(got), err, want)
		}
	}
}

func TestFoldJoinsNeighbours(t *testing.T) {
	for names, want := range map[string]string{
		"":                             "",
		"gpu001":                       "gpu001",
		"gpu003 gpu001 gpu002 gpu007":  "gpu[001-003,007]",
		"gpu10 gpu9 gpu9":              "gpu[9-10]",
		"gpu1 gpu02":                   "gpu[1,02]",
		"gpu gpu1 gpu2":                "gpu,gpu[1-2]",
		"10.0.2.1 10.0.1.2 10.0.1.1":   "10.0.1.[1-2],10.0.2.1",
		"n1.a.lan n2.a.lan n3.b.lan b": "b,n[1-2].a.lan,n3.b.lan",
	} {
		if got := Fold(strings.Fields(names)); got != want {
			t.Errorf("%s gives %s, want %s", names, got, want)
		}
	}
}

func TestExpandGivesBackWhatWasFolded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 500 {
		var names []string
		for range random.IntN(80) {
			number := fmt.Sprintf("%0*d", random.IntN(4), []int{0, 95, 999_999_995}[random.IntN(3)]+random.IntN(12))
			names = append(names, pick("gpu", "gpu-1-", "10.0.1.")+pick(number, number, number, "")+pick("", "", ".lan"))
		}
		got, err := Expand(Fold(names))
		if want := slices.Compact(slices.Sorted(slices.Values(names))); err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), want) {
			t.Fatalf("%s gives %v and %v, want %v", Fold(names), got, err, want)
		}
	}
}
