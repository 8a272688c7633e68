package host

import (
	"fmt"
	"strings"
)

// Pairs parses lines of KEY=value, as in os-release, dropping quotes around a value.
func Pairs(text string) map[string]string {
	pairs := map[string]string{}
	for line := range strings.Lines(text) {
		if key, value, ok := strings.Cut(line, "="); ok {
			pairs[strings.TrimSpace(key)] = strings.Trim(value, "\"' \t\r\n")
		}
	}
	return pairs
}

// Count gives "1 GPU" or "8 GPUs".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some lists the first few of what may be thousands.
func Some[T any](all []T) string {
	const limit = 8
	var names []string
	for _, item := range all[:min(len(all), limit)] {
		names = append(names, fmt.Sprint(item))
	}
	if len(all) > limit {
		names = append(names, fmt.Sprintf("and %d more", len(all)-limit))
	}
	return strings.Join(names, ", ")
}

// Tail returns the last lines of a program's output as one line of bounded length.
func Tail(output string, n int) string {
	lines := strings.FieldsFunc(output, func(r rune) bool { return r == '\n' || r == '\r' })
	lines = lines[max(0, len(lines)-n):]
	for i, line := range lines {
		// Cut between words, so that no URL loses the end that marks its token as one.
		line = strings.Join(strings.Fields(line), " ")
		if len(line) > 400 {
			line = line[:strings.LastIndexByte(line[:400], ' ')+1] + "..."
		}
		lines[i] = line
	}
	return strings.Join(lines, "; ")
}
