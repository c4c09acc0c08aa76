package table

import (
	"context"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state/rollup"
)

type rollupView struct {
	view   rollup.View
	name   string
	shared bool
}

func (v rollupView) Info() Info {
	columns, rows := v.view.Describe()
	return Info{Name: v.name, Columns: columns, SortBy: config.RollupTime, Rows: rows, Shared: v.shared}
}

func (v rollupView) Freeze(ctx context.Context) (_ Table, release func(), err error) {
	v.view, release, err = v.view.Freeze(ctx)
	return v, release, err
}

func (v rollupView) Plan(ctx context.Context, q Query) ([][]byte, error) {
	return v.view.Plan(ctx, q.Filter)
}

func (v rollupView) Read(ctx context.Context, q Query, part, rest []byte) (Reader, error) {
	rows, err := v.view.Read(ctx, q.Columns, part, rest)
	if err != nil {
		return nil, err
	}
	return stateRows{rows, q.Columns}, nil
}
