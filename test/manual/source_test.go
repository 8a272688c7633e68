package manual

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
)

// source is the product's code, by folder.
type source struct {
	files map[string][]*ast.File
	// constants are the named strings, as PACKAGE.NAME.
	constants map[string]ast.Expr
}

var product = sync.OnceValue(func() source {
	s := source{map[string][]*ast.File{}, map[string]ast.Expr{}}
	for _, top := range []string{"agent", "bootstrap", "cmd", "probes"} {
		must(0, filepath.WalkDir(root+top, func(path string, _ fs.DirEntry, err error) error {
			if !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "probetest") {
				return err
			}
			file, dir := must(parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)), filepath.Dir(strings.TrimPrefix(path, root))
			s.files[dir] = append(s.files[dir], file)
			for node := range ast.Preorder(file) {
				if decl, ok := node.(*ast.GenDecl); ok && decl.Tok == token.CONST {
					for _, spec := range decl.Specs {
						for i, value := range spec.(*ast.ValueSpec).Values {
							s.constants[file.Name.Name+"."+spec.(*ast.ValueSpec).Names[i].Name] = value
						}
					}
				}
			}
			return nil
		}))
	}
	return s
})

// varies stands for what only the running program knows.
const varies = "…"

// text is what a string expression of a package comes to.
func (s source) text(pkg string, e ast.Expr) string {
	switch e := e.(type) {
	case *ast.BasicLit:
		if e.Kind == token.STRING {
			return must(strconv.Unquote(e.Value))
		}
	case *ast.BinaryExpr:
		return s.text(pkg, e.X) + s.text(pkg, e.Y)
	case *ast.Ident:
		return s.text(pkg, s.constants[pkg+"."+e.Name])
	case *ast.SelectorExpr:
		if other, ok := e.X.(*ast.Ident); ok {
			return s.text(other.Name, s.constants[other.Name+"."+e.Sel.Name])
		}
	}
	return varies
}

// literals returns every string that a folder, or with "" the product, spells out.
func (s source) literals(folder string) (all []string) {
	for dir, files := range s.files {
		for _, file := range files {
			for node := range ast.Preorder(file) {
				if literal, ok := node.(*ast.BasicLit); ok && (folder == "" || dir == folder) {
					all = append(all, s.text("", literal))
				}
			}
		}
	}
	return all
}
