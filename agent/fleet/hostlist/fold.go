package hostlist

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// numbered finds a name's last number.
var numbered = regexp.MustCompile(`^(.*?)(\d{1,9})(\D*)$`)

// Name is a name in the parts by which it sorts, so that gpu9 comes before gpu10.
type Name struct {
	prefix, digits, suffix string
	number                 int
}

// Split takes a name apart at its last number.
func Split(name string) Name {
	match := numbered.FindStringSubmatch(name)
	if match == nil {
		return Name{prefix: name}
	}
	number, _ := strconv.Atoi(match[2]) // nine digits fit
	return Name{prefix: match[1], digits: match[2], suffix: match[3], number: number}
}

// Compare orders names as a person would.
func Compare(a, b Name) int {
	return cmp.Or(
		cmp.Compare(a.prefix, b.prefix),
		cmp.Compare(a.suffix, b.suffix),
		cmp.Compare(len(a.digits), len(b.digits)),
		cmp.Compare(a.number, b.number),
	)
}

// Fold writes names so that Expand gives them back.
func Fold(list []string) string {
	var names []Name
	for _, name := range list {
		names = append(names, Split(name))
	}
	slices.SortFunc(names, Compare)
	names = slices.Compact(names)

	var patterns []string
	for len(names) > 0 {
		size := 1
		for size < len(names) && names[0].sharesPattern(names[size]) {
			size++
		}
		patterns = append(patterns, foldPattern(names[:size]))
		names = names[size:]
	}
	return strings.Join(patterns, ",")
}

// sharesPattern reports whether the names differ only in their numbers.
func (n Name) sharesPattern(other Name) bool {
	sameText := n.prefix == other.prefix && n.suffix == other.suffix
	bothNumbered := n.digits != "" && other.digits != ""
	return sameText && bothNumbered
}

// foldPattern takes sorted names that share a pattern.
func foldPattern(names []Name) string {
	prefix, suffix := names[0].prefix, names[0].suffix
	if len(names) == 1 {
		return prefix + names[0].digits + suffix
	}
	var ranges []string
	for len(names) > 0 {
		first, size := names[0], 1
		for size < len(names) && names[size].digits == padded(first.number+size, len(first.digits)) {
			size++
		}
		text := first.digits
		if size > 1 {
			text += "-" + names[size-1].digits
		}
		ranges = append(ranges, text)
		names = names[size:]
	}
	return prefix + "[" + strings.Join(ranges, ",") + "]" + suffix
}
