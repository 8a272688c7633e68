package fleet

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// Selection is the machines that a command is for. An empty one takes all.
type Selection struct {
	Names  []string
	Labels labels.Selector
}

// Picked is what a selection finds.
type Picked struct {
	Machines []Machine
	// Missing names match no machine, and Ambiguous ones several.
	Missing, Ambiguous []string
}

// Pick keeps the order of all.
func (s Selection) Pick(all []Machine) Picked {
	var picked Picked
	var byName map[string][]int
	if len(s.Names) > 0 {
		byName = indexByName(all)
	}
	named := map[int]bool{}
	for _, name := range s.Names {
		matches := byName[strings.ToLower(name)]
		switch {
		case len(matches) == 0:
			picked.Missing = append(picked.Missing, name)
		case len(matches) > 1:
			picked.Ambiguous = append(picked.Ambiguous, name)
		}
		for _, i := range matches {
			named[i] = true
		}
	}
	for i, m := range all {
		nameMatches := len(s.Names) == 0 || named[i]
		if nameMatches && s.labelsMatch(m) {
			picked.Machines = append(picked.Machines, m)
		}
	}
	return picked
}

func (s Selection) labelsMatch(m Machine) bool {
	if s.Labels == nil {
		return true
	}
	return m.Node != nil && s.Labels.Matches(labels.Set(m.Node.Labels))
}

// indexByName maps each name, in lower case, to the machines that have it.
// A Node's own name outranks another machine's host or display name.
func indexByName(all []Machine) map[string][]int {
	index := map[string][]int{}
	for i, m := range all {
		shortHost, _, _ := strings.Cut(m.Hostname, ".")
		for _, name := range []string{m.Name, m.Hostname, shortHost, m.DisplayName, m.Instance} {
			name = strings.ToLower(name)
			if name != "" && !slices.Contains(index[name], i) {
				index[name] = append(index[name], i)
			}
		}
	}
	for i, m := range all {
		if m.Node != nil {
			index[m.Name] = []int{i}
		}
	}
	return index
}
