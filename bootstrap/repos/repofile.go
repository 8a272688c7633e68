package repos

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// repoFile is a .repo file, as lines that keep their endings. No INI library both reads it as
// libdnf does and leaves the other bytes alone.
type repoFile struct {
	lines []string
	// sections is empty for a file that dnf cannot parse, and so skips.
	sections map[string]*section
}

// section is one repository. dnf merges the sections of one id in a file, and the last value of a key wins.
type section struct {
	header int // its line, counted from 0
	keys   map[string]*setting
}

// setting is one key's value, which may continue over several lines.
type setting struct {
	words []string
	lines []int
}

// sectionHeader allows what libdnf does after the bracket: a comment, or one stray character.
var sectionHeader = regexp.MustCompile(`^\[([^\]]+)\][ \t\r]*([#;].*|[!-~])?$`)

func parseRepoFile(text string) *repoFile {
	f := &repoFile{lines: slices.Collect(strings.Lines(text))}
	parser := repoParser{sections: map[string]*section{}}
	for i, line := range f.lines {
		if i == 0 {
			line = strings.TrimPrefix(line, byteOrderMark)
		}
		if !parser.readLine(i, line) {
			return f
		}
	}
	delete(parser.sections, "main") // dnf's own settings
	f.sections = parser.sections
	return f
}

// repoParser reads a .repo file line by line, as libdnf does.
type repoParser struct {
	sections map[string]*section
	// current is nil before the first header.
	current *section
	// open is the setting that an indented line would continue, or nil.
	open *setting
}

// readLine returns false for a line that makes dnf reject the file.
func (p *repoParser) readLine(number int, line string) bool {
	isComment := strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";")
	if isComment || line == "\n" {
		p.open = nil
		return true
	}
	trimmed := strings.Trim(line, " \t\r\n")
	if trimmed == "" { // unlike an empty line, a line of spaces does not end a value
		return true
	}
	if header := sectionHeader.FindStringSubmatch(trimmed); header != nil {
		id := header[1]
		if p.sections[id] == nil {
			p.sections[id] = &section{header: number, keys: map[string]*setting{}}
		}
		p.current, p.open = p.sections[id], nil
		return true
	}
	if trimmed[0] == '[' || p.current == nil {
		return false
	}

	if indented := line[0] != trimmed[0]; indented {
		if p.open == nil {
			return false
		}
		p.open.words = append(p.open.words, splitList(trimmed)...)
		p.open.lines = append(p.open.lines, number)
		return true
	}
	key, value, isPair := strings.Cut(trimmed, "=")
	if !isPair || key == "" {
		return false
	}
	p.open = &setting{words: splitList(value), lines: []int{number}}
	p.current.keys[strings.TrimRight(key, " \t")] = p.open
	return true
}

func splitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t\r,\"'", r) })
}

// enabled is true unless the section has a value that dnf reads as false.
func (s *section) enabled() bool {
	flag := s.keys["enabled"]
	if flag == nil || len(flag.words) != 1 {
		return true
	}
	return !slices.Contains([]string{"0", "no", "false", "off"}, strings.ToLower(flag.words[0]))
}

// uris returns the section's URIs as they are written, without expanding dnf's variables.
func (s *section) uris() []string {
	var uris []string
	for key, value := range s.keys {
		if slices.Contains([]string{"baseurl", "mirrorlist", "metalink"}, strings.ToLower(key)) {
			uris = append(uris, value.words...)
		}
	}
	return uris
}

// hasOnly reports whether the section has URIs, and all of them match.
func (s *section) hasOnly(matches func(uri string) bool) bool {
	uris := s.uris()
	return len(uris) > 0 && len(slices.DeleteFunc(uris, matches)) == 0
}

// disable turns off each section that has only unwanted URIs, keeps every other byte, and returns
// their ids. One good URI is enough for a section to work, as dnf tries them in turn.
func (f *repoFile) disable(unwanted func(uri string) bool) []string {
	var ids []string
	for _, id := range slices.Sorted(maps.Keys(f.sections)) {
		s := f.sections[id]
		if !s.enabled() || !s.hasOnly(unwanted) {
			continue
		}
		ids = append(ids, id)
		if flag := s.keys["enabled"]; flag != nil {
			replaceField(f.lines, flag.lines, "enabled=0")
		} else {
			f.lines[s.header] += "enabled=0" + lineEnd(f.lines[s.header])
		}
	}
	return ids
}
