package settings

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"okenode/probes/result"
)

// Mistake is one fault in a config.
type Mistake struct {
	Key string `json:"key,omitempty"`
	// Source is a file and line, a flag or a metadata key.
	Source  string `json:"source"`
	Message string `json:"message"`
}

// lineIn returns the mistake's line. One that is on no line of the file sorts last.
func (m Mistake) lineIn(file string) int {
	number, _, _ := strings.Cut(strings.TrimPrefix(m.Source, file+":"), " ")
	line, err := strconv.Atoi(number)
	if err != nil {
		return math.MaxInt
	}
	return line
}

// Mistakes is every fault in a config, in the order of their lines.
type Mistakes []Mistake

func (ms Mistakes) Error() string {
	var lines []string
	for _, m := range ms {
		place := m.Source
		if m.Key != "" {
			place += ": " + m.Key
		}
		lines = append(lines, place+": "+m.Message)
	}
	return strings.Join(lines, "\n")
}

var quoted = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// HideSecrets rewrites a parser's error about text. Such an error quotes only the start of the text,
// and result.Redact would not recognise a secret that is cut short.
func HideSecrets(err error, text string) error {
	if err == nil {
		return nil
	}
	if strings.Contains(text, "PRIVATE KEY") {
		return errors.New("holds a private key, which must not leave its owner; " +
			"remove it: only cluster.ca takes a PEM, and that is a certificate")
	}
	redacted := result.Redact(text)
	if redacted == text {
		return err
	}
	return errors.New(quoted.ReplaceAllStringFunc(err.Error(), func(quote string) string {
		part, _ := strconv.Unquote(quote) // a malformed quote gives "", and so is replaced too
		if strings.Contains(strings.ToLower(text), strings.ToLower(part)) {
			return fmt.Sprintf("%.80q", redacted)
		}
		return quote
	}))
}
