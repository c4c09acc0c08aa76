package script

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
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
	if !json.Valid(text) {
		return lua.LNil, fmt.Errorf("not JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	return vm.fromJSON(gjson.ParseBytes(text), 0)
}

// CountJSON counts the steps of decoding or encoding some JSON during a call.
func (vm *VM) CountJSON(text []byte) {
	count := func(c byte) int { return bytes.Count(text, []byte{c}) }
	vm.Work(len(text)/8 + count('{')*sandbox.RecordSteps + count('[')*sandbox.ListSteps + count(',')*4)
}

// textOf returns a JSON string that shares no memory with the rest of its text, and is UTF-8.
func textOf(x gjson.Result) string {
	if !strings.Contains(x.Raw, `\`) && utf8.ValidString(x.Str) {
		return strings.Clone(x.Str)
	}
	var text string
	_ = json.Unmarshal([]byte(x.Raw), &text) // it is valid
	return text
}

func (vm *VM) fromJSON(x gjson.Result, depth int) (lua.LValue, error) {
	switch x.Type {
	case gjson.True, gjson.False:
		return lua.LBool(x.Bool()), nil
	case gjson.String:
		return lua.LString(textOf(x)), nil
	case gjson.Number:
		if strings.ContainsAny(x.Raw, ".eE") {
			if !math.IsInf(x.Num, 0) {
				return lua.LNumber(x.Num), nil
			}
		} else if n, err := strconv.ParseInt(x.Raw, 10, 64); err == nil {
			return vm.FromInt(n), nil
		}
		return vm.Verbatim(x.Raw), nil
	case gjson.JSON:
		if depth == column.MaxNesting {
			return lua.LNil, errDepth
		} else if x.IsArray() {
			return vm.fromList(x, depth+1)
		}
		return vm.fromObject(x, depth+1)
	}
	return lua.LNil, nil
}

func (vm *VM) fromList(list gjson.Result, depth int) (lua.LValue, error) {
	var items []lua.LValue
	for _, item := range list.ForEach {
		if len(items) == sandbox.MaxListLength {
			return lua.LNil, sandbox.ErrList
		}
		v, err := vm.fromJSON(item, depth)
		if err != nil {
			return lua.LNil, err
		}
		items = append(items, v)
	}
	table := vm.L.CreateTable(len(items), 0)
	for i, v := range items {
		table.RawSetInt(i+1, v)
	}
	if len(items) > 0 && items[len(items)-1] == lua.LNil {
		table.Metatable = &lua.LUserData{Value: &shape{length: len(items)}, Metatable: lua.LNil}
	}
	return table, nil
}

func (vm *VM) fromObject(object gjson.Result, depth int) (lua.LValue, error) {
	members := make([]member, 0, 8)
	for key, value := range object.ForEach {
		v, err := vm.fromJSON(value, depth)
		if err != nil {
			return lua.LNil, err
		}
		members = append(members, member{textOf(key), v})
	}
	slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.key, b.key) }) // so that pairs always goes the same way
	table := vm.NewObject(len(members))
	var nulls []string
	for i, m := range members {
		if i+1 < len(members) && members[i+1].key == m.key { // the last counts
			continue
		}
		if table.RawSetString(m.key, m.value); m.value == lua.LNil {
			nulls = append(nulls, m.key)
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
