package erase

import (
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/query/engine"
	"github.com/hotfootdb/hotfoot/internal/query/sqltext"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/storage"
)

var (
	positionField = column.Field{Name: column.PositionName, Type: column.Int64}
	logField      = column.Field{Name: iceberg.LogName, Type: column.String}
)

// view is some rows as a condition sees them: with the columns that were counted, and those that tell the rows apart.
type view struct {
	table.Table
	info table.Info
	end  func(log string) int64 // for a lake: the position before which a log's rows are in view
}

func (c *Count) view(rows table.Table, own ...column.Field) view {
	return view{Table: rows, info: table.Info{Name: c.Table, Columns: slices.Concat(c.Columns, own)}}
}

func (v view) Info() table.Info { return v.info }

func (v view) Freeze(context.Context) (table.Table, func(), error) { return v, func() {}, nil }

// Read keeps later rows from the condition, which may fail on a value that it has not met.
func (v view) Read(ctx context.Context, q table.Query, part, rest []byte) (table.Reader, error) {
	if next := q.Where; v.end != nil {
		q.Where = func(read func(column.Field) (column.Vector, error), rows []int32) ([]int32, error) {
			logs, err := read(logField)
			if err != nil {
				return nil, err
			}
			positions, err := read(positionField)
			if err != nil {
				return nil, err
			}
			log, end := "", v.end("")
			rows = slices.DeleteFunc(rows, func(row int32) bool {
				if logs.IsNull(int(row)) { // another engine wrote it
					return false
				}
				if id := logs.Bytes(int(row)); string(id) != log {
					log = string(id)
					end = v.end(log)
				}
				return positions.Ints[row] >= end
			})
			if next == nil {
				return rows, nil
			}
			return next(read, rows)
		}
	}
	return v.Table.Read(ctx, q, part, rest)
}

// positions are those of some rows, by log.
type positions map[string]*roaring64.Bitmap

func (p positions) of(log string) *roaring64.Bitmap {
	if p[log] == nil {
		p[log] = roaring64.New()
	}
	return p[log]
}

// match returns the rows of a view for which a condition is true. Only a lake's have a log.
//
// It has an engine of its own, which ends with it. So neither the condition nor a row stays in a cache or a list of statements.
func (e *Eraser) match(ctx context.Context, where string, v view) (positions, error) {
	select {
	case e.matching <- struct{}{}:
		defer func() { <-e.matching }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	sql, err := engine.New(engine.Options{
		Catalog: table.NewLocal("", "data", v), TablesDir: e.Store.TablesDir(), MemoryBytes: int64(e.Config().SQL.Memory),
		SpillDir: filepath.Join(e.Store.Dir(), "spill", "delete"), Room: e.Store.Room,
	})
	if err != nil {
		return nil, err
	}
	defer sql.Close()
	selected := positionField.Name
	if v.end != nil {
		selected += ", " + logField.Name
	}
	rows, err := sql.Query(ctx, query.Request{
		SQL: "SELECT " + selected + " FROM " + sqltext.Name(v.info.Name) + " WHERE\n" + where, Condition: true, Allow: func(string) error { return nil },
	})
	if err != nil {
		return nil, blame(err)
	}
	defer rows.Close()
	for found := (positions{}); ; {
		batch, err := rows.Next()
		if errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, blame(err)
		}
		err = found.add(batch.Column(0).(*array.Int64), batch.Columns()[1:], v.end)
		if batch.Release(); err != nil {
			return nil, err
		}
	}
}

var errForeign = status.Error(codes.FailedPrecondition, "some matching rows of the lake were written by another engine: delete those with that engine first")

func (p positions) add(at *array.Int64, logs []arrow.Array, end func(log string) int64) error {
	if at.NullN() > 0 {
		return errForeign
	}
	log, into, limit := "", (*roaring64.Bitmap)(nil), int64(math.MaxInt64)
	for row, position := range at.Int64Values() {
		if end != nil {
			if id := logs[0].(*array.String).Value(row); id != log || row == 0 {
				log = strings.Clone(id)
				into, limit = nil, end(log)
			}
		}
		if position >= limit {
			continue
		}
		if into == nil {
			into = p.of(log)
		}
		into.Add(uint64(position))
	}
	return nil
}

// blame marks an error that is the condition's fault, and gives it its place there.
func blame(err error) error {
	failure, ok := errors.AsType[*query.Error](err)
	if !ok || failure.Kind != query.Invalid {
		return err
	}
	placed := *failure
	placed.Line = max(placed.Line-1, 0)
	return status.Errorf(codes.InvalidArgument, "the condition: %v", &placed)
}

// matchStored returns the matching rows that a table holds before a position, expired or not, and the position from which it holds rows.
func (e *Eraser) matchStored(ctx context.Context, c *Count, t *storage.Table, to int64) (_ *roaring64.Bitmap, oldest int64, err error) {
	const attempts = 3 // the oldest rows may go at any moment, and another deletion may end
	for range attempts {
		var found positions
		oldest = min(t.Snapshot().Oldest, to)
		if found, err = e.match(ctx, c.Where, c.view(table.Between(t, oldest, to), positionField)); err == nil {
			return found.of(""), oldest, nil
		} else if !errors.Is(err, storage.ErrGone) && !errors.Is(err, storage.ErrAltered) {
			break
		}
	}
	return nil, 0, err
}

// matchLake returns the matching rows of a lake, each before its log's end. Rows whose positions are not their log's have no end.
func (e *Eraser) matchLake(ctx context.Context, c *Count, sink string, lake table.Table, version *iceberg.Version, end func(log string) int64) (positions, error) {
	v := c.view(lake, positionField, logField)
	v.end = func(name string) int64 {
		if log, current := version.LogOf(name); current {
			return end(log)
		}
		return math.MaxInt64
	}
	found, err := e.match(ctx, c.Where, v)
	if err != nil {
		return nil, status.Errorf(status.Code(err), "sink %s: %v", sink, message(err))
	}
	return found, nil
}
