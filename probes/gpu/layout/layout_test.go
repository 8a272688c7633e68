package layout

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"okenode/probes/instance"
)

func cardsOf(model string, count int) []Card {
	return OfShape(instance.Shape{GPUModel: model, GPUs: count})
}

// outcome is the layouts in words, or the refusal.
func outcome(f File, name string, cards []Card) string {
	layouts, err := f.Resolve(name, cards)
	if err != nil {
		return "refused: " + err.Error()
	}
	return Summary(layouts)
}

func TestEveryModelHasTheOperatorsNames(t *testing.T) {
	for shape, profiles := range map[string]string{
		"BM.GPU4.8":        "1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb",
		"BM.GPU.A100-v2.8": "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb",
		"BM.GPU.H100.8":    "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb",
		"BM.GPU.H200.8":    "1g.18gb 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb",
		"BM.GPU.B200.8":    "1g.23gb 1g.45gb 2g.45gb 3g.90gb 4g.90gb 7g.180gb",
		"BM.GPU.GB200.4":   "1g.23gb 1g.47gb 2g.47gb 3g.93gb 4g.93gb 7g.186gb",
		"BM.GPU.B300.8":    "1g.34gb 1g.67gb 2g.67gb 3g.135gb 4g.135gb 7g.269gb",
		"BM.GPU.GB300.4":   "1g.35gb 1g.70gb 2g.70gb 3g.139gb 4g.139gb 7g.278gb",
	} {
		p, cards := strings.Fields(profiles), OfShape(instance.ShapeNamed(shape))
		want := map[string]string{
			"all-disabled": "MIG off", "all-enabled": "MIG on, no instances", "all-" + p[0] + ".me": "1 x " + p[0] + "+me",
			"all-balanced": fmt.Sprintf("1 x %s + 1 x %s + 2 x %s", p[3], p[2], p[0]),
		}
		for i, count := range []int{7, 4, 3, 2, 1, 1} {
			want["all-"+p[i]] = fmt.Sprint(count, " x ", p[i])
		}
		names := File{}.Names(cards)
		if len(names) != len(want) {
			t.Errorf("%s has %q", shape, names)
		}
		for _, name := range names {
			if got := outcome(nil, strings.ToUpper(name), cards); got != want[name]+" on "+shape[len(shape)-1:]+" GPUs" {
				t.Errorf("%s, %s: got %s", shape, name, got)
			}
			if err := (File{}).Check(name, nil); err != nil {
				t.Errorf("with no shape: %v", err)
			}
		}
	}
}

func TestWrongNameIsRefusedWithTheNearest(t *testing.T) {
	custom := File{"half-split": {{}}}
	for _, c := range []struct{ model, name, want string }{
		{"H100", "all-1g.10g", "did you mean all-1g.10gb?"},
		{"H100", "1g.10gb", "did you mean all-1g.10gb?"},
		{"H100", "all-3g.20gb", "did you mean all-3g.40gb?"},
		{"H100", "all-disable", "did you mean all-disabled?"},
		{"H100", "halfsplit", "did you mean half-split?"},
		{"H100", "all-", "is not a layout of the H100"},
		{"H100", strings.Repeat("é", 1<<16), "is not a layout of the H100"},
		{"H200", "all-1g.10gb", "did you mean all-1g.18gb?"},
		{"A10", "all-1g.10gb", "the A10 has no MIG; write all-disabled"},
		{"", "all-1g.10g", "did you mean all-1g.10gb?"},
		{"", "half_split", "did you mean half-split?"},
	} {
		if err := custom.Check(c.name, cardsOf(c.model, 2)); err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 300 {
			t.Errorf("%s, %.20s: got %.400v, want %q", c.model, c.name, err, c.want)
		}
	}
}

func TestBuiltInNameOnOddCards(t *testing.T) {
	unlisted := []Card{{Name: "new", Capable: true}}
	for _, c := range []struct {
		cards      []Card
		name, want string
	}{
		{slices.Concat(cardsOf("A10", 1), cardsOf("H100", 1)), "all-7g.80gb", "1 x 7g.80gb on 1 GPU"},
		{slices.Concat(cardsOf("H100", 1), cardsOf("H200", 1)), "all-7g.80gb", "does not fit GPU 1 (H200)"},
		{cardsOf("A10", 4), "all-disabled", "no GPU has MIG"},
		{unlisted, "all-1g.10gb", "ask for all-enabled first"},
		{unlisted, "all-enabled", "MIG on, no instances on 1 GPU"},
	} {
		if got := outcome(nil, c.name, c.cards); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
