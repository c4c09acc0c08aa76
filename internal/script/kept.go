package script

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/hotfootdb/hotfoot/column"
)

// keptRow is a row that a script may still hold when it is given the next.
type keptRow struct {
	value   lua.LUserData // which points back here, so that both are one allocation
	batch   *column.Batch
	index   int
	written []member
}

// KeptRows returns a function like Row, whose values each go on showing their own row.
// The batches must never change afterwards. Of the latest row, the numbers among some likely
// fields are put in a table beforehand, from which a script reads them with no call to Go.
func (vm *VM) KeptRows(likely []string) func(b *column.Batch, index int) lua.LValue {
	var meta *lua.LTable
	var spare []keptRow
	own := func(method lua.LGFunction) lua.LGFunction {
		return func(l *lua.LState) int {
			kept := l.CheckUserData(1).Value.(*keptRow)
			vm.show(kept)
			results := method(l)
			if kept.written = vm.row.written; kept.written != nil {
				kept.value.Metatable = meta
			}
			return results
		}
	}
	methods := map[string]lua.LGFunction{
		"__index": own(vm.rowIndex), "__newindex": own(vm.rowAssign), "__len": own(vm.rowLength), "__call": own(vm.rowPairs),
	}
	meta = vm.metatable(methods)
	latest, latestMeta, numbers, values := new(keptRow), vm.metatable(methods), vm.L.CreateTable(0, len(likely)), make([]column.Values, len(likely))
	latestMeta.RawSetString("__index", numbers)
	numbers.Metatable = vm.metatable(map[string]lua.LGFunction{"__index": func(l *lua.LState) int {
		vm.show(latest)
		return vm.rowIndex(l)
	}})
	return func(b *column.Batch, index int) lua.LValue {
		for i, name := range likely {
			if b != latest.batch {
				values[i] = b.Values(name)
			}
			number := lua.LNil
			if v, slot := values[i].At(index); v != nil && (v.Type.IsInteger() || v.Type == column.Float64) {
				number = vm.cell(v, slot)
			}
			numbers.RawSetString(name, number)
		}
		latest.value.Metatable = meta
		if len(spare) == 0 {
			spare = make([]keptRow, 32)
		}
		latest, spare = &spare[0], spare[1:]
		latest.batch, latest.index = b, index
		latest.value.Value, latest.value.Metatable = latest, latestMeta
		return &latest.value
	}
}

func (vm *VM) show(kept *keptRow) {
	vm.Row(kept.batch, kept.index)
	vm.row.written = kept.written
}

// showsRow reports whether v is a row, and if so makes it the VM's current one.
func (vm *VM) showsRow(v lua.LValue) bool {
	if data, ok := v.(*lua.LUserData); ok {
		if kept, ok := data.Value.(*keptRow); ok {
			vm.show(kept)
			return true
		}
	}
	return v == vm.row.value
}
