package layout

import (
	"slices"
	"strings"

	"okenode/probes/gpu/sample"
	"okenode/probes/instance"
)

// Card is what a layout needs to know of a GPU.
type Card struct {
	Name  string
	PCIID uint32
	// Capable is set if the GPU supports MIG.
	Capable bool
	// Profiles may be missing: an old driver lists none while the mode is off.
	Profiles []sample.Profile
}

// models are used where no driver can be asked. Their profiles are in the order of geometry.
var models = []struct {
	name     string
	pciID    uint32
	profiles string
}{
	{"A100-40GB", 0x20b010de, "1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb"},
	{"A100-80GB", 0x20b210de, "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb"},
	{"H100", 0x233010de, "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb"},
	{"H200", 0x233510de, "1g.18gb 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb"},
	{"B200", 0x290110de, "1g.23gb 1g.45gb 2g.45gb 3g.90gb 4g.90gb 7g.180gb"},
	{"GB200", 0x294110de, "1g.23gb 1g.47gb 2g.47gb 3g.93gb 4g.93gb 7g.186gb"},
	{"B300", 0x318210de, "1g.34gb 1g.67gb 2g.67gb 3g.135gb 4g.135gb 7g.269gb"},
	{"GB300", 0x31c210de, "1g.35gb 1g.70gb 2g.70gb 3g.139gb 4g.139gb 7g.278gb"},
}

// geometry is the same on all of the models: seven compute slices, and eight memory slots.
var geometry = []sample.Profile{
	{Slices: 1, Max: 7, Size: 1, Starts: []int{0, 1, 2, 3, 4, 5, 6}},
	{Slices: 1, Max: 4, Size: 2, Starts: []int{0, 2, 4, 6}},
	{Slices: 2, Max: 3, Size: 2, Starts: []int{0, 2, 4}},
	{Slices: 3, Max: 2, Size: 4, Starts: []int{0, 4}},
	{Slices: 4, Max: 1, Size: 4, Starts: []int{0}},
	{Slices: 7, Max: 1, Size: 8, Starts: []int{0}},
}

// knownCards returns a card of each model that has MIG.
func knownCards() (cards []Card) {
	for _, m := range models {
		profiles := slices.Clone(geometry)
		for i, name := range strings.Fields(m.profiles) {
			profiles[i].Name = name
		}
		media := profiles[0]
		media.Name += "+me"
		media.Max = 1
		cards = append(cards, Card{Name: m.name, PCIID: m.pciID, Capable: true, Profiles: append(profiles, media)})
	}
	return cards
}

// OfShape returns a shape's GPUs, or nil if their model is not known.
func OfShape(shape instance.Shape) []Card {
	if shape.GPUModel == "" {
		return nil
	}
	card := Card{Name: shape.GPUModel}
	for _, model := range knownCards() {
		if model.Name == card.Name {
			card = model
		}
	}
	return slices.Repeat([]Card{card}, shape.GPUs)
}

// OfSample returns the GPUs in NVML's order, by which a layout numbers them.
func OfSample(s sample.Sample) (cards []Card) {
	for _, g := range s.GPUs {
		card := Card{Name: g.Name, PCIID: g.PCIID, Capable: g.MIG.Known(), Profiles: g.Profiles}
		for _, model := range knownCards() {
			if model.PCIID == g.PCIID && len(g.Profiles) == 0 {
				card.Profiles = model.Profiles
			}
		}
		cards = append(cards, card)
	}
	return cards
}
