package script

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/script/sandbox"
)

// maxExact is the last of the run of integers that a Lua number holds.
const maxExact = 1 << 53

var errDepth = fmt.Errorf("nesting is %w of %d levels, or a table holds itself", column.ErrLimit, column.MaxNesting)

// shape is what a Lua table cannot say about the JSON that it came from, so that encoding it gives that
// JSON back. It sits where the table's metatable would, as userdata, which gopher-lua passes over.
type shape struct {
	object bool     // even when it is empty
	nulls  []string // an object's keys whose values were null
	length int      // an array's, if it ended in null
}

// FromInt returns n as a number or, beyond 2^53, as a string of digits, which Lua's arithmetic still takes.
func (vm *VM) FromInt(n int64) lua.LValue {
	if n >= -maxExact && n <= maxExact {
		return lua.LNumber(n)
	}
	return vm.Verbatim(strconv.FormatInt(n, 10))
}

// Wide returns the integer beyond 2^53 that a string from FromInt stands for.
func (vm *VM) Wide(v lua.LValue) (int64, bool) {
	if text, ok := v.(lua.LString); !ok || !vm.IsVerbatim(text) {
		return 0, false
	}
	n, ok := sandbox.ToInt(v)
	return n, ok && (n < -maxExact || n > maxExact)
}

// FromJSON returns JSON as Lua values. A null is nil. AppendJSON gives the same JSON back, but for
// the order of keys and the spelling of numbers: nulls, empty objects and wide integers all survive.
func (vm *VM) FromJSON(text []byte) (lua.LValue, error) {
	value, err := decodeJSON(text)
	if err != nil {
		return lua.LNil, err
	}
	return vm.fromGo(value, 0)
}

// CountJSON counts the steps of decoding or encoding some JSON during a call.
func (vm *VM) CountJSON(text []byte) {
	count := func(c byte) int { return bytes.Count(text, []byte{c}) }
	vm.Work(len(text)/8 + count('{')*sandbox.RecordSteps + count('[')*sandbox.ListSteps + count(',')*4)
}

func decodeJSON(text []byte) (value any, err error) {
	in := json.NewDecoder(bytes.NewReader(text))
	in.UseNumber()
	if err := in.Decode(&value); err != nil {
		return nil, fmt.Errorf("not JSON: %w", err)
	}
	if _, err := in.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("not JSON: more follows the first value")
	}
	return value, nil
}

// fromGo returns the Lua value of what decodeJSON has.
func (vm *VM) fromGo(value any, depth int) (lua.LValue, error) {
	switch x := value.(type) {
	case nil:
		return lua.LNil, nil
	case bool:
		return lua.LBool(x), nil
	case string:
		return lua.LString(x), nil
	case json.Number:
		if n, err := x.Int64(); err == nil {
			return vm.FromInt(n), nil
		} else if f, err := x.Float64(); err == nil && strings.ContainsAny(string(x), ".eE") {
			return lua.LNumber(f), nil
		}
		return vm.Verbatim(string(x)), nil
	case []any:
		return vm.fromList(x, depth+1)
	case map[string]any:
		return vm.fromMap(x, depth+1)
	}
	return lua.LNil, fmt.Errorf("a %T has no Lua value", value)
}

func (vm *VM) fromList(list []any, depth int) (lua.LValue, error) {
	if depth > column.MaxNesting {
		return lua.LNil, errDepth
	} else if len(list) > sandbox.MaxListLength {
		return lua.LNil, sandbox.ErrList
	}
	table := vm.L.CreateTable(len(list), 0)
	for i, item := range list {
		v, err := vm.fromGo(item, depth)
		if err != nil {
			return lua.LNil, err
		}
		table.RawSetInt(i+1, v)
	}
	if len(list) > 0 && list[len(list)-1] == nil {
		table.Metatable = &lua.LUserData{Value: &shape{length: len(list)}, Metatable: lua.LNil}
	}
	return table, nil
}

func (vm *VM) fromMap(object map[string]any, depth int) (lua.LValue, error) {
	if depth > column.MaxNesting {
		return lua.LNil, errDepth
	}
	table := vm.NewObject(len(object))
	var nulls []string
	for _, key := range slices.Sorted(maps.Keys(object)) { // so that pairs always goes the same way
		v, err := vm.fromGo(object[key], depth)
		if err != nil {
			return lua.LNil, err
		}
		if table.RawSetString(key, v); v == lua.LNil {
			nulls = append(nulls, key)
		}
	}
	if nulls != nil {
		table.Metatable = &lua.LUserData{Value: &shape{object: true, nulls: nulls}, Metatable: lua.LNil}
	}
	return table, nil
}

// NewObject returns a table that is `{}` in JSON while it is empty, where any other is `[]`.
func (vm *VM) NewObject(size int) *lua.LTable {
	table := vm.L.CreateTable(0, max(size, 1))
	table.Metatable = vm.object
	return table
}
