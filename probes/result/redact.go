package result

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

var secrets = []struct {
	pattern *regexp.Regexp
	with    string
}{
	// Object Storage's pre-authenticated token, in a URL and in a file that apt names after one.
	{regexp.MustCompile(`/p/[^/\s]+/`), "/p/***/"},
	{regexp.MustCompile(`_p_[^/\s]+_n_`), "_p_***_n_"},
	{regexp.MustCompile(`://[^/\s]+@`), "://***@"},
	{regexp.MustCompile(`(://[^\s?]+\?)[^\s'"]+`), "${1}***"},
}

// Redact hides the tokens and passwords of any URL in text.
func Redact(text string) string {
	for _, s := range secrets {
		text = s.pattern.ReplaceAllString(text, s.with)
	}
	return text
}

// Plain makes someone else's text one printable line without secrets, cut after limit bytes.
func Plain(text string, limit int) string {
	text = strings.Join(strings.FieldsFunc(Redact(text), func(r rune) bool { return r == ' ' || r == utf8.RuneError || !unicode.IsPrint(r) }), " ")
	return Shorten(text, limit)
}

// Shorten cuts text after limit bytes, and shows that it did.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
