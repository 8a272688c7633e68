package manual

import (
	"go/ast"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"okenode/agent/config"
	"okenode/agent/report"
	"okenode/bootstrap"
	"okenode/test/promise"
)

var (
	subcommand = regexp.MustCompile(`(?m)^  ([a-z]+) `)
	flagLine   = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
)

// usage lists a command with its own flags, and those below it, from --help.
func usage(program string, words ...string) []string {
	name := strings.Join(append([]string{program}, words...), " ")
	help, _ := run(root, program, append(words, "--help")...)
	help, _, _ = strings.Cut(help, "\nGlobal Flags:")
	help, flags, _ := strings.Cut(help, "\nFlags:")
	lines := []string{name}
	for _, flag := range flagLine.FindAllStringSubmatch(flags, -1) {
		for _, form := range strings.Fields(flag[1] + " " + flag[2]) {
			lines = append(lines, name+" "+form)
		}
	}
	_, below, _ := strings.Cut(help, "\nAvailable Commands:")
	for _, sub := range subcommand.FindAllStringSubmatch(below, -1) {
		if sub[1] != "help" {
			lines = append(lines, usage(program, append(slices.Clone(words), sub[1])...)...)
		}
	}
	return lines
}

func TestCommandsAndFlagsAreKept(t *testing.T) {
	promise.Keep(t, "testdata/commands.golden", slices.Concat(usage("okenode"), usage("kubectl-okenode")))
}

func TestConfigKeysAreKept(t *testing.T) {
	promise.Keep(t, "testdata/config.golden", promise.Fields("", reflect.TypeFor[config.Config](), "yaml"))
}

func TestTheReportKeepsItsFields(t *testing.T) {
	promise.Keep(t, "testdata/report.golden", promise.Fields("", reflect.TypeFor[report.Report](), "json"))
}

// metricNames are the keys of the table of help texts.
func metricNames() (names []string) {
	for _, file := range product().files["agent/metrics"] {
		for node := range ast.Preorder(file) {
			if pair, ok := node.(*ast.KeyValueExpr); ok && strings.HasSuffix(product().text("", pair.Value), ".") {
				names = append(names, "okenode_"+product().text("", pair.Key))
			}
		}
	}
	return names
}

func TestNamesAreKept(t *testing.T) {
	var names []string
	add := func(kind, pattern string, all []string) {
		for _, name := range all {
			if regexp.MustCompile("^" + pattern + "$").MatchString(name) {
				names = append(names, kind+" "+name)
			}
		}
	}
	add("annotation", `okenode\.io/[a-z]{3,}`, product().literals(""))
	add("check", `[a-z]+\.[a-z]+`, product().literals("probes"))
	add("code", ".*", documented())
	add("condition", ".*", report.ConditionNames())
	add("metric", ".*", metricNames())
	add("step", ".*", bootstrap.Names())
	for _, unit := range must(filepath.Glob(root + "systemd/*")) {
		names = append(names, "unit "+filepath.Base(unit))
	}
	promise.Keep(t, "testdata/names.golden", names)
}
