package history_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/internal/table/history"
	"github.com/hotfootdb/hotfoot/internal/table/pushdown"
	"github.com/hotfootdb/hotfoot/internal/table/tabletest"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
	"github.com/hotfootdb/hotfoot/test/historytest"
)

type row = column.Row

type rig struct {
	*historytest.Node
	t         *testing.T
	warehouse string
	clock     *storage.ManualClock
	catalog   *history.Catalog
}

// newRig starts a node with an empty disk. more is further keys of its sink.
func newRig(t *testing.T, warehouse, more string) *rig {
	r := &rig{t: t, warehouse: warehouse, clock: storage.NewManualClock(time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC))}
	var err error
	r.Node, err = historytest.Open(storage.Options{Dir: "/data", FS: vfs.NewMem(), Clock: r.clock}, fmt.Sprintf("{warehouse: %q, %s}", warehouse, more))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	r.catalog = r.History(r.Local)
	return r
}

func (r *rig) add(rows ...row) { storagetest.Add(r.t, r.Store, historytest.Table, rows...) }

// archive leaves some rows only in the lake.
func (r *rig) archive(rows ...row) {
	r.add(rows...)
	require.NoError(r.t, r.Delivery.Drain(r.t.Context()))
	require.NoError(r.t, r.Events.Truncate(false))
}

func (r *rig) columns() column.Schema {
	info, err := r.catalog.Describe(r.t.Context(), history.Schema, historytest.Table)
	require.NoError(r.t, err)
	return info.Columns
}

func (r *rig) plan(filter ...column.Domain) (table.Query, []table.Split, error) {
	q := table.Query{Table: historytest.Table, Columns: r.columns(), Filter: filter}
	splits, err := r.catalog.Plan(r.t.Context(), history.Schema, q)
	return q, splits, err
}

func (r *rig) read(filter ...column.Domain) (rows []row, _ error) {
	q, splits, err := r.plan(filter...)
	for i := 0; i < len(splits) && err == nil; i++ {
		var more []row
		more, err = r.Read(r.t.Context(), q, splits[i], 2, func() {})
		rows = append(rows, more...)
	}
	return rows, err
}

func (r *rig) expect(rows ...row) {
	r.t.Helper()
	got, err := r.read()
	require.NoError(r.t, err)
	require.ElementsMatch(r.t, rows, got)
}

func (r *rig) expectColumns(want string) {
	r.t.Helper()
	var got []string
	for _, f := range r.columns() {
		got = append(got, f.Name+":"+f.Type.String())
	}
	require.Equal(r.t, want, fmt.Sprint(got))
}

func (r *rig) dataFiles() []string {
	files, err := filepath.Glob(filepath.Join(r.warehouse, "data/events/data/*.parquet"))
	require.NoError(r.t, err)
	return files
}

func equals(name string, x any) column.Domain {
	v := column.Vector{Type: column.TypeOf(x)}
	v.AppendValue(x)
	return column.Domain{Column: name, Type: v.Type, Ranges: []column.Range{column.Point(v.Stats().Min)}}
}

func TestEveryTypeComesBackFromTheLakeAsItWas(t *testing.T) {
	r := newRig(t, t.TempDir(), "")
	r.expect()
	r.add(tabletest.AllTypes...)
	r.expect(tabletest.AllTypes...)
	r.archive(row{"Cost Total $": json.RawMessage(`[1]`)})
	r.add(row{"i": int32(5)})
	r.expect(append(slices.Clip(tabletest.AllTypes), row{"Cost Total $": json.RawMessage(`[1]`)}, row{"i": int32(5)})...)
	require.Equal(t, r.Events.Schema(), r.columns())
	for name, x := range tabletest.AllTypes[0] {
		got, err := r.read(equals(name, x))
		require.NoError(t, err)
		require.Equal(t, tabletest.AllTypes[:1], got, name)
	}
}

func TestOlderRowsFollowTheTablesColumns(t *testing.T) {
	t.Run("widened, before and after the lake folds its two columns", func(t *testing.T) {
		r := newRig(t, t.TempDir(), "")
		r.archive(row{"x": int32(1)}, row{})
		r.archive(row{"x": 2.5}, row{"x": 3.0})
		r.add(row{"x": 4.5})
		all := []row{{"x": 1.0}, {}, {"x": 2.5}, {"x": 3.0}, {"x": 4.5}}
		r.expect(all...)
		q, before, err := r.plan(equals("x", 1.0))
		require.NoError(t, err)
		folded, err := r.Delivery.Lake().Fold(t.Context())
		require.NoError(t, err)
		require.NotEmpty(t, folded)
		r.expect(all...)
		r.expectColumns("[x:float64]")
		got, err := r.Read(t.Context(), q, before[0], 10, func() {})
		require.NoError(t, err)
		require.Equal(t, all[:1], got, "a split reads the version that it was planned from")
	})
	t.Run("siblings, and their folding", func(t *testing.T) {
		r := newRig(t, t.TempDir(), "")
		r.archive(row{"level": int64(30)})
		r.archive(row{"level": "warn"})
		r.expect(row{"level": int64(30)}, row{"level__string": "warn"})
		require.NoError(t, r.Events.RetypeColumn("level", column.String))
		r.archive(row{"level": "40"}, row{"level": "info"})
		r.expect(row{"level": "30"}, row{"level": "warn"}, row{"level": "40"}, row{"level": "info"})
		r.expectColumns("[level:string]")
	})
	t.Run("retyped to a type that an older value does not have", func(t *testing.T) {
		r := newRig(t, t.TempDir(), "")
		r.archive(row{"n": "7", "at": "2031-03-04 05:06:07.891"}, row{"n": "seven"})
		require.NoError(t, r.Events.RetypeColumn("n", column.Int64))
		require.NoError(t, r.Events.RetypeColumn("at", column.Timestamp))
		r.archive(row{"n": int64(8)})
		r.archive(row{"n": "nine"})
		r.expect(row{"n": int64(7), "at": tabletest.Instant}, row{"n__string": "seven"}, row{"n": int64(8)}, row{"n__string": "nine"})
		got, err := r.read(equals("n__string", "seven"))
		require.NoError(t, err)
		require.Equal(t, []row{{"n__string": "seven"}}, got)
	})
	t.Run("retyped to text, which an older column holds in another form", func(t *testing.T) {
		r := newRig(t, t.TempDir(), "")
		r.archive(row{"version": 1.1, "at": tabletest.Instant})
		require.NoError(t, r.Events.RetypeColumn("version", column.String))
		require.NoError(t, r.Events.DropColumn("at", false))
		r.archive(row{"version": "1.10", "at": "2031-03-04T06:06:07+01:00"}, row{})
		got, err := r.read(equals("version", "1.10"))
		require.NoError(t, err)
		require.Equal(t, []row{{"version": "1.10", "at": "2031-03-04T06:06:07+01:00"}}, got)
	})
	t.Run("dropped", func(t *testing.T) {
		r := newRig(t, t.TempDir(), "")
		r.archive(row{"kept": true, "secret": "x"}, row{"kept": "maybe"})
		require.NoError(t, r.Events.DropColumn("secret", false))
		require.NoError(t, r.Events.DropColumn("kept__string", false))
		r.expect(row{"kept": true}, row{})
		r.expectColumns("[kept:bool]")
	})
	t.Run("on a node that has never had them", func(t *testing.T) {
		first := newRig(t, t.TempDir(), "")
		first.archive(row{"big": int64(1 << 40), "half": 0.5, "rare": "x", "small": int32(1), "word": "w"})
		r := newRig(t, first.warehouse, "")
		r.add(row{"big": int32(2), "half": int32(2), "small": int32(2), "word": true})
		r.expectColumns("[big:int64 half:float64 small:int32 word:bool rare:string word__string:string]")
		r.expect(
			row{"big": int64(1 << 40), "half": 0.5, "rare": "x", "small": int32(1), "word__string": "w"},
			row{"big": int64(2), "half": 2.0, "small": int32(2), "word": true},
		)
	})
}

func TestAQueryOpensOnlyTheFilesThatItNeeds(t *testing.T) {
	r := newRig(t, t.TempDir(), "partitionBy: ['day(time)', 'bucket(user, 64)']")
	day := func(n int) time.Time { return tabletest.Instant.AddDate(0, 0, n) }
	wanted := row{"time": day(1), "user": "m"}
	var others []row
	for i := range 200 { // so that each bucket's least and greatest user enclose the one that is wanted
		others = append(others, row{"time": day(1), "user": fmt.Sprint("az"[i%2:][:1], i)})
	}
	r.archive(append(others, row{"time": day(0), "user": "m"}, wanted, row{"time": day(2), "user": "m"})...)
	// A file that was opened needlessly would fail the query.
	var needed []string
	for _, path := range r.dataFiles() {
		require.NoError(t, os.Rename(path, path+".away"))
		if _, err := r.read(equals("time", day(1)), equals("user", "m")); err != nil {
			require.ErrorContains(t, err, filepath.Base(path))
			needed = append(needed, path)
		}
		require.NoError(t, os.Rename(path+".away", path))
	}
	require.Len(t, needed, 1)
	got, err := r.read(equals("time", day(1)), equals("user", "m"))
	require.NoError(t, err)
	require.Equal(t, []row{wanted}, got)

	require.NoError(t, os.RemoveAll(filepath.Dir(needed[0])))
	s, err := r.catalog.Snapshot(t.Context(), history.Schema, historytest.Table)
	require.NoError(t, err)
	pieces, err := s.Plan(t.Context(), pushdown.Scan{Grouped: true, Aggregates: []pushdown.Aggregate{{Function: pushdown.Count}}})
	require.NoError(t, err)
	count, _, err := column.DecodeBatch(pieces[0].Page)
	require.NoError(t, err)
	require.Equal(t, []int64{203}, count.Columns[0].Ints)
}

func TestALakeThatDoesNotJoinTheLogIsAnError(t *testing.T) {
	r := newRig(t, t.TempDir(), "")
	deliver := func(n int64) {
		r.add(row{"n": n})
		require.NoError(t, r.Delivery.Drain(t.Context()))
	}
	dir, backup := filepath.Join(r.warehouse, "data"), t.TempDir()
	deliver(1)
	require.NoError(t, os.CopyFS(backup, os.DirFS(dir)))
	deliver(2)
	r.expect(row{"n": int64(1)}, row{"n": int64(2)})

	require.NoError(t, os.RemoveAll(dir))
	_, err := r.read()
	require.ErrorContains(t, err, "does not find in its warehouse")

	newRig(t, r.warehouse, "").archive(row{"n": int64(3)})
	_, err = r.read()
	require.ErrorContains(t, err, "has delivered to another table")

	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.CopyFS(dir, os.DirFS(backup)))
	_, err = r.read()
	require.ErrorContains(t, err, "only up to position 1, of the 2 that were delivered")
}

func TestRowsThatAreGivenUpAreLeftOutAtOnce(t *testing.T) {
	r := newRig(t, t.TempDir(), "")
	r.archive(row{"n": int64(0)})
	r.add(row{"n": int64(1)})
	require.NoError(t, r.Delivery.Skip(t.Context(), 2))
	r.add(row{"n": int64(2)})
	r.expect(row{"n": int64(0)}, row{"n": int64(2)})
	require.NoError(t, r.Events.Truncate(true))
	r.add(row{"n": int64(3)})
	r.expect(row{"n": int64(0)}, row{"n": int64(3)})
	require.NoError(t, r.Delivery.Drain(t.Context()))
	r.expect(row{"n": int64(0)}, row{"n": int64(3)})
}

func TestASplitReadsOnlyItsOwnTablesFiles(t *testing.T) {
	r, other := newRig(t, t.TempDir(), ""), newRig(t, t.TempDir(), "")
	r.archive(row{"n": int64(1)})
	other.archive(row{"n": int64(2)})
	q, splits, err := other.plan()
	require.NoError(t, err)
	require.False(t, bytes.Contains(splits[0].Part, []byte(".parquet")))
	_, err = r.Read(t.Context(), q, splits[0], 10, func() {})
	require.Error(t, err)

	_, splits, err = r.plan()
	require.NoError(t, err)
	for i := range splits[0].Part {
		damaged := table.Split{Part: slices.Clone(splits[0].Part)}
		damaged.Part[i] ^= 0x15
		if rows, err := r.Read(t.Context(), q, damaged, 10, func() {}); err == nil {
			require.Subset(t, []row{{"n": int64(1)}}, rows)
		}
	}
}
