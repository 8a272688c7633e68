// Package settings collects the mistakes in a config. Each package that declares a section of the config has a
// Validate method, which normalises the section's values and reports to a Collector by field path.
package settings

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"okenode/probes/result"
)

// maxMistakes bounds the work on a file that is no config at all.
const maxMistakes = 100

// Collector knows where each key's value came from, and which keys have mistakes.
type Collector struct {
	// File is the config file's path.
	File string
	// Sources holds, for each key that was given, a file and line, a flag or a metadata key.
	Sources map[string]string

	mistakes Mistakes
	// normalised holds the keys whose value is in its final form. Validation runs again once fallbacks
	// have been added, and must not parse a value twice.
	normalised map[string]bool
}

// NewCollector returns an empty collector for a config file.
func NewCollector(file string) *Collector {
	return &Collector{File: file, Sources: map[string]string{}, normalised: map[string]bool{}}
}

// Parser returns the normal form of a value, or an error that says what to write instead.
type Parser func(text string) (string, error)

// Parse replaces a value by its normal form, or reports the parser's error. It skips a key that was not given.
func (c *Collector) Parse(key string, value *string, parse Parser) {
	if !c.Given(key) || c.normalised[key] {
		return
	}
	normal, err := parse(*value)
	c.Check(key, HideSecrets(err, *value))
	*value = normal
}

// ParseEach is Parse for each item of a list.
func (c *Collector) ParseEach(key string, values []string, parse Parser) {
	for i := range values {
		item := fmt.Sprintf("%s[%d]", key, i)
		if !c.Given(item) {
			// An item from a flag, or an empty one, has no line of its own. It must still be parsed.
			c.Sources[item] = c.Sources[key]
		}
		c.Parse(item, &values[i], parse)
	}
}

// Check reports err, if there is one, unless the key has a mistake already.
func (c *Collector) Check(key string, err error) {
	c.normalised[key] = true
	if err != nil && !c.HasMistake(key) {
		c.Report(key, err.Error())
	}
}

// Report records a mistake at the place where the key was given.
func (c *Collector) Report(key, message string) {
	if c.Full() {
		return
	}
	if len(c.mistakes) == maxMistakes {
		key, message = "", fmt.Sprintf("has more mistakes than these %d; correct them and try again", maxMistakes)
	}
	c.mistakes = append(c.mistakes, Mistake{
		Key:     result.OneLine(result.Redact(key)),
		Source:  result.Printable(cmp.Or(c.Sources[key], c.File)),
		Message: result.Redact(strings.ReplaceAll(message, "\n", "; ")),
	})
}

// ReportMissing records a required key that was not given, at the start of its section.
func (c *Collector) ReportMissing(key, message string) {
	section, _, _ := strings.Cut(key, ".")
	c.mistakes = append(c.mistakes, Mistake{Key: key, Source: cmp.Or(c.Sources[section], c.File), Message: message})
}

// Replace records that a key has a new value from another source, and forgets the old value's mistakes.
func (c *Collector) Replace(key, source string) {
	isKeyOrItem := func(other string) bool { return other == key || strings.HasPrefix(other, key+"[") }
	maps.DeleteFunc(c.Sources, func(other, _ string) bool { return isKeyOrItem(other) })
	maps.DeleteFunc(c.normalised, func(other string, _ bool) bool { return isKeyOrItem(other) })
	c.mistakes = slices.DeleteFunc(c.mistakes, func(m Mistake) bool { return isKeyOrItem(m.Key) })
	c.Sources[key] = source
}

// Given reports whether any source has set the key.
func (c *Collector) Given(key string) bool { return c.Sources[key] != "" }

// HasMistake reports whether a mistake has been recorded for the key.
func (c *Collector) HasMistake(key string) bool {
	return slices.ContainsFunc(c.mistakes, func(m Mistake) bool { return m.Key == key })
}

// Full reports whether further mistakes are dropped.
func (c *Collector) Full() bool { return len(c.mistakes) > maxMistakes }

// Dir is where a key's relative path starts: beside the config file, or in the current directory for a flag.
func (c *Collector) Dir(key string) string {
	if strings.HasPrefix(c.Sources[key], c.File+":") {
		return filepath.Dir(c.File)
	}
	return "."
}

// Err returns the Mistakes found so far in the order of their lines, or nil.
func (c *Collector) Err() error {
	if len(c.mistakes) == 0 {
		return nil
	}
	sorted := slices.Clone(c.mistakes)
	slices.SortStableFunc(sorted, func(a, b Mistake) int { return cmp.Compare(a.lineIn(c.File), b.lineIn(c.File)) })
	return sorted
}
