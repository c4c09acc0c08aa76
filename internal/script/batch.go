package script

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/script/sandbox"
)

// maxOverruns is how many rows of a batch may pass a limit before the whole batch is refused.
// Without it, an endless loop would cost its full allowance for every row.
const maxOverruns = 10

// MaxNameBytes bounds a name function's result. No object store takes a longer key.
const MaxNameBytes = 1024

// each calls the entry function on every row of b, and hands take its result or its error. A row for which take
// returns an error counts as failed. An error from each itself means that the rows were not all tried.
func (s *Script) each(ctx context.Context, b *column.Batch, millis bool, take func(vm *VM, row int, result lua.LValue, err error) error) (failed int, err error) {
	var vm *VM
	var first error
	defer func() {
		if s.report(failed, first); vm != nil {
			vm.Release()
		}
	}()
	for row, overruns := 0, 0; row < b.Rows; row++ {
		if vm == nil || vm.Exhausted() {
			if vm != nil {
				vm.Release()
			}
			if vm, err = s.Acquire(); err != nil {
				return failed, err
			}
		}
		arg := vm.Row(b, row)
		vm.row.millis, vm.sawNull = millis, false
		result, err := vm.Call(ctx, vm.entry, arg)
		if errors.Is(err, column.ErrLimit) {
			overruns++
		}
		err = take(vm, row, result, err)
		if vm.ForgetVerbatim(); err == nil {
			continue
		} else if ctx.Err() != nil {
			return failed, ctx.Err()
		}
		switch failed, first = failed+1, cmp.Or(first, err); {
		case errors.Is(err, sandbox.ErrStalled):
			return failed, fmt.Errorf("script %s: %w", s.name, err)
		case overruns == maxOverruns:
			return failed, fmt.Errorf("script %s failed on %d rows: %w", s.name, overruns, err)
		}
	}
	return failed, nil
}

// aboutNil matches the errors that Lua raises for an operand or an argument that is nil.
var aboutNil = regexp.MustCompile(`\bnil\b|__(len|unm) undefined$|for statement \w+ must be a number$`)

// Filter returns the rows of b for which the script gives neither false nor nil, which may be b itself.
//
// A row on which the script fails is never among them. If it failed on a null, the row is simply left out, as in SQL.
// Otherwise it is in undecided, in order, for the caller to set aside. An error means that no row was decided.
func (s *Script) Filter(ctx context.Context, b *column.Batch) (kept *column.Batch, undecided []column.BadRow, err error) {
	rows, undecided, err := s.Select(ctx, b.Without(column.PositionName)) // which an Iceberg sink reads too
	switch {
	case err != nil:
		return nil, nil, err
	case len(rows) == b.Rows:
		return b, nil, nil
	}
	return b.Take(rows), undecided, nil
}

// Select is Filter that returns the numbers of the rows.
func (s *Script) Select(ctx context.Context, b *column.Batch) (rows []int32, undecided []column.BadRow, err error) {
	rows = make([]int32, 0, b.Rows)
	_, err = s.each(ctx, b, false, func(vm *VM, row int, result lua.LValue, err error) error {
		switch {
		case err == nil && lua.LVAsBool(result):
			rows = append(rows, int32(row))
		case err != nil && (!vm.sawNull || !aboutNil.MatchString(err.Error())):
			undecided = append(undecided, column.BadRow{Row: row, Reason: fmt.Sprintf("script %s: %v", s.name, err)})
		}
		return err
	})
	return rows, undecided, err
}

// Names returns the file name that the script gives for each row of b, or "" where it fails.
// As in Talaria, the script sees a timestamp as a number of milliseconds.
func (s *Script) Names(ctx context.Context, b *column.Batch) ([]string, error) {
	names, last := make([]string, b.Rows), ""
	_, err := s.each(ctx, b, true, func(_ *VM, row int, result lua.LValue, err error) error {
		name, ok := result.(lua.LString)
		switch {
		case err != nil:
			return err
		case !ok:
			return fmt.Errorf("it returned a %s, not a name", result.Type())
		case name == "" || len(name) > MaxNameBytes:
			return errors.New("it returned a name that is empty or too long")
		case string(name) != last:
			last = strings.Clone(string(name)) // it may be a small part of a large string
		}
		names[row] = last
		return nil
	})
	return names, err
}
