package result

import (
	"regexp"
	"slices"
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

// Hidden stands in for a secret.
const Hidden = "***"

// Redact makes text safe to show: it hides the tokens and passwords of any URL, and spells out terminal escapes.
func Redact(text string) string { return Printable(hideURLSecrets(text)) }

func hideURLSecrets(text string) string {
	for _, s := range secrets {
		text = s.pattern.ReplaceAllString(text, s.with)
	}
	return ReplacePathTokens(text, func(string) string { return Hidden })
}

var (
	urlPath     = regexp.MustCompile(`(://[^/\s]+)(/[^\s'"]*)`)
	tokenLike   = regexp.MustCompile(`[\w%=+~-]+`)
	longWord    = regexp.MustCompile(`[A-Za-z0-9]{12,}`)
	spokenWords = regexp.MustCompile(`^([A-Z]?[a-z]{2,20}){1,3}[0-9]{0,3}$`)
	// A bundle's placeholder counts as a token, so that a replay treats the URL as the machine did.
	bundlePlaceholder = regexp.MustCompile(`^REDACTED\d+$`)
)

// ReplacePathTokens replaces what looks random in the path of each URL in text. Hosted repositories put
// their access tokens there, with nothing to mark them.
func ReplacePathTokens(text string, replace func(token string) string) string {
	return urlPath.ReplaceAllStringFunc(text, func(url string) string {
		parts := urlPath.FindStringSubmatch(url)
		elements := strings.Split(parts[2], "/")
		for i := 1; i < len(elements); i++ {
			// An Object Storage namespace and an OCID look random too, and are no secret.
			if elements[i-1] == "n" || strings.HasPrefix(elements[i], "ocid1.") {
				continue
			}
			elements[i] = tokenLike.ReplaceAllStringFunc(elements[i], func(part string) string {
				if isToken(part) {
					return replace(part)
				}
				return part
			})
		}
		return parts[1] + strings.Join(elements, "/")
	})
}

func isToken(text string) bool {
	isRandom := func(word string) bool { return !spokenWords.MatchString(word) }
	return slices.ContainsFunc(longWord.FindAllString(text, -1), isRandom) || bundlePlaceholder.MatchString(text)
}

// Plain makes someone else's text one printable line without secrets, cut after limit bytes.
func Plain(text string, limit int) string {
	words := strings.FieldsFunc(hideURLSecrets(text), separatesWords)
	return Shorten(strings.Join(words, " "), limit)
}

func separatesWords(r rune) bool {
	unprintable := r == utf8.RuneError || !unicode.IsPrint(r)
	return r == ' ' || unprintable
}

// Shorten cuts text after limit bytes, and shows that it did.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
