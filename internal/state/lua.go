package state

import (
	"context"
	"errors"
	"fmt"

	lua "github.com/yuin/gopher-lua"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/script"
)

// Lua returns the handler that a script defines with on_event(grain, event),
// on_message(grain, message, sender), on_timer(grain, name) and action_NAME(grain, arguments).
func Lua(s *script.Script) Handler { return luaHandler{s, LuaReads(s)} }

// LuaReads returns TableConfig.Reads for a script that is never updated.
func LuaReads(s *script.Script) []string { return s.Fields("on_event", 1) }

type luaHandler struct {
	script *script.Script
	likely []string // to be read of an event
}

func (h luaHandler) Handle(ctx context.Context, grains []Grain) ([]Effects, error) {
	var s *session
	defer func() { s.end() }()
	effects, size := make([]Effects, len(grains)), 0
	for i := range grains {
		if s == nil || s.vm.Exhausted() {
			s.end()
			vm, err := h.script.Acquire()
			if s = nil; err != nil {
				return nil, err
			}
			s = newSession(ctx, vm, h.likely)
		}
		e := &effects[i]
		if failed, err := s.run(&grains[i], e); err != nil {
			*e = Effects{Err: err, Failed: failed}
		}
		if size += e.size(); size > maxRoundBytes {
			return nil, errRoundSize
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return effects, nil
}

// session is a VM with what it needs to run grains, one after another.
type session struct {
	ctx     context.Context
	vm      *script.VM
	onEvent *lua.LFunction
	event   func(*column.Batch, int) lua.LValue

	// The current grain reads its fields from a table, with no call to Go once they are there. Any other has endedMeta.
	fields                                  *lua.LTable
	grainMeta, endedMeta, mapsMeta, mapMeta *lua.LTable

	current *luaGrain // nil between grains
}

// luaGrain is a grain while its inputs run.
type luaGrain struct {
	*Grain
	effects *Effects
	input   int
	size    int        // of the effects
	doc     []byte     // as last saved
	value   lua.LValue // nil until the script asks for it, so that a handler of maps alone decodes nothing
	maps    overlay
}

func newSession(ctx context.Context, vm *script.VM, likely []string) *session {
	s := &session{ctx: ctx, vm: vm, onEvent: vm.Func("on_event"), event: vm.KeptRows(likely)}
	s.fields = vm.L.SetFuncs(vm.L.CreateTable(0, 4), map[string]lua.LGFunction{"emit": s.luaEmit, "send": s.luaSend, "after": s.luaAfter})
	s.fields.Metatable = s.metatable(vm.L.NewFunction(s.readField))
	s.grainMeta, s.endedMeta = s.metatable(s.fields), s.metatable(vm.L.NewFunction(s.writeField)) // which refuses it
	s.grainMeta.RawSetString("__newindex", vm.L.NewFunction(s.writeField))
	return s
}

// metatable returns one that a script can neither read nor replace.
func (s *session) metatable(index lua.LValue) *lua.LTable {
	meta := s.vm.L.CreateTable(0, 3)
	meta.RawSetString("__index", index)
	meta.RawSetString("__metatable", lua.LFalse)
	return meta
}

func (s *session) end() {
	if s != nil {
		s.current = nil
		s.vm.Release()
	}
}

func (s *session) run(grain *Grain, e *Effects) (failed int, err error) {
	g := &luaGrain{Grain: grain, effects: e, doc: grain.Document, maps: overlay{base: grain.Maps}}
	self := &lua.LUserData{Value: g, Metatable: s.grainMeta}
	defer func() {
		self.Metatable = s.endedMeta
		s.fields.RawSetString("value", lua.LNil)
	}()
	var settler script.Settler
	for s.current = g; g.input < len(g.Inputs); g.input++ {
		input := g.Inputs[g.input]
		if input.Message != nil {
			err = s.receive(self, input.Message)
		} else if s.onEvent != nil {
			_, err = s.vm.Call(s.ctx, s.onEvent, self, s.event(input.Batch, input.Row))
		} else {
			err = errors.New("the handler defines no function on_event")
		}
		// The next input must find the same whether or not the document is stored in between.
		if err == nil && g.input+1 < len(g.Inputs) {
			if err = settler.Settle(s.vm, g.value); err != nil {
				err = fmt.Errorf("grain.value: %w", err)
			}
		}
		if err != nil {
			return g.input, err
		}
	}
	e.Maps = g.maps.list()
	return Unknown, s.save(g)
}

// save makes a document of grain.value, if the script has had it.
func (s *session) save(g *luaGrain) (err error) {
	if g.value == nil {
		return nil
	}
	var doc []byte
	if g.value != lua.LNil {
		if doc, err = s.appendObject(make([]byte, 0, len(g.doc)+32), g.value); err != nil {
			return fmt.Errorf("grain.value: %w", err)
		}
	}
	if string(doc) == "{}" && string(g.doc) != "{}" { // empty is how a script sees no document, so looking creates none
		doc = nil
	}
	g.doc, g.value, g.effects.Document, g.effects.Delete = doc, nil, doc, doc == nil
	return nil
}

// appendObject is AppendJSON where an empty table can only mean an empty object.
func (s *session) appendObject(dst []byte, v lua.LValue) ([]byte, error) {
	out, err := s.vm.AppendJSON(dst, v)
	if string(out[len(dst):]) == "[]" {
		copy(out[len(dst):], "{}")
	}
	return out, err
}

func (s *session) receive(self lua.LValue, m *Message) error {
	name, sender := "action_"+m.Action, lua.LNil
	if m.Timer != "" {
		name = "on_timer"
	} else if m.Action == "" {
		from := s.vm.NewObject(2)
		from.RawSetString("table", lua.LString(m.FromTable))
		from.RawSetString("key", lua.LString(m.FromKey))
		name, sender = "on_message", from
	}
	fn := s.vm.Func(name)
	if fn == nil {
		return fmt.Errorf("the handler defines no function %s", name)
	}
	if m.Timer != "" {
		_, err := s.vm.Call(s.ctx, fn, self, lua.LString(m.Timer))
		return err
	}
	body, err := s.vm.FromJSON(m.Body)
	if err != nil {
		return err
	}
	result, err := s.vm.Call(s.ctx, fn, self, body, sender)
	if err != nil || m.Action == "" {
		return err
	}
	reply, err := s.vm.AppendJSON(nil, result)
	s.current.effects.Replies = append(s.current.effects.Replies, Reply{Input: s.current.input, Body: reply})
	return err
}

// raise fails the script if err is not nil.
func raise(l *lua.LState, err error) {
	if err != nil {
		l.RaiseError("%s", err)
	}
}

// grain returns the grain that is a function's first argument.
func (s *session) grain(l *lua.LState) *luaGrain {
	data, _ := l.Get(1).(*lua.LUserData)
	if data == nil {
		l.RaiseError("call it with a colon, as in grain:emit(…)")
		return nil
	}
	g, _ := data.Value.(*luaGrain)
	return s.check(l, g)
}

func (s *session) check(l *lua.LState, g *luaGrain) *luaGrain {
	if g == nil || g != s.current {
		l.RaiseError("only the grain that was given to this call can be used")
	}
	return g
}

// count adds an effect to the grain's size.
func (g *luaGrain) count(l *lua.LState, bytes int) {
	if g.size += bytes + effectOverhead; g.size > MaxEffectBytes {
		raise(l, errEffectSize)
	}
}

func (s *session) readField(l *lua.LState) int {
	g, name := s.current, l.CheckString(2)
	if name != "value" { // whether that comes here depends on the inputs before, which a limit must not
		s.vm.Work(script.FieldSteps)
	}
	switch name {
	case "value":
		if g.value == lua.LNil || g.value == nil && g.doc == nil {
			g.value = s.vm.NewObject(0)
		} else if g.value == nil {
			value, err := s.vm.FromJSON(g.doc)
			raise(l, err)
			g.value = value
		}
		s.fields.RawSetString(name, g.value)
		l.Push(g.value)
	case "key":
		l.Push(lua.LString(g.Key))
	case "maps":
		l.Push(s.maps(g))
	default:
		l.RaiseError("a grain has key, value, maps, emit, send and after, but no %.70q", name)
	}
	return 1
}

func (s *session) writeField(l *lua.LState) int {
	g, value := s.grain(l), l.Get(3)
	if l.CheckString(2) != "value" || value.Type() != lua.LTTable && value != lua.LNil {
		l.RaiseError("only grain.value can be assigned, with a table or nil")
	}
	g.value = value
	s.fields.RawSetString("value", value)
	return 0
}

// atMost fails a method that is given more than n arguments, which would otherwise seem to have been understood.
func atMost(l *lua.LState, n int, usage string) {
	if l.GetTop()-1 > n {
		l.RaiseError("%s takes no further argument", usage)
	}
}

func (s *session) luaAfter(l *lua.LState) int {
	atMost(l, 2, "grain:after(seconds, name)")
	g := s.grain(l)
	t := Timer{Input: g.input, Name: l.CheckString(3), Cancel: l.Get(2) == lua.LNil}
	raise(l, checkName("a timer", t.Name))
	if !t.Cancel {
		var err error
		t.After, err = Delay(float64(l.CheckNumber(2)))
		raise(l, err)
	}
	g.count(l, len(t.Name))
	g.effects.Timers = append(g.effects.Timers, t)
	return 0
}

func (s *session) luaEmit(l *lua.LState) int {
	atMost(l, 2, "grain:emit(table, event)")
	g, table := s.grain(l), l.CheckString(2)
	event, err := s.appendObject(nil, l.CheckAny(3))
	raise(l, err)
	g.count(l, len(event))
	g.effects.Emits = append(g.effects.Emits, Emit{Input: g.input, Table: table, Event: event})
	return 0
}

func (s *session) luaSend(l *lua.LState) int {
	atMost(l, 3, "grain:send(table, key, message)")
	g, table, key := s.grain(l), l.CheckString(2), grainKey(l, 3)
	body, err := s.vm.AppendJSON(nil, l.Get(4))
	raise(l, err)
	g.count(l, len(key)+len(body))
	g.effects.Sends = append(g.effects.Sends, Send{Input: g.input, Table: table, Key: key, Body: body})
	return 0
}

// grainKey spells a number as the key column's would be.
func grainKey(l *lua.LState, argument int) string {
	if n, ok := l.Get(argument).(lua.LNumber); ok {
		number := column.Vector{Type: column.Float64, Floats: []float64{float64(n)}}
		return string(number.AppendText(nil, 0))
	}
	return l.CheckString(argument)
}
