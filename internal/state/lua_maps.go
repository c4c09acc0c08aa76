package state

import (
	"fmt"
	"math"
	"strconv"

	lua "github.com/yuin/gopher-lua"

	"github.com/hotfootdb/hotfoot/internal/script"
)

// firstPage is how many entries a loop over a map reads at first. Many stop after one or two.
const firstPage = 16

// luaMap is grain.maps.NAME.
type luaMap struct {
	grain *luaGrain
	name  string
}

// maps returns grain.maps.
func (s *session) maps(g *luaGrain) lua.LValue {
	if l := s.vm.L; s.mapsMeta == nil {
		s.mapMeta = s.metatable(l.SetFuncs(l.NewTable(), map[string]lua.LGFunction{
			"get": s.mapGet, "put": s.mapPut, "delete": s.mapDelete, "scan": s.mapScan,
		}))
		s.mapsMeta = s.metatable(l.NewFunction(func(l *lua.LState) int {
			m := luaMap{s.grain(l), l.CheckString(2)}
			raise(l, checkName("a map", m.name))
			l.Push(&lua.LUserData{Value: m, Metatable: s.mapMeta})
			return 1
		}))
	}
	return &lua.LUserData{Value: g, Metatable: s.mapsMeta}
}

// What a read of the store, and each entry that it gives, count towards a script's limit.
const readSteps, entrySteps = 200, 16

// sortedMap returns the map that is a function's first argument.
func (s *session) sortedMap(l *lua.LState) (m luaMap) {
	if data, ok := l.Get(1).(*lua.LUserData); ok {
		m, _ = data.Value.(luaMap)
	}
	if m.grain == nil {
		l.RaiseError("call it with a colon, as in grain.maps.orders:get(…)")
	}
	s.check(l, m.grain)
	return m
}

// A number as a key is padded with zeros, so that numbers sort by value: to the
// length of the largest int64, which a script has as a string.
const numberKeyDigits, maxNumberKey = 19, 1 << 53

// luaKey is the inverse of mapKey.
func (s *session) luaKey(key string) lua.LValue {
	if len(key) == numberKeyDigits && key[0] == '0' {
		if n, err := strconv.ParseUint(key, 10, 63); err == nil {
			return s.vm.FromInt(int64(n))
		}
	}
	return lua.LString(key)
}

func (s *session) mapKey(l *lua.LState, v lua.LValue) string {
	if t, ok := script.ToTime(v); ok {
		v = lua.LNumber(t.UnixMicro())
	}
	if n, ok := s.vm.Wide(v); ok && n > 0 {
		return fmt.Sprintf("%0*d", numberKeyDigits, n)
	}
	switch v := v.(type) {
	case lua.LString:
		raise(l, checkKey(string(v)))
		return string(v)
	case lua.LNumber:
		if x := float64(v); x >= 0 && x <= maxNumberKey && x == math.Trunc(x) {
			return fmt.Sprintf("%0*d", numberKeyDigits, int64(x))
		}
	}
	l.RaiseError("a map's key is a string, a whole number from 0 or a time from 1970, not %.40s", v)
	return ""
}

func (s *session) pushJSON(l *lua.LState, text []byte) {
	value, err := lua.LNil, error(nil)
	if text != nil {
		s.vm.Work(entrySteps)
		s.vm.CountJSON(text)
		value, err = s.vm.FromJSON(text)
	}
	raise(l, err)
	l.Push(value)
}

func (s *session) mapGet(l *lua.LState) int {
	atMost(l, 1, "a map's get(key)")
	m := s.sortedMap(l)
	s.vm.Work(readSteps)
	text, err := m.grain.maps.Get(s.ctx, m.name, s.mapKey(l, l.Get(2)))
	raise(l, err)
	s.pushJSON(l, text)
	return 1
}

func (s *session) mapPut(l *lua.LState) int {
	atMost(l, 2, "a map's put(key, value)")
	m := s.sortedMap(l)
	c := MapChange{Map: m.name, Key: s.mapKey(l, l.Get(2))}
	if value := l.Get(3); value != lua.LNil {
		var err error
		c.Value, err = s.vm.AppendJSON(nil, value)
		raise(l, err)
	}
	m.grain.count(l, len(c.Key)+len(c.Value))
	m.grain.maps.put(c)
	return 0
}

func (s *session) mapDelete(l *lua.LState) int {
	atMost(l, 1, "a map's delete(key)")
	return s.mapPut(l)
}

// mapScan returns an iterator over {from=, to=, reverse=, limit=}, which reads a page at a time.
func (s *session) mapScan(l *lua.LState) int {
	atMost(l, 1, "a map's scan{…}")
	m, r, left := s.sortedMap(l), Range{Limit: firstPage}, math.MaxInt32
	l.OptTable(2, l.CreateTable(0, 0)).ForEach(func(name, value lua.LValue) {
		n, isNumber := value.(lua.LNumber)
		switch name := name.String(); {
		case name == "from":
			r.From = s.mapKey(l, value)
		case name == "to":
			r.To = s.mapKey(l, value)
		case name == "reverse":
			r.Reverse = lua.LVAsBool(value)
		case name == "limit" && isNumber && n >= 0:
			left = int(min(n, math.MaxInt32))
		default:
			l.RaiseError("a scan takes from, to, reverse and a limit from 0, not %.40s = %.40s", name, value)
		}
	})
	var page []Entry
	more := true
	l.Push(l.NewFunction(func(l *lua.LState) int {
		if s.check(l, m.grain); len(page) == 0 && more && left > 0 {
			var err error
			s.vm.Work(readSteps)
			r.Limit = min(r.Limit, left)
			page, more, err = m.grain.maps.Scan(s.ctx, m.name, r)
			if raise(l, err); more {
				r, more = r.After(page[len(page)-1].Key)
				r.Limit = min(8*r.Limit, MaxPage)
			}
		}
		if len(page) == 0 {
			return 0
		}
		l.Push(s.luaKey(page[0].Key))
		s.pushJSON(l, page[0].Value)
		page, left = page[1:], left-1
		return 2
	}))
	return 1
}
