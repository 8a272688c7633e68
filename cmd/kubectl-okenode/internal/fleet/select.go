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

func (m Machine) names() []string {
	short, _, _ := strings.Cut(m.Hostname, ".")
	return []string{m.Name, m.Hostname, short, m.DisplayName, m.Instance}
}

// Pick keeps the order of all. A Node's own name outranks another machine's host or display name.
func (s Selection) Pick(all []Machine) (p Picked) {
	byName, byNode := map[string][]int{}, map[string][]int{}
	for i, m := range all {
		for _, name := range m.names() {
			if name = strings.ToLower(name); len(s.Names) > 0 && name != "" && !slices.Contains(byName[name], i) {
				byName[name] = append(byName[name], i)
			}
		}
		if m.Node != nil {
			byNode[m.Name] = []int{i}
		}
	}
	named := map[int]bool{}
	for _, name := range s.Names {
		matches, exact := byNode[strings.ToLower(name)]
		if !exact {
			matches = byName[strings.ToLower(name)]
		}
		if len(matches) == 0 {
			p.Missing = append(p.Missing, name)
		} else if len(matches) > 1 {
			p.Ambiguous = append(p.Ambiguous, name)
		}
		for _, i := range matches {
			named[i] = true
		}
	}
	for i, m := range all {
		if (len(s.Names) == 0 || named[i]) && (s.Labels == nil || m.Node != nil && s.Labels.Matches(labels.Set(m.Node.Labels))) {
			p.Machines = append(p.Machines, m)
		}
	}
	return p
}
