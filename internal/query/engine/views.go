package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/query/sqltext"
	"github.com/hotfootdb/hotfoot/internal/query/worker"
	"github.com/hotfootdb/hotfoot/internal/table"
)

func (e *Engine) views() map[string]string {
	if e.Views == nil {
		return nil
	}
	return e.Views()
}

// showTables lists the tables and the views, since only a worker knows which tables a view reads.
func (e *Engine) showTables(ctx context.Context, allow func(table string) error) (names []string, _ error) {
	rows, err := e.Query(ctx, query.Request{SQL: "SHOW TABLES", Allow: allow})
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for {
		batch, err := rows.Next()
		if errors.Is(err, io.EOF) {
			return slices.Sorted(slices.Values(names)), nil
		} else if err != nil {
			return nil, err
		}
		for i := range int(batch.NumRows()) {
			names = append(names, batch.Column(0).(*array.String).Value(i))
		}
		batch.Release()
	}
}

// withHistories is a catalog that keeps each history under the name history.TABLE.
type withHistories struct{ *table.Local }

func (c withHistories) Schemas() []string {
	return slices.Compact(append(c.Local.Schemas(), config.HistorySchema))
}

func (c withHistories) Tables(ctx context.Context, schema string) ([]string, error) {
	if schema != c.Schemas()[0] {
		return nil, nil // the first schema lists them
	}
	return c.Local.Tables(ctx, schema)
}

func (c withHistories) Snapshot(ctx context.Context, schema, name string) (*table.Snapshot, error) {
	if schema == c.Schemas()[0] {
		return c.Local.Snapshot(ctx, schema, name)
	}
	s, err := c.Local.Snapshot(ctx, schema, schema+"."+name)
	if _, missing := c.Table(name); err != nil && missing == nil {
		return nil, table.NoHistory(name)
	} else if err == nil {
		s.Info.Name = name
	}
	return s, err
}

// CheckViews returns what is wrong with some views, without reading any table. The tables are given with their columns, or
// with nil if those are not fixed. A view's columns and types are checked only if all its tables' are fixed.
func CheckViews(ctx context.Context, views map[string]string, schema string, tables map[string]column.Schema) (problems error) {
	if len(views) == 0 {
		return nil
	}
	dir, err := os.MkdirTemp("", "hotfoot-views-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var empty []table.Table
	for name, columns := range tables {
		empty = append(empty, table.Fixed(table.Info{Name: name, Columns: columns}, column.NewBatch(columns)))
	}
	e, err := New(Options{
		Catalog: withHistories{table.NewLocal("", schema, empty...)}, Views: func() map[string]string { return views },
		TablesDir: dir, SpillDir: dir + "/spill", MemoryBytes: 2 * threadBytes, Room: func() int64 { return 0 },
	})
	if err != nil {
		return err
	}
	defer e.Close()
	for _, name := range slices.Sorted(maps.Keys(views)) {
		fixed := true
		req := query.Request{SQL: "FROM " + sqltext.Name(name), Allow: func(table string) error {
			fixed = fixed && tables[table] != nil
			return nil
		}}
		_, err := e.start(ctx, req, worker.Admit)
		if err == nil && fixed {
			_, err = e.start(ctx, req, worker.Describe)
		}
		if failure, ok := errors.AsType[*query.Error](err); ok {
			err = failure.Err // its place is in a statement of our own
		}
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("views.%s: %s", name, strings.TrimPrefix(err.Error(), "view "+name+": ")))
		}
	}
	return problems
}
