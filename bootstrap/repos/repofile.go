package repos

import (
	"cmp"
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

// section is one repository. dnf merges sections of one id in a file, and the last of a key counts.
type section struct {
	header int // counted from 0
	keys   map[string]*setting
}

type setting struct {
	words []string
	lines []int
}

// sectionHeader allows what libdnf does after the bracket: a comment, or one stray character.
var sectionHeader = regexp.MustCompile(`^\[([^\]]+)\][ \t\r]*([#;].*|[!-~])?$`)

func parseRepoFile(text string) *repoFile {
	f := &repoFile{lines: slices.Collect(strings.Lines(text))}
	sections := map[string]*section{}
	var in *section
	var last *setting
	for i, line := range f.lines {
		if i == 0 {
			line = strings.TrimPrefix(line, "\uFEFF")
		}
		bare := strings.Trim(line, " \t\r\n")
		key, value, isPair := strings.Cut(bare, "=")
		switch header := sectionHeader.FindStringSubmatch(bare); {
		case line == "\n" || strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";"):
			last = nil // these end a value, and a line of spaces does not
		case bare == "":
		case header != nil:
			in, last = cmp.Or(sections[header[1]], &section{header: i, keys: map[string]*setting{}}), nil
			sections[header[1]] = in
		case bare[0] == '[' || in == nil:
			return f
		case line[0] != bare[0] && last != nil:
			last.words, last.lines = append(last.words, listed(bare)...), append(last.lines, i)
		case line[0] == bare[0] && isPair && key != "":
			last = &setting{words: listed(value), lines: []int{i}}
			in.keys[strings.TrimRight(key, " \t")] = last
		default:
			return f
		}
	}
	delete(sections, "main")
	f.sections = sections
	return f
}

func listed(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t\r,\"'", r) })
}

// enabled is true unless dnf can read a no.
func (s *section) enabled() bool {
	flag := s.keys["enabled"]
	return flag == nil || len(flag.words) != 1 || !slices.Contains([]string{"0", "no", "false", "off"}, strings.ToLower(flag.words[0]))
}

// uris are as written: a variable in one says nothing of whether it works.
func (s *section) uris() []string {
	var uris []string
	for key, value := range s.keys {
		if slices.Contains([]string{"baseurl", "mirrorlist", "metalink"}, strings.ToLower(key)) {
			uris = append(uris, value.words...)
		}
	}
	return uris
}

// disable turns off each section that has only unwanted URIs, keeps every other byte, and returns
// their ids. With one good URI a section works, as dnf tries the next.
func (f *repoFile) disable(unwanted func(uri string) bool) []string {
	var ids []string
	for _, id := range slices.Sorted(maps.Keys(f.sections)) {
		s := f.sections[id]
		if uris := s.uris(); !s.enabled() || len(uris) == 0 || len(slices.DeleteFunc(uris, unwanted)) > 0 {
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

// replaceField puts text in place of a field's first line, and drops the lines that continue it.
func replaceField(lines []string, at []int, text string) {
	lines[at[0]] = text + lineEnd(lines[at[0]])
	for _, i := range at[1:] {
		lines[i] = ""
	}
}
