package result

import "regexp"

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
