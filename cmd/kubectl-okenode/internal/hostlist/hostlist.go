// Package hostlist reads and writes Slurm's ranges of names, such as gpu[001-004,007].
package hostlist

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	maxNames = 100_000
	maxName  = 255
)

var (
	item   = regexp.MustCompile(`([^\[\],\s]|\[[^\[\]]*\])+`)
	bounds = regexp.MustCompile(`^\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?$`)
	// numbered finds a name's last number.
	numbered = regexp.MustCompile(`^(.*?)(\d{1,9})(\D*)$`)
)

// Expand returns each name once, in the order given. Commas and spaces divide them.
func Expand(list string) (names []string, err error) {
	// A web page brings no-break spaces, and each of several files its own byte order mark.
	list = strings.Join(strings.FieldsFunc(list, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }), " ")
	if strings.Trim(item.ReplaceAllString(list, ""), ", ") != "" {
		return nil, fmt.Errorf("%.80q has a bracket without its partner; write a range as gpu[001-004,007]", list)
	}
	seen, room := map[string]bool{}, maxNames
	for _, pattern := range item.FindAllString(list, -1) {
		expanded, err := expand(pattern, room)
		if err != nil {
			return nil, fmt.Errorf("%.80q %w", pattern, err)
		}
		room -= len(expanded)
		for _, name := range expanded {
			if !seen[name] {
				seen[name], names = true, append(names, name)
			}
		}
	}
	return names, nil
}

var errTooMany = fmt.Errorf("takes the list past %d names; narrow it, or select by label", maxNames)

func expand(pattern string, room int) ([]string, error) {
	names := []string{""}
	for rest := pattern; rest != ""; {
		text, after, ranged := strings.Cut(rest, "[")
		numbers := []string{""}
		if rest = ""; ranged {
			var err error
			after, rest, _ = strings.Cut(after, "]")
			if numbers, err = count(after, room/len(names)); err != nil {
				return nil, err
			}
		} else if room == 0 {
			return nil, errTooMany
		}
		var longer []string
		for _, name := range names {
			for _, number := range numbers {
				if len(name)+len(text)+len(number) > maxName {
					return nil, fmt.Errorf("gives a name of over %d characters; divide the names with commas", maxName)
				}
				longer = append(longer, name+text+number)
			}
		}
		names = longer
	}
	return names, nil
}

// count pads each number to the width of its range's first.
func count(ranges string, room int) (numbers []string, err error) {
	for part := range strings.SplitSeq(ranges, ",") {
		m := bounds.FindStringSubmatch(part)
		if m == nil {
			return nil, fmt.Errorf("has %.20q in its brackets; write numbers and ranges, such as [001-004,007]", part)
		}
		first, _ := strconv.Atoi(m[1]) // nine digits fit
		last, _ := strconv.Atoi(cmp.Or(m[2], m[1]))
		if last < first {
			return nil, fmt.Errorf("counts down from %s to %s; put the smaller first", m[1], m[2])
		} else if len(numbers)+last-first >= room {
			return nil, errTooMany
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(m[1]), n))
		}
	}
	return numbers, nil
}

// Name is one in the parts by which it sorts, so that gpu9 comes before gpu10.
type Name struct {
	prefix, digits, suffix string
	number                 int
}

// Split takes a name apart at its last number.
func Split(name string) Name {
	m := numbered.FindStringSubmatch(name)
	if m == nil {
		return Name{prefix: name}
	}
	number, _ := strconv.Atoi(m[2]) // nine digits fit
	return Name{m[1], m[2], m[3], number}
}

// Compare orders names as a person would.
func Compare(a, b Name) int {
	return cmp.Or(cmp.Compare(a.prefix, b.prefix), cmp.Compare(a.suffix, b.suffix), cmp.Compare(len(a.digits), len(b.digits)), a.number-b.number)
}

// Fold writes names so that Expand gives them back.
func Fold(list []string) string {
	var names []Name
	for _, name := range list {
		names = append(names, Split(name))
	}
	slices.SortFunc(names, Compare)
	var folded []string
	for names = slices.Compact(names); len(names) > 0; {
		first, taken := names[0], 0
		alike := func(i int) bool {
			return i < len(names) && names[i].prefix == first.prefix && names[i].suffix == first.suffix && (names[i].digits == "") == (first.digits == "")
		}
		var ranges []string
		for alike(taken) {
			from := names[taken]
			for taken++; alike(taken) && names[taken].digits == fmt.Sprintf("%0*d", len(from.digits), names[taken-1].number+1); {
				taken++
			}
			ranges = append(ranges, strings.Join(slices.Compact([]string{from.digits, names[taken-1].digits}), "-"))
		}
		numbers := strings.Join(ranges, ",")
		if taken > 1 {
			numbers = "[" + numbers + "]"
		}
		folded, names = append(folded, first.prefix+numbers+first.suffix), names[taken:]
	}
	return strings.Join(folded, ",")
}
