package sandbox

import lua "github.com/yuin/gopher-lua"

// These are the functions of `table`. gopher-lua's remove and sort take in the nils that follow a list once it has been longer.

// itemsPerStep is about how many items of a list are moved in the time of an instruction.
const itemsPerStep = 64

func (vm *VM) tableConcat(l *lua.LState) int {
	list, separator := l.CheckTable(1), lua.LValue(lua.LString(l.OptString(2, "")))
	var text []byte
	for i, last := l.OptInt(3, 1), min(l.OptInt(4, MaxListLength), list.Len()); i <= last; i++ {
		item := list.RawGet(lua.LNumber(i))
		if !lua.LVCanConvToString(item) {
			l.RaiseError("invalid value (%s) at index %d in table for concat", item.Type(), i)
		}
		if text = vm.appendText(text, item); i < last {
			text = vm.appendText(text, separator)
		}
		vm.Work(1)
	}
	l.Push(vm.NewString(text))
	return 1
}

func (vm *VM) insert(fn lua.LGFunction) lua.LGFunction {
	return func(l *lua.LState) int {
		length := l.CheckTable(1).Len()
		if length >= MaxListLength {
			vm.Raise(ErrList)
		}
		at := length + 1
		if l.GetTop() > 2 {
			at = l.CheckInt(2)
			vm.countFill(l.Get(1), lua.LNumber(at))
			vm.Work(max(length-max(at, 0), 0) / itemsPerStep)
			vm.shifted(l.CheckTable(1), at, 1)
		}
		vm.stored(l.Get(1), lua.LNumber(at))
		return fn(l)
	}
}

func (vm *VM) remove(l *lua.LState) int {
	list := l.CheckTable(1)
	length := list.Len()
	at := l.OptInt(2, length)
	if at < 1 || at > length {
		return 0
	}
	l.Push(list.Remove(at))
	vm.shifted(list, at+1, -1)
	vm.Work((length - at) / itemsPerStep)
	return 1
}

// sort gives gopher-lua's only the list and, where the script gives none, a comparison that counts.
func (vm *VM) sort(fn lua.LGFunction) lua.LGFunction {
	less := vm.L.NewFunction(func(l *lua.LState) int {
		vm.Work(1)
		l.Push(lua.LBool(l.LessThan(l.Get(1), l.Get(2))))
		return 1
	})
	return func(l *lua.LState) int {
		list, length := l.CheckTable(1), l.CheckTable(1).Len()
		items := l.CreateTable(length, 0)
		for i := 1; i <= length; i++ {
			items.RawSetInt(i, list.RawGetInt(i))
		}
		if l.Replace(1, items); l.Get(2) == lua.LNil {
			l.SetTop(1)
			l.Push(less)
		}
		fn(l)
		vm.stored(list, nil)
		for i := 1; i <= length; i++ {
			list.RawSetInt(i, items.RawGetInt(i))
		}
		return 0
	}
}

// unpack, unlike gopher-lua's, finds the items at zero and below.
func (vm *VM) unpack(l *lua.LState) int {
	list := l.CheckTable(1)
	first, last := l.OptInt(2, 1), l.OptInt(3, list.Len())
	l.SetTop(0)
	for i := first; i <= last; i++ {
		l.Push(list.RawGet(lua.LNumber(i)))
	}
	vm.Work(l.GetTop() / 4)
	return l.GetTop()
}
