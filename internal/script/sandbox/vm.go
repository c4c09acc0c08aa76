// Package sandbox runs Lua 5.1 with no files, processes or network, under limits on work and memory.
//
// It is built on gopher-lua, which is Talaria's Lua. It rewrites the forms that gopher-lua compiles
// wrongly, and replaces the library functions that differ from the reference Lua or cannot be stopped.
package sandbox

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// VM is a Lua state for one goroutine at a time.
type VM struct {
	// L is for making values and functions to pass to Call. Only Call may run Lua code.
	L *lua.LState

	program *Program
	loaded  bool // its top level has run
	meter   meter
	stopped bool // a limit ended a call part-way

	stacks []*lua.LState // for pcall, during which one of them is L
	depth  int           // how many are in use

	newest   *lua.LTable   // see table
	verbatim map[*byte]int // see Verbatim
	stores   []Store       // by the last call
}

var limitLists sync.Once

// NewVM returns a VM with the library. The caller adds any globals of its own, and then calls Load.
func (p *Program) NewVM() *VM {
	limitLists.Do(func() { lua.MaxArrayIndex = MaxListLength + 1 }) // by default, t[6e7] = 1 takes a gigabyte
	vm := &VM{program: p, verbatim: map[*byte]int{}, L: lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: MaxCallDepth,
		RegistrySize: 1024, RegistryGrowStep: 8 << 10, RegistryMaxSize: maxStackSlots,
	})}
	vm.meter = meter{left: stepsPerCheck, maxSteps: MaxSteps, stallTime: stallTime, slots: p.slots, sliceEnd: sliceSteps}
	vm.openLibraries()
	vm.L.SetContext(&vm.meter)
	return vm
}

// Load runs the program's top level.
func (vm *VM) Load() error {
	l := vm.L
	_, err := vm.Call(context.Background(), l.NewFunctionFromProto(vm.program.proto), l.NewFunction(vm.concat), l.NewFunction(vm.key), l.NewFunction(vm.table))
	vm.loaded, vm.meter.counted, vm.meter.bytes = true, 0, 0
	vm.Pause()
	return err
}

// Call runs fn under the limits and returns its first result. The error wraps column.ErrLimit if the call
// passed one, and is ctx's if that ended. A Go function that Lua calls may raise, or even panic, but not Call.
//
// A VM that has worked for long may first have to wait for a slot, which it keeps until Pause.
func (vm *VM) Call(ctx context.Context, fn *lua.LFunction, args ...lua.LValue) (lua.LValue, error) {
	vm.meter.start(ctx)
	clear(vm.stores)
	vm.stores = vm.stores[:0]
	vm.L.Push(fn)
	for _, arg := range args {
		vm.L.Push(arg)
	}
	err := vm.L.PCall(len(args), 1, nil)
	result := vm.L.Get(-1)
	vm.L.SetTop(0)
	vm.newest = nil
	if err := vm.meter.finish(); err != nil {
		vm.stopped = true
		return lua.LNil, err
	}
	if e, ok := errors.AsType[*lua.ApiError](err); ok {
		return lua.LNil, errors.New(Shorten(e.Object.String())) // without the traceback
	}
	return result, err
}

// Pause ends a run of calls, and lets other VMs of the program have the processor.
func (vm *VM) Pause() {
	vm.meter.freeSlot()
	vm.meter.Context = nil
	vm.ForgetVerbatim()
}

// Exhausted reports whether the VM should be replaced: it has passed a limit, or has
// done as much work as one call may. That bounds what a script can hoard in its globals.
func (vm *VM) Exhausted() bool {
	return vm.stopped || vm.meter.counted > MaxSteps || vm.meter.bytes > MaxAllocBytes
}

// Func returns the function that the script has defined under a global name, or nil.
func (vm *VM) Func(name string) *lua.LFunction {
	fn, _ := vm.L.G.Global.RawGetString(name).(*lua.LFunction)
	if fn == nil || fn.IsG { // a caller's name must not reach the library
		return nil
	}
	return fn
}

// Verbatim returns a Lua string that stands for a wide integer or for JSON, and so is encoded without quotes.
// It is known by its address, which Lua keeps as it passes a string on, so an equal string from elsewhere stays a string.
func (vm *VM) Verbatim(text string) lua.LValue {
	text = strings.Clone(text)
	vm.verbatim[unsafe.StringData(text)] = len(text)
	return lua.LString(text)
}

// IsVerbatim reports whether a string came from Verbatim.
func (vm *VM) IsVerbatim(text lua.LString) bool {
	return len(text) > 0 && vm.verbatim[unsafe.StringData(string(text))] == len(text)
}

// ForgetVerbatim makes plain strings of those from Verbatim, and so lets go of their memory.
func (vm *VM) ForgetVerbatim() { clear(vm.verbatim) }

// ToInt returns a string of digits exactly, and a number without its fraction.
func ToInt(v lua.LValue) (int64, bool) {
	switch v := v.(type) {
	case lua.LNumber:
		return int64(v), v >= -(1<<63) && v < 1<<63
	case lua.LString:
		n, err := strconv.ParseInt(string(v), 10, 64)
		return n, err == nil
	}
	return 0, false
}

// MaxMessageBytes bounds a script's text in an error or a log line.
const MaxMessageBytes = 2000

// Shorten cuts text to MaxMessageBytes.
func Shorten(text string) string {
	if len(text) > MaxMessageBytes {
		return text[:MaxMessageBytes] + "…"
	}
	return text
}
