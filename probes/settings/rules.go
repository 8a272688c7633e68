package settings

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// AbsolutePath is the Parser for a path on the node.
func AbsolutePath(text string) (string, error) {
	if !filepath.IsAbs(text) || len(strings.Fields(text)) != 1 {
		return "", fmt.Errorf("%.80q is not an absolute path without spaces; start it with /", text)
	}
	return text, nil
}

// OneWord is the Parser for a list's item that has no spaces.
func OneWord(text string) (string, error) {
	if len(strings.Fields(text)) != 1 {
		return "", fmt.Errorf("%.80q is not one word; write each as an item of the list", text)
	}
	return text, nil
}

// CheckCommand refuses a program and arguments that could not be run without a shell.
func CheckCommand(command []string) error {
	var program string
	if len(command) > 0 {
		program = command[0]
	}
	if program == "" || strings.ContainsFunc(program, unicode.IsSpace) {
		return errors.New(`needs a command, as a list: no shell reads it. Write command: [/bin/sh, -c, "..."]`)
	}
	if strings.Contains(program, "/") && !filepath.IsAbs(program) {
		return errors.New("has a command with a relative path, and it runs on the node, from /; give the whole path")
	}
	return nil
}

// CheckName is for a section whose keys name something of a kind, such as a step or a check.
func (c *Collector) CheckName(section, kind, name string, known []string) {
	if slices.Contains(known, name) {
		return
	}
	hint := fmt.Sprintf("the %ss are %s", kind, strings.Join(known, ", "))
	if near := Nearest(name, known); near != "" {
		hint = fmt.Sprintf("did you mean %s.%s?", section, near)
	}
	c.Check(section+"."+name, fmt.Errorf("is not a %s; %s", kind, hint))
}

// Fold drops the case, the hyphens and the underscores of a name, to compare it with others.
func Fold(name string) string {
	return strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(name))
}

// Nearest returns the candidate of which word is a likely misspelling, or "".
func Nearest(word string, candidates []string) string {
	best := ""
	limit := min(len(word), 12)/4 + 2 // a longer word may have more typos
	for _, candidate := range candidates {
		if len(word) > 2*len(candidate)+limit { // the distance to a huge word is slow to compute
			continue
		}
		distance := levenshtein.ComputeDistance(Fold(word), Fold(candidate))
		if distance < limit {
			best, limit = candidate, distance
		}
	}
	return best
}
