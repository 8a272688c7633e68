// Package layout turns the name of a MIG layout into instances that fit, and has the names that everything
// which deals with MIG shares. The kubectl plugin imports it, so it must build on any platform.
package layout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"okenode/probes/gpu/sample"
	"okenode/probes/host"
)

// Settings is the gpu.mig part of the config.
type Settings struct {
	// Config names the layout. The Node's label wins; with neither, the GPUs are left as they are.
	Config string `yaml:"config,omitempty"`
	// Layouts is a file in mig-parted's format: its absolute path, or its text.
	Layouts string `yaml:"layouts,omitempty"`
	Owner   string `yaml:"owner,omitempty" default:"okenode" oneof:"okenode operator"`
	// Strategy is the device plugin's, which decides what the labels count.
	Strategy string `yaml:"strategy,omitempty" default:"single" oneof:"single mixed none"`
	// Services are the site's own units that hold a GPU, to be stopped for a reset.
	Services host.List `yaml:"services,omitempty"`
}

// OperatorOwns reports whether the config leaves MIG to the GPU Operator.
func (s Settings) OperatorOwns() bool { return s.Owner == "operator" }

// The names that every GPU with MIG has, beside one for each of its profiles.
const (
	Disabled = "all-disabled"
	enabled  = "all-enabled"
	balanced = "all-balanced"
)

// labelName is a profile's name as a label can hold it.
func labelName(p sample.Profile) string { return "all-" + strings.ReplaceAll(p.Name, "+", ".") }

// builtIn returns the GPU Operator's layouts for a card.
func (c Card) builtIn() map[string]entry {
	all := map[string]entry{Disabled: {}}
	if !c.Capable {
		return all
	}
	all[enabled] = entry{enabled: true}
	smallest := map[int]sample.Profile{}
	for _, p := range c.Profiles {
		all[labelName(p)] = entry{enabled: true, devices: map[string]int{p.Name: p.Max}}
		plain := strings.HasSuffix(p.Name, "gb") // no suffix such as +me
		other, seen := smallest[p.Slices]
		smallestSoFar := !seen || p.Size < other.Size
		if plain && smallestSoFar {
			smallest[p.Slices] = p
		}
	}
	one, two, three := smallest[1].Name, smallest[2].Name, smallest[3].Name
	if !slices.Contains([]string{one, two, three}, "") {
		all[balanced] = entry{enabled: true, devices: map[string]int{one: 2, two: 1, three: 1}}
	}
	return all
}

// Names lists the layouts that can be asked of these GPUs: the Operator's, and then the file's.
func (f File) Names(cards []Card) []string {
	all := map[string]entry{}
	for _, c := range cards {
		maps.Copy(all, c.builtIn())
	}
	maps.DeleteFunc(all, func(name string, _ entry) bool { return f[name] != nil })
	return append(slices.Sorted(maps.Keys(all)), slices.Sorted(maps.Keys(f))...)
}

// Resolve returns a layout for each GPU, or nil for one that is left as it is.
func (f File) Resolve(name string, cards []Card) ([]*sample.Layout, error) {
	name = strings.ToLower(name)
	if names := f.Names(cards); !slices.Contains(names, name) {
		return nil, unknownLayout(name, names, cards)
	}
	layouts := make([]*sample.Layout, len(cards))
	anyMatched := false
	for i, card := range cards {
		layout, matched, err := f.resolveCard(name, i, card)
		if err != nil {
			return nil, err
		}
		layouts[i] = layout
		anyMatched = anyMatched || matched
	}
	if !anyMatched {
		return nil, fmt.Errorf("%s has no entry that can be used on these GPUs (%d x %s, id %#x); "+
			"check its devices and device-filter", name, len(cards), cards[0].Name, cards[0].PCIID)
	}
	return layouts, nil
}

// resolveCard applies a layout's entries to one GPU. An entry that turns MIG off matches a GPU without MIG,
// which still gets no layout.
func (f File) resolveCard(name string, index int, card Card) (layout *sample.Layout, matched bool, err error) {
	entries := f[name]
	if entries == nil {
		builtIn, exists := card.builtIn()[name]
		if exists {
			entries = []entry{builtIn}
		} else if card.Capable {
			return nil, false, fmt.Errorf("%s does not fit GPU %d (%s); "+
				"give each model its own entry in gpu.mig.layouts",
				name, index, card.Name)
		}
	}
	for _, e := range entries {
		if !e.covers(index, card) {
			continue
		}
		if !card.Capable {
			if e.enabled && e.indexes != nil {
				return nil, false, fmt.Errorf("%s turns MIG on for GPU %d, and the %s has none; take it out of devices",
					name, index, card.Name)
			}
			matched = matched || !e.enabled
			continue
		}
		if len(card.Profiles) == 0 && len(e.devices) > 0 {
			return nil, false, errNoProfiles
		}
		instances, err := card.partition(e.devices)
		if err != nil {
			return nil, false, fmt.Errorf("%s: %w", name, err)
		}
		layout = &sample.Layout{Enabled: e.enabled, Instances: instances}
		matched = true
	}
	return layout, matched, nil
}

var errNoProfiles = errors.New("this driver lists the GPU's profiles only while MIG is on; ask for all-enabled first")

// unknownLayout explains why a name is not among the names that these GPUs have.
func unknownLayout(name string, names []string, cards []Card) error {
	i := slices.IndexFunc(cards, func(c Card) bool { return c.Capable })
	noneHasMIG := i < 0 && len(cards) > 0
	if noneHasMIG && strings.HasPrefix(name, "all-") {
		return fmt.Errorf("%.64q is not possible, as the %s has no MIG; write %s, or nothing",
			name, cards[0].Name, Disabled)
	}
	profilesUnknown := i >= 0 && len(cards[i].Profiles) == 0
	if profilesUnknown && builtInName.MatchString(name) {
		return errNoProfiles
	}
	return fmt.Errorf("%.64q is not a layout of the %s; did you mean %s? `okenode mig profiles` lists them",
		name, cards[max(i, 0)].Name, nearest(name, names))
}

var builtInName = regexp.MustCompile(`^all-(disabled|enabled|balanced|[1-8]g\.\d{1,4}gb([.-](me|me\.all|gfx))?)$`)

// Check refuses a name that does not fit these GPUs or, if there are none, any GPU.
func (f File) Check(name string, cards []Card) error {
	if len(cards) > 0 {
		_, err := f.Resolve(name, cards)
		return err
	}
	name = strings.ToLower(name)
	if f[name] == nil && !builtInName.MatchString(name) {
		return fmt.Errorf("%.64q is not a layout; did you mean %s? `okenode mig profiles --shape SHAPE` lists them",
			name, nearest(name, f.Names(knownCards())))
	}
	return nil
}

// nearest prefers a name with as many slices, since the memory is what differs between models.
func nearest(word string, names []string) string {
	if len(names) == 0 {
		return Disabled
	}
	word = strings.TrimPrefix(word[:min(len(word), 64)], "all-")
	distance := func(name string) int {
		name = strings.TrimPrefix(name, "all-")
		isProfile := deviceName.MatchString(name)
		otherSliceCount := word != "" && !strings.HasPrefix(name, word[:1])
		if isProfile && otherSliceCount {
			return levenshtein.ComputeDistance(word, name) + 2
		}
		return levenshtein.ComputeDistance(word, name)
	}
	return slices.MinFunc(names, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
}
