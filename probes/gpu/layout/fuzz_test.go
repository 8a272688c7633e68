package layout

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"okenode/probes/gpu/sample"
	"okenode/probes/instance"
)

var h100s = OfShape(instance.ShapeNamed("BM.GPU.H100.8"))

// fits wants instances that the driver would take, and that give as many devices as were asked for.
func fits(t *testing.T, instances []sample.Instance, asked map[string]int) {
	var slots [8]int
	compute, devices := 0, 0
	for _, i := range instances {
		p := h100s[0].profile(i.Profile)
		if !slices.Contains(p.Starts, i.Start) || len(i.Compute) == 0 || sum(i.Compute) > p.Slices {
			t.Fatalf("%+v is no instance of %+v", i, p)
		}
		for slot := range p.Size {
			slots[i.Start+slot]++
		}
		compute, devices = compute+p.Slices, devices+len(i.Compute)
	}
	if slices.Max(slots[:]) > 1 || compute > 7 || devices != sum(slices.Collect(maps.Values(asked))) {
		t.Errorf("%v gives %+v", asked, instances)
	}
}

// FuzzFile wants the same layouts however the file is saved, and only ones that fit.
func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		halfSplit, mine(cutInto("1g.10gb: 2, 1c.3g.40gb: 3, 1g.10gb+me: 1")), mine("&a " + cutInto("7g.80gb: 1") + ", {<<: *a, devices: 3}"),
		"data:\n  config.yaml: |\n    " + mine(cutInto("")) + "\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse([]byte(text))
		if plain := !strings.ContainsFunc(text, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' }); plain {
			if again, againErr := Parse([]byte("\uFEFF" + strings.ToUpper(strings.ReplaceAll(text, "\n", "\r\n")))); !reflect.DeepEqual(again, file) {
				t.Errorf("as Windows saves it: %v, %v; want %v, %v", again, againErr, file, err)
			}
		}
		for name, entries := range file {
			layouts, _ := file.Resolve(name, h100s)
			for i, l := range layouts {
				covering := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !e.covers(i, h100s[i]) })
				if (l == nil) != (len(covering) == 0) || l != nil && l.Enabled != covering[len(covering)-1].enabled {
					t.Errorf("GPU %d gets %+v of %+v", i, l, covering)
				} else if l != nil {
					fits(t, l.Instances, covering[len(covering)-1].devices)
				}
			}
		}
	})
}

// FuzzDevices reaches the mixes that mutated YAML seldom does: each byte is one more device. Less of a mix that fits must fit too.
func FuzzDevices(f *testing.F) {
	f.Add([]byte{0, 0, 2, 3})
	f.Add([]byte{3, 1, 1, 17, 17})
	f.Fuzz(func(t *testing.T, picks []byte) {
		card, asked, refused := h100s[0], map[string]int{}, false
		for _, pick := range picks[:min(len(picks), maxDevices)] {
			asked[[]string{"", "1c.", "2c.", "3c.", "4c."}[pick/7%5]+card.Profiles[pick%7].Name]++
			if instances, err := card.partition(asked); err != nil {
				refused = true
			} else if fits(t, instances, asked); refused {
				t.Errorf("%v fits, and a part of it does not", asked)
			}
		}
	})
}
