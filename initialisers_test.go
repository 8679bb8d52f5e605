package logdirs_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// hiddenEffects returns the initialisers of if and switch statements that do more
// than set local variables. A reader takes an initialiser for part of the
// condition, and overlooks a change of state there.
func hiddenEffects(file *ast.File) (found []ast.Stmt) {
	for _, decl := range file.Decls {
		locals := localNames(decl)
		notLocal := func(target ast.Expr) bool {
			name, plain := target.(*ast.Ident)
			return !plain || !locals[name.Name]
		}
		ast.Inspect(decl, func(node ast.Node) bool {
			var initialiser ast.Stmt
			switch node := node.(type) {
			case *ast.IfStmt:
				initialiser = node.Init
			case *ast.SwitchStmt:
				initialiser = node.Init
			case *ast.TypeSwitchStmt:
				initialiser = node.Init
			}
			assignment, assigns := initialiser.(*ast.AssignStmt)
			if initialiser != nil && (!assigns || slices.ContainsFunc(assignment.Lhs, notLocal)) {
				found = append(found, initialiser)
			}
			return true
		})
	}
	return found
}

// localNames returns the names of the variables, parameters and results that are
// declared anywhere in a function.
func localNames(decl ast.Decl) map[string]bool {
	names := map[string]bool{"_": true}
	add := func(declared ...ast.Expr) {
		for _, expr := range declared {
			if name, ok := expr.(*ast.Ident); ok {
				names[name.Name] = true
			}
		}
	}
	ast.Inspect(decl, func(node ast.Node) bool {
		var declared []*ast.Ident
		switch node := node.(type) {
		case *ast.Field:
			declared = node.Names
		case *ast.ValueSpec:
			declared = node.Names
		case *ast.RangeStmt:
			add(node.Key, node.Value)
		case *ast.AssignStmt:
			if node.Tok == token.DEFINE {
				add(node.Lhs...)
			}
		}
		for _, name := range declared {
			add(name)
		}
		return true
	})
	return names
}

func TestInitialisersSetOnlyLocalVariables(t *testing.T) {
	positions := token.NewFileSet()
	for _, name := range goFiles(t) {
		file, err := parser.ParseFile(positions, name, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for _, initialiser := range hiddenEffects(file) {
			t.Errorf("%s: give this initialiser a line of its own", positions.Position(initialiser.Pos()))
		}
	}
}

func TestHiddenEffectsAreFound(t *testing.T) {
	for statement, want := range map[string]int{
		"if v := f(); v {}":            0,
		"if _, err = f(); ok {}":       0,
		"if r.dirty = false; ok {}":    1,
		"if err, s[0] = f(); ok {}":    1,
		"if global = 1; ok {}":         1,
		"if ok {} else if f(); ok {}":  1,
		"switch r.count++; {}":         1,
		"switch *p = 1; err.(type) {}": 1,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func g() (err error) {"+statement+"}", parser.SkipObjectResolution)
		require.NoError(t, err)
		assert.Len(t, hiddenEffects(file), want, statement)
	}
}
