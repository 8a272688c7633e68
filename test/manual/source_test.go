package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// spelling is one place where the product's code has some text.
type spelling struct{ file, text string }

// spelled returns the first group of each match of pattern in the product's code.
func spelled(pattern *regexp.Regexp) []spelling {
	var all []spelling
	search := func(path string, _ fs.DirEntry, err error) error {
		isTest := strings.HasSuffix(path, "_test.go") || strings.Contains(path, "probetest")
		if !strings.HasSuffix(path, ".go") || isTest {
			return err
		}
		for _, match := range pattern.FindAllSubmatch(must(os.ReadFile(path)), -1) {
			all = append(all, spelling{file: strings.TrimPrefix(path, root), text: string(match[1])})
		}
		return nil
	}
	for _, top := range []string{"agent", "bootstrap", "cmd", "probes"} {
		must(0, filepath.WalkDir(root+top, search))
	}
	return all
}
