package sandbox

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
)

// maxSyntaxDepth bounds the nesting of a script's source, over which the compiler recurses.
const maxSyntaxDepth = 1000

// maxItems bounds the list in a table constructor. gopher-lua puts any more at the wrong indexes.
const maxItems = 25_000

// Three forms take far more memory than a step should, and gopher-lua has no hook for them: `a .. b`, a table
// constructor, and `t[k] = v`, which fills the table up to k. So Compile sends them through Go functions, held
// in locals that the top level is given and that no source can spell.
const (
	concatName = "(concat)"
	keyName    = "(key)"
	tableName  = "(table)"
)

// chunkName starts a runtime error's message, as in "line:3: attempt to…".
const chunkName = "line"

// Program is compiled source. It is safe for concurrent use.
type Program struct {
	Source string
	proto  *lua.FunctionProto
	// readOnly is set if none of its functions can change a table, so that they may be given one twice.
	readOnly bool
	// slots bounds the VMs that do long work at once, so that a crowd of callers leaves the processors to others too.
	slots chan struct{}
}

// Compile compiles source, and runs none of it.
func Compile(source string) (*Program, error) {
	proto, err := compile(source)
	if err != nil {
		return nil, err
	}
	return &Program{Source: source, proto: proto, readOnly: !changesTables(proto, true), slots: make(chan struct{}, runtime.GOMAXPROCS(0))}, nil
}

func compile(source string) (proto *lua.FunctionProto, err error) {
	defer func() { // the parser and the compiler panic on some sources
		if r := recover(); r != nil {
			err = fmt.Errorf("the script does not compile: %v", r)
		}
	}()
	if strings.HasPrefix(source, "\x7fELF") {
		return nil, errors.New("this is a Go plugin, and Hotfoot loads none; write the function in Lua")
	}
	chunk, err := parse.Parse(strings.NewReader(strings.TrimPrefix(source, "\ufeff")), chunkName)
	if e, ok := errors.AsType[*parse.Error](err); ok && e.Pos.Line == parse.EOF {
		return nil, fmt.Errorf("at the end of the script: %s", e.Message)
	} else if ok {
		return nil, fmt.Errorf("%s:%d: %s near %q", chunkName, e.Pos.Line, e.Message, Shorten(e.Token))
	} else if err != nil {
		return nil, err
	}
	var r rewriter
	if r.rewrite(reflect.ValueOf(chunk), 0); r.err != nil {
		return nil, r.err
	}
	locals := &ast.LocalAssignStmt{Names: []string{concatName, keyName, tableName}, Exprs: []ast.Expr{&ast.Comma3Expr{}}}
	return lua.Compile(append([]ast.Stmt{locals}, chunk...), chunkName)
}

// rewriter changes a syntax tree, from its leaves up.
type rewriter struct {
	functions int // met so far
	err       error
}

func (r *rewriter) rewrite(v reflect.Value, depth int) {
	if depth > maxSyntaxDepth {
		r.err = fmt.Errorf("the script nests more than %d deep", maxSyntaxDepth)
	}
	switch v.Kind() {
	case reflect.Slice:
		for i := 0; r.err == nil && i < v.Len(); i++ {
			r.rewrite(v.Index(i), depth)
		}
	case reflect.Struct:
		for i := 0; r.err == nil && i < v.NumField(); i++ {
			r.rewrite(v.Field(i), depth)
		}
	case reflect.Pointer:
		if r.rewrite(v.Elem(), depth+1); !v.IsNil() {
			r.visit(v.Interface())
		}
	case reflect.Interface:
		before := r.functions
		if r.rewrite(v.Elem(), depth); !v.IsNil() {
			v.Set(reflect.ValueOf(guard(reshape(v.Interface(), r.functions > before))))
		}
	}
}

func (r *rewriter) visit(node any) {
	switch node := node.(type) {
	case *ast.FunctionExpr:
		r.functions++
	case *ast.GotoStmt: // gopher-lua's parts every closure from the function's locals
		r.err = fmt.Errorf("%s:%d: Lua 5.1 has no goto", chunkName, node.Line())
	case *ast.TableExpr:
		if len(node.Fields) > maxItems && slices.ContainsFunc(node.Fields[maxItems:], func(f *ast.Field) bool { return f.Key == nil }) {
			r.err = fmt.Errorf("%s:%d: a table is written with more than %d items", chunkName, node.Line(), maxItems)
		}
	case *ast.Field:
		if isComputed(node.Key) {
			node.Key = call(node.Key, keyName, node.Key)
		}
	}
}

// guard returns what is to stand for an expression or a statement, so that its memory is counted and Stores knows of it.
func guard(node any) any {
	switch node := node.(type) {
	case *ast.StringConcatOpExpr:
		operands := []ast.Expr{node.Lhs, node.Rhs}
		if rest, ok := node.Rhs.(*ast.FuncCallExpr); ok && isName(rest.Func, concatName) { // a .. b .. c is one call
			operands = append(operands[:1], rest.Args...)
		}
		return call(node, concatName, operands...)
	case *ast.TableExpr:
		if len(node.Fields) == 0 {
			return call(node, tableName)
		}
		return call(node, tableName, node)
	case *ast.AssignStmt: // reshape has left it one target, whose table is a name
		if index, ok := node.Lhs[0].(*ast.AttrGetExpr); ok && isWatched(index, node.Rhs[0]) {
			index.Key = call(index.Key, keyName, index.Key, index.Object)
		}
	}
	return node
}

func isComputed(key ast.Expr) bool {
	_, constant := key.(*ast.StringExpr)
	return key != nil && !constant
}

// call returns name(args…) on the line of at, where each argument and the call give one value.
func call(at ast.Expr, name string, args ...ast.Expr) ast.Expr {
	if len(args) > 0 {
		cutToOneValue(args[len(args)-1])
	}
	return on(at, &ast.FuncCallExpr{Func: on(at, &ast.IdentExpr{Value: name}), Args: args, AdjustRet: true})
}

// concat is `..` over its arguments.
func (vm *VM) concat(l *lua.LState) int {
	for top := l.GetTop(); top > 1; top = l.GetTop() {
		first := top + 1 // of the strings and numbers at the end
		for first > 1 && lua.LVCanConvToString(l.Get(first-1)) {
			first--
		}
		var result lua.LValue
		if first < top {
			var small [128]byte
			text := small[:0]
			for i := first; i <= top; i++ {
				text = vm.appendText(text, l.Get(i))
			}
			result = vm.NewString(text)
		} else {
			first, result = top-1, metaConcat(l, l.Get(top-1), l.Get(top))
		}
		l.SetTop(first - 1)
		l.Push(result)
	}
	return 1
}

func metaConcat(l *lua.LState, a, b lua.LValue) lua.LValue {
	method := l.GetMetaField(a, "__concat")
	if method == lua.LNil {
		method = l.GetMetaField(b, "__concat")
	}
	if method == lua.LNil {
		l.RaiseError("cannot concatenate %s and %s", a.Type(), b.Type())
	}
	l.Push(method)
	l.Push(a)
	l.Push(b)
	l.Call(2, 1)
	return l.Get(-1)
}

// appendText appends a string or a number, up to the limit on a string.
func (vm *VM) appendText(dst []byte, v lua.LValue) []byte {
	if n, ok := v.(lua.LNumber); ok && n == lua.LNumber(int64(n)) {
		return strconv.AppendInt(dst, int64(n), 10)
	}
	text := lua.LVAsString(v)
	vm.fits(len(dst) + len(text))
	return append(dst, text...)
}

// NewString counts text, and returns a copy of it for a script.
func (vm *VM) NewString(text []byte) lua.LValue {
	vm.Alloc(len(text))
	return lua.LString(text)
}
