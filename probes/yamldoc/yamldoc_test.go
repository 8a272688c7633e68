package yamldoc_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"okenode/probes/yamldoc"
)

const maxNodes = 200_000

// fill repeats a pattern, with @ as a counter, up to size bytes.
func fill(size int, start, pattern, end string) string {
	var out strings.Builder
	out.WriteString(start)
	for i := 0; ; i++ {
		next := strings.ReplaceAll(pattern, "@", fmt.Sprint(i))
		if out.Len()+len(next)+len(end) > size {
			return out.String() + end
		}
		out.WriteString(next)
	}
}

// costly are the files that cost the most for their size, with the error of each at 1 MiB.
func costly(size int) map[string]struct{ text, want string } {
	bomb, merges := "a0: &a0 [x, x]\n", "a0: &a0 {x: y}\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	fullSection := fill(8800, "{", "key@: ,", "}") // just under the limit of keys
	nested := strings.Repeat("[", 9000) + strings.Repeat("]", 9000)
	return map[string]struct{ text, want string }{
		"repeated keys":           {fill(size, "", "name: a\n", ""), `line 2: "name" is there twice`},
		"repeated in sections":    {fill(size, "list:\n", "- "+fill(15000, "{", "repeated-key: 1,", "}")+"\n", ""), "is there twice"},
		"distinct keys":           {fill(size, "", "key@: a\n", ""), "over 1000 keys"},
		"full sections":           {fill(size, "list:\n", "- "+fullSection+"\n", ""), "keys and values"},
		"tiny values":             {fill(size, "list: [", "a,", "]"), "keys and values"},
		"aliases of aliases":      {bomb, "aliases written out"},
		"merges of merges":        {merges, "aliases written out"},
		"aliases of a long value": {fill(size, "list: [&a "+strings.Repeat("a", size/2), ",*a", "]"), "over 2 MiB"},
		"an alias of itself":      {"a: &a [*a]", "refers to itself"},
		"deep nesting":            {fill(size, "list:\n", "- "+nested+"\n", ""), "nested over 100 deep"},
		"endless nesting":         {strings.Repeat("[", size), "max depth"},
		"tag directives":          {fill(size, "", "%TAG !t@! tag:a\n", "---\na: b"), "line 1: has a %TAG"},
		"comments":                {fill(size, "", "k@:\n  a: b # c\n  # d\n\n# e\n", ""), "over 1000 keys"},
		"empty documents":         {fill(size, "", "---\n", "a: ["), "not valid YAML"},
	}
}

func TestCostlyFilesAreRefusedInBoundedMemory(t *testing.T) {
	for name, c := range costly(yamldoc.MaxSize) {
		var before, after runtime.MemStats
		var out map[string]any
		runtime.ReadMemStats(&before)
		err := yamldoc.Unmarshal([]byte(c.text), maxNodes, &out)
		runtime.ReadMemStats(&after)
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %.200v, want %q", name, err, c.want)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 400*yamldoc.MaxSize {
			t.Errorf("%s: allocated %d MiB", name, allocated>>20)
		}
	}
}

// BenchmarkCostlyFiles shows the cost to be linear: the larger size is eight times the smaller.
func BenchmarkCostlyFiles(b *testing.B) {
	for _, size := range []int{yamldoc.MaxSize / 8, yamldoc.MaxSize} {
		for name, c := range costly(size) {
			b.Run(fmt.Sprintf("%s/%dKiB", name, size>>10), func(b *testing.B) {
				b.ReportAllocs()
				data := []byte(c.text)
				for b.Loop() {
					var out map[string]any
					_ = yamldoc.Unmarshal(data, maxNodes, &out)
				}
			})
		}
	}
}

type pet struct {
	Name  string
	Tame  bool
	Toys  []string
	Owner struct{ Name string }
}

func TestAFaultIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"# a\nowner:\n  name: a\n\n toys:\n   - a\n":                                    "line 5: is not valid YAML: it lines up with no key",
		"name: |\n  a\n    b\n   c\ntoys:\n  - a:\n      b: c\n    d: e\n tame: true\n": "line 9: is not valid YAML: it lines up with no key",
		"owner:\n\tname: a\n":                    "line 2: is not valid YAML: it is indented with a tab",
		"name: a\ntoys:\n  - a\n  - b\n\t- c\n":  "line 5: is not valid YAML: it is indented with a tab",
		"name: |\n  a\n  \tb\ntame: a: b\n":      "line 4: is not valid YAML: mapping values",
		"owner:\n\u00a0\u00a0name: a\n":          "line 2: has a no-break",
		"name:\u00a0a\ntame: true\n":             "line 1: is not valid YAML: it has a no-break",
		"tame: true\nname: a\u00a0# a comment\n": "line 2: has a no-break",
		"name: a\n\ufefftame: true\n":            "line 2: ",
		"name: a\ntame: \x1b[0m\n":               "line 2: is not valid YAML: it has a control character",
		"name: a\n# caf\xe9\n":                   "line 2: is not valid UTF-8",
		"name: a\n---\nname: b\n":                "line 2: a second YAML document",
		"name: *SECRET\n":                        "is not valid YAML: a value starts with *",
		"name: a\ntoys: SECRET\n":                "line 2: cannot use what is here; write a list",
		"tame: SECRET\n":                         "line 1: cannot use what is here; write true or false",
		"owner: SECRET\n":                        "line 1: cannot use what is here; write a section",
		"name: [SECRET]\n":                       "line 1: cannot use what is here; write one value",
	} {
		got := fmt.Sprint(yamldoc.Unmarshal([]byte(text), maxNodes, &pet{}))
		if !strings.HasPrefix(got, want) || strings.Contains(got, "SECRET") {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestTextInQuotesAndCommentsIsLeftAsItIs(t *testing.T) {
	var got pet
	err := yamldoc.Unmarshal([]byte("#\u00a0a comment\ntoys: [\"\u00a0a\", 'b:\u00a0', c\u00a0d]\n"), maxNodes, &got)
	if err != nil || strings.Join(got.Toys, "|") != "\u00a0a|b:\u00a0|c\u00a0d" {
		t.Errorf("got %q, %v", got.Toys, err)
	}
}
