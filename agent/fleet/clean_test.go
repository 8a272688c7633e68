package fleet

import "testing"

func TestCleanLeavesOnePrintableLine(t *testing.T) {
	for text, want := range map[string]string{
		"plain  text":                            "plain  text",
		"größe 温度":                               "größe 温度",
		"a\x1b[2J\x1b[1;31mb":                    "ab",
		"a\u009b2Jb":                             "ab",
		"a\x1b]0;title\x07b":                     "ab",
		"a\x1b]8;;http://x.invalid\x1b\\b":       "ab",
		"a\u009d52;c;Zm9v\u009cb":                "ab",
		"a\x1bPq\x1b\\b\x1bc\x1b":                "ab",
		"a\x1b]0;never ended":                    "a",
		"a\r\nb\tc\x00d\x7fe\u0085f\bg":          "a b c d e f g",
		"a\u202eb\u2066c\u200bd\u2028e\xff\x9bf": "a b c d e f",
	} {
		if got := Clean(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
