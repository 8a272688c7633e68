package bundle

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/repos"
)

var (
	nonSpace = regexp.MustCompile(`[^\s'"]+`)
	pathWord = regexp.MustCompile(`[A-Za-z0-9]+`)
)

// learnMirrors notes the words of each mirror's path that may be tokens, to hide them in every URL of its host.
// Unlike another vendor's URL, a mirror's keeps its form, so that a replay fills it in as the machine did.
func (s *scrubber) learnMirrors(mirrors []string) {
	s.mirrorWords = map[string][]string{}
	for _, mirror := range mirrors {
		parts, words := sourceURL.FindStringSubmatch(mirror), repos.PrivateWords(mirror)
		if parts == nil || len(words) == 0 {
			continue
		}
		// What follows a placeholder, as in {region}.example.com, is the same before and after it is filled in.
		hostname := parts[2][strings.LastIndexByte(parts[2], '}')+1:]
		s.mirrorWords[hostname] = append(s.mirrorWords[hostname], words...)
	}
}

func (s *scrubber) withoutMirrorWords(line string) string {
	for _, hostname := range slices.Sorted(maps.Keys(s.mirrorWords)) {
		if !strings.Contains(line, hostname) {
			continue
		}
		hideWord := func(word string) string {
			if slices.Contains(s.mirrorWords[hostname], word) {
				return s.hideOnce(word)
			}
			return word
		}
		line = nonSpace.ReplaceAllStringFunc(line, func(field string) string {
			before, after, found := strings.Cut(field, hostname)
			if !found {
				return field
			}
			return before + hostname + pathWord.ReplaceAllStringFunc(after, hideWord)
		})
	}
	return line
}
