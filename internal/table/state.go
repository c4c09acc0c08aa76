package table

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state"
)

// States returns the state tables, the rollups and the table of their parked keys. shared says that every node sees the same state.
func States(engine *state.Engine, shared bool) (tables []Table) {
	add := func(name string, view state.View, indexKeys ...[]string) {
		tables = append(tables, stateView{engine, view, Info{Name: name, Columns: view.Schema, HashBy: state.KeyColumn, IndexKeys: indexKeys, Shared: shared}})
	}
	for _, t := range engine.Tables() {
		if t.IsRollup() {
			tables = append(tables, rollupView{t.Groups(), t.Name(), shared})
		} else {
			add(t.Name(), t.View(), []string{state.KeyColumn})
		}
	}
	if len(tables) > 0 {
		add(config.ParkedTable, engine.Parked())
	}
	return tables
}

type stateView struct {
	engine *state.Engine
	view   state.View
	info   Info
}

func (v stateView) Freeze(ctx context.Context) (_ Table, release func(), err error) {
	v.view, release, err = v.engine.Freeze(ctx, v.view)
	return v, release, err
}

func (v stateView) Info() Info {
	v.info.Rows = v.view.Size()
	return v.info
}

// Plan gives one part, which names the table's build, so that a rebuild fails the query rather than cuts it short.
func (v stateView) Plan(ctx context.Context, _ Query) ([][]byte, error) {
	build, err := v.view.Build(ctx)
	return [][]byte{binary.AppendVarint(nil, build)}, err
}

func (v stateView) Read(ctx context.Context, q Query, part, rest []byte) (Reader, error) {
	build, n := binary.Varint(part)
	if n <= 0 || n != len(part) {
		return nil, errors.New("the split is not one of this state table")
	}
	return stateRows{v.view.Rows(ctx, build, q.Filter, rest), q.Columns}, nil
}

// pages is a Reader that holds nothing open, and gives columns in the types that they now have.
type pages interface {
	Next() (*column.Batch, error)
	Rest(used int) []byte
}

type stateRows struct {
	pages
	columns column.Schema
}

func (r stateRows) Next() (*column.Batch, error) {
	batch, err := r.pages.Next()
	if err != nil {
		return nil, err
	}
	return project(batch, r.columns)
}

func (stateRows) Close() {}
