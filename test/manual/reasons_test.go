package manual

import (
	"regexp"
	"testing"

	"okenode/agent/reasons"
)

var declaration = regexp.MustCompile(`\bReason\{\s*Code:\s*"(\w+)"`)

func TestEveryDeclaredReasonIsInTheCatalog(t *testing.T) {
	known := map[string]bool{}
	for _, entry := range reasons.All() {
		known[entry.Code] = true
	}
	declared := spelled(declaration)
	if len(declared) == 0 {
		t.Fatal("no declaration was found")
	}
	for _, code := range declared {
		if !known[code.text] {
			t.Errorf("%s declares %s, which `okenode explain` does not know. Add it to the Reasons of the check or "+
				"step that gives it; a command's reasons are listed in agent/reasons/catalog.go", code.file, code.text)
		}
	}
}

func TestNoReasonIsDeclaredTwice(t *testing.T) {
	first := map[string]string{}
	for _, code := range spelled(declaration) {
		if file, seen := first[code.text]; seen {
			t.Errorf("%s is declared in %s and in %s; use one declaration for both", code.text, file, code.file)
		}
		first[code.text] = code.file
	}
}
