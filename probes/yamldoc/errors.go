package yamldoc

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"okenode/probes/host"
)

// falseSpace matches what looks like a space, or like nothing, but that YAML treats as a letter.
const falseSpace = `[\x{A0}\x{2000}-\x{200B}\x{202F}\x{205F}\x{2060}\x{3000}\x{FEFF}]`

const falseSpaceProblem = "has a no-break or zero-width space, as text copied from a web page does; " +
	"retype it as a plain space, or put the value in quotes to keep it"

var (
	// falseSpaceAsSyntax matches one where YAML wants a space: around a value, after : or -, or before a comment.
	falseSpaceAsSyntax = regexp.MustCompile(`(?:^|[:\s-])` + falseSpace + `|` + falseSpace + `(?:$|[#\s])`)
	tabIndent          = regexp.MustCompile(`^[ -]*\t`)
	linePrefix         = regexp.MustCompile(`^line (\d+): `)
	// anchorName may be a password that starts with *.
	anchorName = regexp.MustCompile(`unknown anchor '.*' referenced`)
)

// hasFalseSpace ignores quoted and block text, which is taken as it is.
func hasFalseSpace(n *yaml.Node) bool {
	unquoted := n.Kind == yaml.ScalarNode && n.Style == 0
	return unquoted && usesFalseSpace(n.Value)
}

// usesFalseSpace tests for ASCII first, as that is much faster than the pattern.
func usesFalseSpace(text string) bool {
	return !isASCII(text) && falseSpaceAsSyntax.MatchString(text)
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > '~' })
}

// splitLine takes one of the library's messages apart. The line is 0 if it names none.
func splitLine(message string) (line int, cause string) {
	cause = strings.TrimPrefix(message, "yaml: ")
	if m := linePrefix.FindStringSubmatch(cause); m != nil {
		line, _ = strconv.Atoi(m[1]) // the pattern admits only digits
		cause = cause[len(m[0]):]
	}
	return line, cause
}

// syntaxError names the usual causes. The library's line is where the broken part starts, which may be earlier.
func syntaxError(text string, err error) error {
	reported, cause := splitLine(err.Error())
	cause = anchorName.ReplaceAllString(cause, "a value starts with *, and no anchor has that name")
	for i, line := range host.Lines(text) {
		number := i + 1
		isComment := strings.HasPrefix(strings.TrimLeft(line, " "), "#")
		switch {
		case number >= reported && tabIndent.MatchString(line):
			return fault(number, "is not valid YAML: it is indented with a tab; indent with spaces, not tabs")
		case strings.HasPrefix(line, "```"):
			return fault(number, "is not valid YAML; remove the ``` lines that were copied with it")
		case !isComment && usesFalseSpace(line):
			return fault(number, "is not valid YAML: it %s", falseSpaceProblem)
		case strings.ContainsFunc(line, isControl):
			return fault(number, "is not valid YAML: it has a control character; remove that")
		}
	}
	if number := misalignedLine(text); number > 0 && strings.HasPrefix(cause, "did not find expected") {
		return fault(number, "is not valid YAML: it lines up with no key above it; add or remove spaces at its start")
	}
	return fault(reported, "is not valid YAML: %s; check the indentation and quotes on this line and the next; "+
		"text of several lines, such as a PEM, needs `key: |` and indented lines", cause)
}

// misalignedLine returns the first line that ends a section at a column where none has begun, or 0.
// For such a line the library names the start of the document.
func misalignedLine(text string) int {
	var columns []int
	inBlockText := false
	for i, line := range host.Lines(text) {
		content := strings.TrimLeft(line, " ")
		column := len(line) - len(content)
		isText := inBlockText && column > columns[len(columns)-1]
		if content == "" || content[0] == '#' || isText {
			continue
		}
		place, isAligned := slices.BinarySearch(columns, column)
		if endsSection := place < len(columns); endsSection && !isAligned {
			return i + 1
		}
		columns = append(columns[:place], column)
		if item := strings.TrimLeft(content, "- "); item != content {
			columns = append(columns, len(line)-len(item))
		}
		header := strings.TrimRight(content, "+- ")
		inBlockText = strings.HasSuffix(header, "|") || strings.HasSuffix(header, ">")
	}
	return 0
}

// isControl is true of the characters that YAML allows nowhere.
func isControl(r rune) bool {
	const nextLine = 0x85
	if r == '\t' || r == nextLine {
		return false
	}
	return unicode.IsControl(r)
}

// decodeError leaves out the library's words, which name Go's types and quote the value.
func decodeError(err error) error {
	mistakes, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return fault(0, "has an alias, a merge or a tag that cannot be resolved; write the values out")
	}
	line, cause := splitLine(mistakes.Errors[0])
	wanted := "one value"
	switch goType := cause[strings.LastIndex(cause, " into ")+1:]; {
	case strings.HasPrefix(goType, "into []"):
		wanted = "a list"
	case goType == "into bool":
		wanted = "true or false"
	case strings.ContainsAny(goType, ".[{"):
		wanted = "a section of `key: value` lines"
	}
	return fault(line, "cannot use what is here; write %s", wanted)
}
