package sandbox

import (
	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// maxStores bounds the list that Stores returns.
const maxStores = 1024

// Store is a place at which a call has put a value. A nil Key means anywhere in the table.
type Store struct{ In, Key lua.LValue }

// Stores returns where the last call has put values, so that a caller can inspect what has changed in a large table without
// reading all of it. It leaves out table constructors, and some numbers, booleans and new strings. If all is false, there were too many to list.
func (vm *VM) Stores() (stores []Store, all bool) { return vm.stores, len(vm.stores) < maxStores }

func (vm *VM) stored(in, key lua.LValue) {
	if len(vm.stores) < maxStores {
		vm.stores = append(vm.stores, Store{in, key})
	}
}

// shifted follows the items of a list from an index on as they move.
func (vm *VM) shifted(list *lua.LTable, from int, by lua.LNumber) {
	for i, s := range vm.stores {
		if n, ok := s.Key.(lua.LNumber); ok && s.In == list && n >= lua.LNumber(from) {
			vm.stores[i].Key = n + by
		}
	}
}

// isPlain reports whether an expression gives a value that Stores may leave out.
func isPlain(expr ast.Expr) bool {
	switch expr := expr.(type) {
	case *ast.NilExpr, *ast.TrueExpr, *ast.FalseExpr, *ast.NumberExpr, *ast.StringExpr, *ast.FunctionExpr,
		*ast.ArithmeticOpExpr, *ast.RelationalOpExpr, *ast.UnaryMinusOpExpr, *ast.UnaryNotOpExpr, *ast.UnaryLenOpExpr:
		return true
	case *ast.FuncCallExpr:
		return isName(expr.Func, concatName)
	}
	return false
}

// isWatched reports whether an assignment to a field goes through the function key.
func isWatched(index *ast.AttrGetExpr, value ast.Expr) bool {
	return isComputed(index.Key) || !isPlain(value)
}
