package script

import (
	"slices"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/script/sandbox"
)

// Settler keeps a value that lasts from call to call as it would come back from its JSON: a time in it becomes text,
// and a row or the text of a json column becomes a table. Its work follows what the calls store, not the value's size.
// The zero value is ready for use.
type Settler struct {
	vm    *VM
	known map[*lua.LTable]struct{} // tables that are or were in the value, and hold nothing left to convert
	most  int                      // of them, before those that have left are forgotten
	err   error
}

// Settle must follow each call, with the value as it then is.
func (s *Settler) Settle(vm *VM, value lua.LValue) error {
	stores, all := vm.Stores()
	if !all || len(s.known) > s.most {
		s.known = nil
	}
	root, ok := value.(*lua.LTable)
	if !ok {
		s.known = nil
		return nil
	}
	if all && !slices.ContainsFunc(stores, vm.mayNeedSettling) {
		return nil
	}
	if s.vm = vm; s.known == nil {
		s.known = map[*lua.LTable]struct{}{}
		s.table(root, 0)
		s.most = 2*len(s.known) + 1024
		return s.err
	}
	for _, store := range stores {
		t, _ := store.In.(*lua.LTable)
		if _, known := s.known[t]; known && store.Key == nil {
			s.members(t, 0)
		} else if known {
			s.member(t, store.Key, t.RawGet(store.Key), 0)
		}
	}
	s.table(root, 0)
	return s.err
}

func (vm *VM) mayNeedSettling(store sandbox.Store) bool {
	t, ok := store.In.(*lua.LTable)
	return !ok || store.Key == nil || !vm.isScalar(t.RawGet(store.Key))
}

// isScalar reports whether v is no table, and comes back from JSON as it is.
func (vm *VM) isScalar(v lua.LValue) bool {
	switch v := v.(type) {
	case lua.LString:
		_, wide := vm.Wide(v)
		return wide || !vm.IsVerbatim(v)
	case *lua.LTable, *lua.LUserData:
		return false
	}
	return true
}

func (s *Settler) table(t *lua.LTable, depth int) {
	if _, known := s.known[t]; known {
		return
	} else if depth > column.MaxNesting {
		s.err = errDepth
		return
	}
	s.known[t] = struct{}{}
	s.members(t, depth)
}

func (s *Settler) members(t *lua.LTable, depth int) {
	t.ForEach(func(key, v lua.LValue) { s.member(t, key, v, depth) })
}

func (s *Settler) member(t *lua.LTable, key, v lua.LValue, depth int) {
	if s.err != nil || s.vm.isScalar(v) {
		return
	}
	if inner, ok := v.(*lua.LTable); ok {
		s.table(inner, depth+1)
		return
	}
	if when, ok := ToTime(v); ok {
		t.RawSet(key, lua.LString(when.Format(time.RFC3339Nano)))
		return
	}
	var text []byte
	if text, s.err = s.vm.AppendJSON(nil, v); s.err == nil {
		v, s.err = s.vm.FromJSON(text)
		t.RawSet(key, v)
	}
}
