package repos

import (
	"cmp"
	"fmt"
)

// conflict describes two definitions of one repository that make apt refuse every source, or returns "".
// A later definition may set a Signed-By that earlier ones left out; Trusted must be the same in all.
func conflict(files []*sourceFile) string {
	seen := seenOptions{}
	for _, f := range files {
		for _, e := range f.entries {
			if clash := seen.add(e, fmt.Sprintf("%s:%d", f.path, e.line+1)); clash != "" {
				return clash
			}
		}
	}
	return ""
}

type optionKey struct{ repository, suite, option string }

type optionValue struct{ value, where string }

// seenOptions holds the first value that each repository was given for each option.
type seenOptions map[optionKey]optionValue

// add records the options of the entry at where, and describes the first that contradicts an earlier entry.
func (seen seenOptions) add(e entry, where string) string {
	options := []struct{ name, value string }{
		{"Signed-By", e.signedBy},
		{"Trusted", cmp.Or(aptBoolean(e.trusted), "unset")},
	}
	for _, uri := range e.uris {
		for _, suite := range e.suites {
			for _, option := range options {
				key := optionKey{canonical(uri), suite, option.name}
				earlier := seen[key]
				if earlier.value == "" {
					seen[key] = optionValue{option.value, where}
				} else if earlier.value != option.value {
					return fmt.Sprintf("%s and %s both define %s %s, with different %s",
						earlier.where, where, uri, suite, option.name)
				}
			}
		}
	}
	return ""
}
