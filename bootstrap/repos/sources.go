package repos

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"okenode/probes/host"
)

const (
	disabledPrefix = "# disabled by okenode: "
	// maxSources is the limit on one file's sources, of which a stanza has one for each URI and suite.
	maxSources = 5000
)

// sourceFile is an apt source file in either format, as lines that keep their endings.
type sourceFile struct {
	path    string
	lines   []string
	entries []entry
}

// entry is an enabled line of a one-line file, or an enabled stanza of a deb822 file.
type entry struct {
	line           int // counted from 0
	uris, suites   []string
	signedBy       string
	trusted        string
	stanza         bool
	uriLines       []int
	enabledLines   []int
	firstFieldLine int
}

var (
	// readByApt matches the names that apt does not ignore.
	readByApt = regexp.MustCompile(`/[A-Za-z0-9_:-][A-Za-z0-9_.:-]*\.(list|sources)$`)
	oneLine   = regexp.MustCompile(`(?i)^[\s\x{FEFF}]*deb(?:-src)?\s+(?:\[([^\]]*)\]\s*)?"?([^\s"#]+)"?\s+([^\s#]+)`)
	// Only ASCII's spaces part words, as for apt.
	word       = regexp.MustCompile(`[^\s\v]+`)
	spacedWord = regexp.MustCompile(`[ \t]*` + word.String())
)

// readSources returns the files in the order in which apt reads them.
func readSources(h *host.Host) ([]*sourceFile, error) {
	var files []*sourceFile
	for _, p := range append(h.Glob("/etc/apt/sources.list"), h.Glob("/etc/apt/sources.list.d/*")...) {
		if !readByApt.MatchString(p) || p == SourcePath {
			continue
		}
		text, err := readSource(h, p)
		if err != nil {
			return nil, err
		}
		f, sources := parseSources(p, text), 0
		for _, e := range f.entries {
			sources += len(e.uris) * max(1, len(e.suites))
		}
		if sources > maxSources {
			return nil, tooLarge(p, fmt.Sprint(maxSources, " sources"))
		}
		files = append(files, f)
	}
	return files, nil
}

func parseSources(path, text string) *sourceFile {
	f := &sourceFile{path: path, lines: slices.Collect(strings.Lines(text))}
	if strings.HasSuffix(path, ".sources") {
		f.parseStanzas()
		return f
	}
	for i, line := range f.lines {
		if m := oneLine.FindStringSubmatch(line); m != nil {
			options := host.Pairs(strings.Join(strings.Fields(m[1]), "\n"))
			f.entries = append(f.entries, entry{line: i, uris: m[2:3], suites: m[3:4], signedBy: options["signed-by"], trusted: options["trusted"]})
		}
	}
	return f
}

func (f *sourceFile) parseStanzas() {
	values, lines := map[string][]string{}, map[string][]int{}
	var field string
	first := -1
	finish := func() {
		if len(values["uris"]) > 0 && boolean(strings.Join(values["enabled"], "")) != "no" {
			f.entries = append(f.entries, entry{
				stanza: true, line: lines["uris"][0], uris: values["uris"], suites: values["suites"],
				signedBy: strings.Join(values["signed-by"], ","), trusted: strings.Join(values["trusted"], ""),
				uriLines: lines["uris"], enabledLines: lines["enabled"], firstFieldLine: first,
			})
		}
		values, lines, field, first = map[string][]string{}, map[string][]int{}, "", -1
	}
	for i, line := range f.lines {
		line = strings.TrimPrefix(line, "\uFEFF")
		switch {
		case strings.HasPrefix(line, "#"):
			continue
		case strings.Trim(line, "\r\n") == "": // to apt, a line of spaces does not end a stanza
			finish()
			continue
		case line[0] != ' ' && line[0] != '\t':
			field, line, _ = strings.Cut(line, ":")
			field = strings.ToLower(strings.TrimSpace(field))
			values[field], lines[field] = nil, nil // the last of a repeated field counts
			if first < 0 {
				first = i
			}
		}
		values[field], lines[field] = append(values[field], word.FindAllString(line, -1)...), append(lines[field], i)
	}
	finish()
}

// boolean reduces apt's many spellings to "yes", "no", or "" for unset.
func boolean(value string) string {
	switch strings.ToLower(value) {
	case "":
		return ""
	case "no", "false", "off", "0", "without", "disable":
		return "no"
	}
	return "yes"
}

// disable takes the URIs that unwanted picks out of use, keeps every other byte, and returns them.
func (f *sourceFile) disable(unwanted func(uri string, suites []string) bool) []string {
	var disabled []string
	for i, e := range f.entries {
		var drop, keep []string
		for _, uri := range e.uris {
			if unwanted(uri, e.suites) {
				drop = append(drop, uri)
			} else {
				keep = append(keep, uri)
			}
		}
		disabled, f.entries[i].uris = append(disabled, drop...), keep
		switch {
		case len(drop) == 0:
		case !e.stanza:
			f.lines[e.line] = disabledPrefix + f.lines[e.line]
		case len(keep) > 0:
			f.dropURIs(e, drop)
		case len(e.enabledLines) > 0:
			replaceField(f.lines, e.enabledLines, "Enabled: no")
		default:
			line, bom := f.lines[e.firstFieldLine], ""
			if rest, ok := strings.CutPrefix(line, "\uFEFF"); ok {
				line, bom = rest, "\uFEFF"
			}
			end := lineEnd(line)
			if end == "" {
				end = "\n"
			}
			f.lines[e.firstFieldLine] = bom + "Enabled: no" + end + line
		}
	}
	return disabled
}

func (f *sourceFile) dropURIs(e entry, drop []string) {
	for n, i := range e.uriLines {
		name, value := "", f.lines[i]
		if n == 0 {
			colon := strings.IndexByte(value, ':') + 1
			name, value = value[:colon], value[colon:]
		}
		value = spacedWord.ReplaceAllStringFunc(value, func(w string) string {
			if slices.Contains(drop, strings.TrimLeft(w, " \t")) {
				return ""
			}
			return w
		})
		if f.lines[i] = name + value; strings.TrimSpace(f.lines[i]) == "" {
			f.lines[i] = "" // a blank line would end the stanza
		}
	}
}

func lineEnd(line string) string { return line[len(strings.TrimRight(line, "\r\n")):] }

// conflict describes two definitions of one repository that make apt refuse every source, or is "".
// A later definition may set a key that earlier ones left out; Trusted must be the same in all.
func conflict(files []*sourceFile) string {
	type setting struct{ value, where string }
	first := map[[3]string]setting{}
	for _, f := range files {
		for _, e := range f.entries {
			where := fmt.Sprintf("%s:%d", f.path, e.line+1)
			for _, uri := range e.uris {
				for _, suite := range e.suites {
					for _, option := range [][2]string{{"Signed-By", e.signedBy}, {"Trusted", cmp.Or(boolean(e.trusted), "unset")}} {
						key := [3]string{canonical(uri), suite, option[0]}
						if earlier := first[key]; earlier.value == "" {
							first[key] = setting{option[1], where}
						} else if earlier.value != option[1] {
							return fmt.Sprintf("%s and %s both define %s %s, with different %s", earlier.where, where, uri, suite, option[0])
						}
					}
				}
			}
		}
	}
	return ""
}
