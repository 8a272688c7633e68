// Package hostlist reads and writes Slurm's ranges of names, such as gpu[001-004,007].
package hostlist

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const (
	maxNames = 100_000
	maxName  = 255
)

var (
	// item is one name or pattern of a list, and bounds one number or range between its brackets.
	item   = regexp.MustCompile(`([^\[\],\s]|\[[^\[\]]*\])+`)
	bounds = regexp.MustCompile(`^\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?$`)

	errTooMany = fmt.Errorf("takes the list past %d names; narrow it, or select by label", maxNames)
)

// Expand returns each name once, in the order given. Commas and spaces separate them.
func Expand(list string) ([]string, error) {
	// Text from a web page has no-break spaces, and each of several files may have its own byte order mark.
	isSpace := func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }
	list = strings.Join(strings.FieldsFunc(list, isSpace), " ")
	if strings.Trim(item.ReplaceAllString(list, ""), ", ") != "" {
		return nil, fmt.Errorf("%.80q has a bracket without its partner; write a range as gpu[001-004,007]", list)
	}
	var names []string
	seen, room := map[string]bool{}, maxNames
	for _, pattern := range item.FindAllString(list, -1) {
		expanded, err := expandPattern(pattern, room)
		if err != nil {
			return nil, fmt.Errorf("%.80q %w", pattern, err)
		}
		room -= len(expanded)
		for _, name := range expanded {
			if !seen[name] {
				seen[name] = true
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// expandPattern returns at most room names. A pattern may have several ranges, as in rack[1-2]-gpu[1-8].
func expandPattern(pattern string, room int) ([]string, error) {
	names := []string{""}
	for rest := pattern; rest != ""; {
		text, after, hasRange := strings.Cut(rest, "[")
		var ranges string
		ranges, rest, _ = strings.Cut(after, "]")
		numbers := []string{""}
		var err error
		if hasRange {
			numbers, err = expandRanges(ranges, room/len(names))
		} else if room == 0 {
			err = errTooMany
		}
		if err != nil {
			return nil, err
		}
		if names, err = appendToEach(names, text, numbers); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// appendToEach returns every combination of a name, the text and a number.
func appendToEach(names []string, text string, numbers []string) ([]string, error) {
	var longer []string
	for _, name := range names {
		for _, number := range numbers {
			if len(name)+len(text)+len(number) > maxName {
				return nil, fmt.Errorf("gives a name of over %d characters; divide the names with commas", maxName)
			}
			longer = append(longer, name+text+number)
		}
	}
	return longer, nil
}

// expandRanges pads each number to the width of its range's first.
func expandRanges(ranges string, room int) ([]string, error) {
	var numbers []string
	for part := range strings.SplitSeq(ranges, ",") {
		match := bounds.FindStringSubmatch(part)
		if match == nil {
			return nil, fmt.Errorf("has %.20q in its brackets; write numbers and ranges, such as [001-004,007]", part)
		}
		from, to := match[1], cmp.Or(match[2], match[1])
		first, _ := strconv.Atoi(from) // nine digits fit
		last, _ := strconv.Atoi(to)
		if last < first {
			return nil, fmt.Errorf("counts down from %s to %s; put the smaller first", from, to)
		}
		if len(numbers)+last-first >= room {
			return nil, errTooMany
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, padded(n, len(from)))
		}
	}
	return numbers, nil
}

func padded(number, width int) string { return fmt.Sprintf("%0*d", width, number) }
