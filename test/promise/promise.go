// Package promise holds the interface that every later release keeps, in golden files that only grow.
package promise

import (
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// Update is the -update flag.
var Update = flag.Bool("update", false, "add what is new to the golden files, and write the generated pages again")

// Keep fails if a line of the file is no longer offered, or if something is offered that the file lacks.
func Keep(t *testing.T, file string, offered []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil && !*Update {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	for _, line := range promised {
		if !slices.Contains(offered, line) {
			t.Errorf("%s promises %q, which is gone; users depend on it, so put it back", file, line)
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, offered))))
	if *Update {
		if err := os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if added := slices.DeleteFunc(all, func(line string) bool { return slices.Contains(promised, line) }); len(added) > 0 {
		t.Errorf("%s lacks %q; if they are to be kept for good, run this test with -update", file, added)
	}
}

// Fields returns the path and the kind of each value that a type has under an encoding's tag.
func Fields(path string, of reflect.Type, tag string) (lines []string) {
	switch kind := of.Kind(); {
	case of.PkgPath() == "time":
		return []string{path + " " + strings.ToLower(of.Name())}
	case kind == reflect.Pointer:
		return Fields(path, of.Elem(), tag)
	case kind == reflect.Slice:
		return Fields(path+"[]", of.Elem(), tag)
	case kind == reflect.Map:
		return Fields(path+".*", of.Elem(), tag)
	case kind != reflect.Struct:
		return []string{path + " " + kind.String()}
	}
	for field := range of.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get(tag), ","); {
		case name == "-" || !field.IsExported():
		case name == "":
			lines = append(lines, Fields(path, field.Type, tag)...)
		default:
			lines = append(lines, Fields(path+"."+name, field.Type, tag)...)
		}
	}
	return lines
}
