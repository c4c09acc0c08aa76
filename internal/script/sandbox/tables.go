package sandbox

import lua "github.com/yuin/gopher-lua"

// What a table costs in steps, which bounds the memory that a call can hold in tables.
const (
	// ListSteps is for a table with items, which takes about 200 bytes.
	ListSteps = 16
	// RecordSteps is for a table with other keys, which takes about 800.
	RecordSteps = 96
)

// table stands around each table constructor, or with no argument in place of `{}`. Since a table is often
// filled after it is made, each is counted when the next is made.
func (vm *VM) table(l *lua.LState) int {
	if vm.newest != nil {
		switch key, _ := vm.newest.Next(lua.LNil); key {
		case lua.LNil:
			vm.Work(ListSteps / 2)
		case lua.LNumber(1):
			vm.Work(ListSteps)
		default:
			vm.Work(RecordSteps)
		}
	}
	if l.GetTop() == 0 {
		l.Push(l.CreateTable(4, 1)) // with no sizes, its first key would take room for 32
	}
	vm.newest = l.CheckTable(1)
	return 1
}

// key returns its first argument, which is about to be set in the second or, with no second, in a new table.
func (vm *VM) key(l *lua.LState) int {
	vm.countFill(l.Get(2), l.Get(1))
	if l.GetTop() > 1 {
		vm.stored(l.Get(2), l.Get(1))
	}
	l.SetTop(1)
	return 1
}

// countFill counts the nils with which gopher-lua fills a list up to a key that is set beyond its end.
func (vm *VM) countFill(in, key lua.LValue) {
	n, ok := key.(lua.LNumber)
	if !ok || !(n > 1 && n <= MaxListLength) || n != lua.LNumber(int(n)) {
		return
	}
	gap := int(n)
	if list, ok := in.(*lua.LTable); ok {
		if list.RawGetInt(gap-1) != lua.LNil || list.RawGetInt(gap) != lua.LNil {
			return
		}
		gap -= list.Len()
	}
	vm.Work(max(gap, 0))
}

// rawset returns its table, which gopher-lua's does not.
func (vm *VM) rawset(l *lua.LState) int {
	vm.countFill(l.CheckTable(1), l.CheckAny(2))
	l.RawSet(l.CheckTable(1), l.Get(2), l.CheckAny(3))
	vm.stored(l.Get(1), l.Get(2))
	l.SetTop(1)
	return 1
}
