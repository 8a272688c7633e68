package result

import (
	"errors"
	"fmt"
	"testing"
)

func TestRedactHidesTokensAndPasswordsOnly(t *testing.T) {
	const harmless = "mail a@example.invalid: is https://example.invalid:443/pool/a@b up? See /var/log"
	for input, want := range map[string]string{
		"Err https://os.invalid/p/s3-cr_et/n/ns/b/o 404": "Err https://os.invalid/p/***/n/ns/b/o 404",
		"lists/os.invalid_p_s3-cr%5fet_n_ns_InRelease":   "lists/os.invalid_p_***_n_ns_InRelease",
		"http://me:p@ss@proxy.invalid:3128/":             "http://***@proxy.invalid:3128/",
		"http://me:a@one.invalid http://b@two.invalid":   "http://***@one.invalid http://***@two.invalid",
		`Get "https://x.invalid/a?sig=s&b=c": EOF`:       `Get "https://x.invalid/a?***": EOF`,
		harmless: harmless,
	} {
		f := Failed.Say("%s", input).Fix("%s", input).Redacted()
		if f.Message != want || f.Remedy != want || Redact(want) != want {
			t.Errorf("got %+v, want %s", f, want)
		}
	}
}

func TestAFindingSurvivesTravellingAsAnError(t *testing.T) {
	wrapped := fmt.Errorf("step: %w", Blocked.Because(Reason{Code: "WrongCA"}, "no").Fix("mend it").Err())
	if got := Of(wrapped, Failed, Reason{Code: "Other"}); got.State != Blocked || got.Reason != "WrongCA" || got.Remedy != "mend it" {
		t.Errorf("got %+v", got)
	}
	if got := Of(errors.New("100% full"), Failed, Reason{Code: "Other"}); got.State != Failed || got.Reason != "Other" || got.Message != "100% full" {
		t.Errorf("got %+v", got)
	}
}

func TestPlainGivesOneShortPrintableLine(t *testing.T) {
	for input, want := range map[string]string{
		" \"a\"\r\n\tb\x00c ":                    `"a" b c`,
		"\x1b[2Ja\u202eb\u2028c\xffd":            "[2Ja b c d",
		"\n\x00\xff":                             "",
		"exactly twenty-four long":               "exactly twenty-four long",
		"cut inside a character é":               "cut inside a character ...",
		"h/p/a-token-longer-than-the-limit/n/ns": "h/p/***/n/ns",
	} {
		if got := Plain(input, 24); got != want {
			t.Errorf("%q: got %q, want %q", input, got, want)
		}
	}
}
