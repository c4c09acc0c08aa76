package sandbox

import (
	"fmt"
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// gopher-lua compiles a few forms to code that gives the wrong values with no error. Each function
// here rewrites one as a form that it gets right. The names that they add cannot be spelt in a source.

// reshape returns what is to stand for an expression or a statement. closures says whether there is a function within it.
func reshape(node any, closures bool) any {
	switch node := node.(type) {
	case *ast.NumberExpr: // or 010 would be eight, and 1e999 not a number
		if x, ok := toNumber(lua.LString(node.Value)); ok {
			node.Value = strconv.FormatFloat(float64(x), 'e', -1, 64)
		}
	case *ast.TableExpr:
		reshapeFields(node)
	case *ast.AssignStmt:
		_, toName := node.Lhs[0].(*ast.IdentExpr)
		if _, logical := node.Rhs[0].(*ast.LogicalOpExpr); len(node.Lhs) > 1 || len(node.Rhs) > 1 || toName && logical || indexesExpression(node.Lhs[0], node.Rhs[0]) {
			return throughLocals(node)
		}
	case *ast.GenericForStmt: // or `in next, t` would start from whatever was in a register
		for len(node.Exprs) < 3 && oneValueFlag(node.Exprs[len(node.Exprs)-1]) == nil {
			node.Exprs = append(node.Exprs, on(node, &ast.NilExpr{}))
		}
		node.Stmts = loopBody(node, node.Stmts, closures)
	case *ast.NumberForStmt:
		node.Stmts = loopBody(node, node.Stmts, closures)
	case *ast.WhileStmt:
		node.Stmts = loopBody(node, node.Stmts, closures)
	case *ast.RepeatStmt:
		node.Stmts = loopBody(node, node.Stmts, closures)
	}
	return node
}

// indexesExpression reports whether a target is like a.b[k], whose table guard could not name twice.
func indexesExpression(target, value ast.Expr) bool {
	index, ok := target.(*ast.AttrGetExpr)
	if !ok {
		return false
	}
	_, named := index.Object.(*ast.IdentExpr)
	return !named && isWatched(index, value)
}

// on puts a new node on the lines of another.
func on[T ast.PositionHolder](at ast.PositionHolder, node T) T {
	node.SetLine(at.Line())
	node.SetLastLine(at.LastLine())
	return node
}

// oneValueFlag returns, for an expression that may give several values, the flag that cuts it to one.
func oneValueFlag(expr ast.Expr) *bool {
	switch expr := expr.(type) {
	case *ast.FuncCallExpr:
		if !expr.AdjustRet {
			return &expr.AdjustRet
		}
	case *ast.Comma3Expr:
		if !expr.AdjustRet {
			return &expr.AdjustRet
		}
	}
	return nil
}

func cutToOneValue(expr ast.Expr) {
	if flag := oneValueFlag(expr); flag != nil {
		*flag = true
	}
}

// reshapeFields keeps named fields out of the list, to which {1, n = f()} would add items, as would any name after 50 of them.
func reshapeFields(table *ast.TableExpr) {
	var named, items []*ast.Field
	for i, field := range table.Fields {
		if field.Key != nil || i < len(table.Fields)-1 {
			cutToOneValue(field.Value)
		}
		if field.Key != nil {
			named = append(named, field)
		} else {
			items = append(items, field)
		}
	}
	if len(items) >= lua.FieldsPerFlush {
		table.Fields = slices.Concat(named, joinLastTwo(items))
	}
}

// joinLastTwo has one call give the last two items, where the values of a call after 50 would overwrite the first.
func joinLastTwo(items []*ast.Field) []*ast.Field {
	n := len(items) - 1
	last := items[n].Value
	if n%lua.FieldsPerFlush != 0 || oneValueFlag(last) == nil {
		return items
	}
	body := []ast.Stmt{on(last, &ast.ReturnStmt{Exprs: []ast.Expr{on(last, &ast.Comma3Expr{})}})}
	echo := on(last, &ast.FunctionExpr{ParList: &ast.ParList{HasVargs: true}, Stmts: body})
	items[n-1].Value = on(last, &ast.FuncCallExpr{Func: echo, Args: []ast.Expr{items[n-1].Value, last}})
	return items[:n]
}

// throughLocals has an assignment work out all its tables, keys and values first. Otherwise
// `a, b = b, a` sets both locals to b, and `a = t.x and t.x.y` leaves a as it was if t.x is nil.
func throughLocals(stmt *ast.AssignStmt) ast.Stmt {
	locals := on(stmt, &ast.LocalAssignStmt{})
	next := func() ast.Expr {
		name := fmt.Sprintf("(%d)", len(locals.Names))
		locals.Names = append(locals.Names, name)
		return on(stmt, &ast.IdentExpr{Value: name})
	}
	for _, target := range stmt.Lhs {
		if index, ok := target.(*ast.AttrGetExpr); ok {
			locals.Exprs, index.Object = append(locals.Exprs, index.Object), next()
			if isComputed(index.Key) {
				locals.Exprs, index.Key = append(locals.Exprs, index.Key), next()
			}
		}
	}
	locals.Exprs = append(locals.Exprs, stmt.Rhs...)
	var steps []ast.Stmt
	for _, target := range stmt.Lhs {
		steps = append(steps, guard(on(stmt, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{next()}})).(ast.Stmt))
	}
	steps = append(steps, locals)
	slices.Reverse(steps) // Lua assigns from the right
	return on(stmt, &ast.DoBlockStmt{Stmts: steps})
}

// loopBody starts a body with `local x`, because a jump back goes astray if it lands on another jump.
//
// With closures, it adds `if false then x = function() return x end end`. A break ends the life of
// captured locals only if the body itself has one, and so not of those in the `if` around the break.
func loopBody(loop ast.Stmt, body []ast.Stmt, closures bool) []ast.Stmt {
	const name = "(loop)"
	start := []ast.Stmt{on(loop, &ast.LocalAssignStmt{Names: []string{name}})}
	if !closures {
		return append(start, body...)
	}
	x := []ast.Expr{on(loop, &ast.IdentExpr{Value: name})}
	closure := on(loop, &ast.FunctionExpr{ParList: &ast.ParList{}, Stmts: []ast.Stmt{on(loop, &ast.ReturnStmt{Exprs: x})}})
	capture := on(loop, &ast.AssignStmt{Lhs: x, Rhs: []ast.Expr{closure}})
	start = append(start, on(loop, &ast.IfStmt{Condition: on(loop, &ast.FalseExpr{}), Then: []ast.Stmt{capture}}))
	return append(start, body...)
}
