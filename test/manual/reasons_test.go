package manual

import (
	"cmp"
	"fmt"
	"go/ast"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// finding is one place where the code gives a reason.
type finding struct{ reason, state, message, remedy string }

var verb = regexp.MustCompile(`%(\[\d\])?[-+.\d]*(\[\d\])?[a-z%]`)

// format fills in the arguments that are constants.
func (s source) format(pkg string, args []ast.Expr) string {
	next := 0
	return verb.ReplaceAllStringFunc(s.text(pkg, args[0]), func(v string) string {
		if v == "%%" {
			return "%"
		} else if next++; strings.Contains(v, "[") {
			next = int(v[strings.Index(v, "[")+1] - '0')
		}
		if next >= len(args) {
			return varies
		}
		return s.text(pkg, args[next])
	})
}

// finding reads a chain such as result.Failed.Because(...).On(...).Fix(...), and returns its calls.
func (s source) finding(pkg string, node ast.Node) (f finding, calls []ast.Node) {
	for {
		call, ok := node.(*ast.CallExpr)
		if !ok {
			return finding{}, nil
		}
		method, ok := call.Fun.(*ast.SelectorExpr)
		if !ok {
			return finding{}, nil
		}
		calls, node = append(calls, call), method.X
		switch of, _ := method.X.(*ast.Ident); {
		case method.Sel.Name == "Fix":
			f.remedy = s.format(pkg, call.Args)
		case method.Sel.Name == "Because":
			f.reason, f.state, f.message = s.text(pkg, call.Args[0]), s.text(pkg, method.X), s.format(pkg, call.Args[1:])
			return f, calls
		case method.Sel.Name == "Of" && of != nil && of.Name == "result":
			f.reason, f.state, f.message = s.text(pkg, call.Args[2]), s.text(pkg, call.Args[1]), varies
			return f, calls
		}
	}
}

func (s source) findings(dir string) (all []finding) {
	for _, file := range s.files[dir] {
		var read []ast.Node
		for node := range ast.Preorder(file) {
			if f, calls := s.finding(file.Name.Name, node); !slices.Contains(read, node) {
				if read = append(read, calls...); f.reason != "" && f.reason != varies && f.message+f.remedy != varies {
					all = append(all, f)
				}
			}
		}
	}
	slices.SortStableFunc(all, func(a, b finding) int { return cmp.Compare(a.reason, b.reason) })
	return slices.Compact(all)
}

const remediesIntro = `# Remedies

<!-- Generated from the code: go test ./test/manual -update -->

What okenode says for each reason code, and what to do, by reason. ` + varies + ` stands for what varies, such as a
device's name or a remedy that depends on the case. [Checks](checks.md) and [Status](status.md#reason-codes) say which check or step gives which reason, and when.
For an Xid or another reason from the kernel log, run ` + "`okenode explain REASON`.\n"

func TestThePageOfRemediesIsCurrent(t *testing.T) {
	page, cell := remediesIntro, strings.NewReplacer("|", `\|`, "\n", " ")
	var rows []string
	for dir := range product().files {
		for _, f := range product().findings(dir) {
			rows = append(rows, fmt.Sprintf("| `%s` | %s | %s | %s |\n", f.reason, f.state, cell.Replace(f.message), cell.Replace(f.remedy)))
		}
	}
	page += "\n| Reason | State | Message | Remedy |\n|---|---|---|---|\n" + strings.Join(slices.Compact(slices.Sorted(slices.Values(rows))), "")
	generated(t, "docs/remedies.md", regexp.MustCompile(varies+"+").ReplaceAllString(page, varies))
}

var code = regexp.MustCompile("`([A-Z]\\w*[a-z]\\w*)`")

// documented returns the reason codes in the tables of the pages that are written by hand.
func documented() (codes []string) {
	for _, page := range []string{"checks", "status"} {
		for line := range strings.Lines(string(must(os.ReadFile(root + "docs/" + page + ".md")))) {
			for _, match := range code.FindAllStringSubmatch(line, -1) {
				if !strings.HasSuffix(match[1], "XidN") {
					codes = append(codes, match[1])
				}
			}
		}
	}
	return codes
}

func TestTheDocsHaveEveryReasonAndNoOther(t *testing.T) {
	codes, spelled := documented(), product().literals("")
	for dir := range product().files {
		for _, f := range product().findings(dir) {
			if !slices.Contains(codes, f.reason) && !strings.HasPrefix(dir, "cmd/kubectl") {
				t.Errorf("%s gives %s, which is in neither docs/checks.md nor docs/status.md", dir, f.reason)
			}
		}
	}
	for _, reason := range codes {
		if !slices.Contains(spelled, reason) && reason != "Xid79" {
			t.Errorf("the docs have %s, and the code does not", reason)
		}
	}
}
