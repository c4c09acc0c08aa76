package iceberg

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	ice "github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
)

// library lets iceberg-go read and write a rig's table, as another engine.
type library struct{ *rig }

func (l library) LoadTable(_ context.Context, id table.Identifier) (*table.Table, error) {
	meta := l.current().meta
	return table.New(id, meta.Metadata, meta.uri, iceio.LoadFSFunc(nil, meta.uri), l), nil
}

func (l library) CommitTable(ctx context.Context, _ table.Identifier, _ []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	meta, err := l.catalog.commit(ctx, l.current().meta, updates)
	return meta.Metadata, meta.uri, err
}

func (l library) table() *table.Table {
	t, err := l.LoadTable(l.t.Context(), table.Identifier{"data", "events"})
	require.NoError(l.t, err)
	return t
}

func (l library) change(f func(*table.Transaction) error) {
	tx := l.table().NewTransaction()
	require.NoError(l.t, f(tx))
	_, err := tx.Commit(l.t.Context())
	require.NoError(l.t, err)
}

func (l library) batch(schema *ice.Schema, json string) arrow.RecordBatch {
	fields, err := table.SchemaToArrowSchema(schema, nil, true, false)
	require.NoError(l.t, err)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, fields, strings.NewReader(json))
	require.NoError(l.t, err)
	return batch
}

// deleteAt commits a position delete for one row of a file.
func (l library) deleteAt(f *File, row int) {
	var data bytes.Buffer
	batch := l.batch(ice.PositionalDeleteSchema, fmt.Sprintf(`[{"file_path": %q, "pos": %d}]`, f.Path, row))
	require.NoError(l.t, pqarrow.WriteTable(array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch}), &data, 1, nil, pqarrow.DefaultWriterProps()))
	uri := l.current().folder("data") + "/deletes.parquet"
	require.NoError(l.t, l.store.create(l.t.Context(), uri, data.Bytes()))
	file, err := ice.NewDataFileBuilder(l.table().Spec(), ice.EntryContentPosDeletes, uri, ice.ParquetFile, f.values, nil, nil, 1, int64(data.Len()))
	require.NoError(l.t, err)
	l.change(func(tx *table.Transaction) error {
		return tx.NewRowDelta(nil).AddDeletes(file.Build()).Commit(l.t.Context())
	})
}

func (l library) rows() int {
	rows, err := l.table().Scan().ToArrowTable(l.t.Context())
	require.NoError(l.t, err)
	defer rows.Release()
	return int(rows.NumRows())
}

// newSharedRig returns a rig with the library's clock, since a snapshot cannot be older than the one before.
func newSharedRig(t *testing.T, keys string) (*rig, library) {
	r := newRig(t, keys)
	r.elapsed.Store(int64(time.Since(start)))
	return r, library{r}
}

func TestTheBytesOfRowsThatAnotherEngineDeletedGoWithinADay(t *testing.T) {
	r, other := newSharedRig(t, "partitionBy: [event]") // so that no two files can be merged
	rows := events(0, 9)
	rows[3]["user"], rows[6]["user"] = "forget-me", "keep-me"
	r.put(rows...)
	before := r.files(r.current())
	for _, f := range before {
		if at := slices.IndexFunc(r.rowsOf(r.current(), f), func(row column.Row) bool { return row["user"] == "forget-me" }); at >= 0 {
			other.deleteAt(f, at)
		}
	}
	require.Equal(t, len(rows)-1, other.rows())
	require.NotEmpty(t, r.stored("forget-me"))

	for range 23 {
		r.tendAfter(time.Hour)
	}
	require.Empty(t, r.stored("forget-me"))
	require.NotEmpty(t, r.stored("keep-me"))
	require.Equal(t, append(count(0, 3), count(4, len(rows))...), r.values("n"))
	require.Equal(t, len(rows)-1, other.rows())
	untouched := 0
	for _, f := range r.files(r.current()) {
		for _, old := range before {
			if f.Path == old.Path {
				untouched++
			}
		}
	}
	require.Equal(t, len(before)-1, untouched)
}

func TestAFileWithEqualityDeletesIsNeitherReadNorRewritten(t *testing.T) {
	r, other := newSharedRig(t, "partitionBy: []")
	r.put(events(0, 3)...)
	r.put(events(3, 6)...)
	other.change(func(tx *table.Transaction) error {
		n, _ := other.table().Schema().FindFieldByName("n")
		batch := other.batch(ice.NewSchema(0, n), `[{"n": 1}, {"n": 7}]`)
		return tx.CommitEqualityDeletes(t.Context(), []int{n.ID}, func(yield func(arrow.RecordBatch, error) bool) { yield(batch, nil) }, nil)
	})
	r.put(events(6, 8)...) // which the earlier delete does not cover
	r.put(events(8, 9)...)
	r.tendAfter(sweepEvery)

	v := r.current()
	files := r.files(v)
	require.Len(t, files, 3)
	for _, f := range files[:2] {
		require.ErrorContains(t, f.Readable(), "equality delete file")
	}
	require.Len(t, r.rowsOf(v, files[2]), 3)
	_, err := r.Delete(t.Context(), map[string]*roaring64.Bitmap{"a": roaring64.BitmapOf(0)})
	require.ErrorContains(t, err, "equality delete file")
	require.Equal(t, 8, other.rows())
}
