// Package style_test holds the source to the rules of CONTRIBUTING.md that no linter has.
package style_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// eachSourceFile visits the hand-written Go files of the product.
func eachSourceFile(t *testing.T, visit func(*token.FileSet, *ast.File)) {
	files, visited := token.NewFileSet(), 0
	for _, folder := range []string{"api", "bucket", "cmd", "consensus", "node", "ring"} {
		err := filepath.WalkDir(filepath.Join("../..", folder), func(path string, _ fs.DirEntry, err error) error {
			if filepath.Base(path) == "node_modules" {
				return filepath.SkipDir
			}
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(files, path, nil, parser.ParseComments)
			if err == nil && !ast.IsGenerated(file) {
				visit(files, file)
				visited++
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if visited == 0 {
		t.Fatal("found no source")
	}
}

func TestAHeaderOnlyDeclares(t *testing.T) {
	eachSourceFile(t, func(files *token.FileSet, file *ast.File) {
		for node := range ast.Preorder(file) {
			var first ast.Stmt
			switch header := node.(type) {
			case *ast.IfStmt:
				first = header.Init
			case *ast.SwitchStmt:
				first = header.Init
			}
			if assignment, ok := first.(*ast.AssignStmt); first != nil && (!ok || assignment.Tok != token.DEFINE) {
				t.Errorf("%s: give this statement a line of its own", files.Position(first.Pos()))
			}
		}
	})
}
