package reasons

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"okenode/probes/result"
)

// Entry is a reason with what the catalog knows of it.
type Entry struct {
	result.Reason
	// CanHold is set if a finding with this reason keeps the node from being Ready, unless that finding passes.
	CanHold bool `json:"canHold"`
	// GivenBy names the checks, steps and commands that can give it.
	GivenBy []string `json:"givenBy"`
}

// HoldsText is "" but for a reason that is an exception to the rule that what does not pass holds the node.
func (e Entry) HoldsText() string {
	if e.HoldsNothing == "" {
		return ""
	}
	return "It does not hold the node: " + e.HoldsNothing + "."
}

// All returns each reason once, in alphabetical order.
func All() []Entry {
	byCode := map[string]Entry{}
	for _, source := range Catalog() {
		sourceCanHold := canHold(source.Name)
		for _, reason := range source.Reasons {
			entry := byCode[reason.Code]
			entry.Reason = reason
			if reason.HoldsNothing == "" && sourceCanHold {
				entry.CanHold = true
			}
			if !slices.Contains(entry.GivenBy, source.Name) {
				entry.GivenBy = append(entry.GivenBy, source.Name)
			}
			byCode[reason.Code] = entry
		}
	}
	return slices.SortedFunc(maps.Values(byCode), func(a, b Entry) int {
		return cmp.Compare(strings.ToLower(a.Code), strings.ToLower(b.Code))
	})
}

// Find returns the reason with the code, in any letter case.
func Find(code string) (Entry, bool) {
	for _, entry := range All() {
		if strings.EqualFold(entry.Code, code) {
			return entry, true
		}
	}
	return Entry{}, false
}

// FindSource returns the check, step, command or term with the name, in any letter case.
// A command needs no "okenode" before it, and any name that starts with "site." is a site's own check.
func FindSource(name string) (result.Source, bool) {
	for _, source := range append(Catalog(), terms()...) {
		if strings.EqualFold(source.Name, name) || strings.EqualFold(source.Name, "okenode "+name) {
			return source, true
		}
	}
	if strings.HasPrefix(name, "site.") && name != siteCheck {
		return FindSource(siteCheck)
	}
	return result.Source{}, false
}

const siteCheck = "site.NAME"

// Names returns every reason's code, and then the name of every check and step.
func Names() []string {
	var names []string
	for _, entry := range All() {
		names = append(names, entry.Code)
	}
	for _, source := range Catalog() {
		if !strings.Contains(source.Name, " ") { // not "any check", or a command
			names = append(names, source.Name)
		}
	}
	return names
}

// Closest returns the one of Names that word is most likely a typo of, or "" if none is near.
func Closest(word string) string {
	const maxLength = 64 // the distance takes quadratic time
	if len(word) > maxLength {
		return ""
	}
	closest := ""
	limit := len(word)/4 + 1
	for _, name := range Names() {
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(name))
		if distance <= limit {
			closest, limit = name, distance-1
		}
	}
	return closest
}
