package iceberg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
)

// rig is a node's lake for the table "events", in a folder, with a clock that a test moves.
type rig struct {
	*Lake
	t       *testing.T
	dir     string
	keys    string
	elapsed *atomic.Int64
}

var start = time.Date(2061, 3, 4, 5, 6, 7, 0, time.UTC)

func newRig(t *testing.T, keys string) *rig {
	t.Parallel()
	return (&rig{t: t, dir: t.TempDir(), keys: keys, elapsed: new(atomic.Int64)}).node()
}

// node returns another node's view of the same table.
func (r *rig) node() *rig {
	c, err := config.Parse(fmt.Appendf(nil, "tables: {events: {compact: {iceberg: {warehouse: %q, %s}}}}", r.dir, r.keys))
	require.NoError(r.t, err)
	other, events := *r, c.Tables["events"]
	other.Lake, err = Open(events, events.Sinks()[0], func() time.Time { return start.Add(time.Duration(r.elapsed.Load())) })
	require.NoError(r.t, err)
	return &other
}

func (r *rig) current() *Version {
	v, err := r.Current(r.t.Context())
	if errors.Is(err, ErrNoTable) {
		v, err = r.Create(r.t.Context())
	}
	require.NoError(r.t, err)
	return v
}

// upload returns an Append of some rows at a log's next positions, which is ready to commit.
func (r *rig) upload(v *Version, log string, rows ...column.Row) (*Append, Span, error) {
	b, span := column.FromRows(rows...), Span{v.Positions[log], v.Positions[log] + int64(len(rows))}
	schema := b.Schema()
	for i := range schema {
		_, inexact := column.Convert(&b.Columns[i].Vector, column.Float64)
		schema[i].Inexact = schema[i].Type == column.Int64 && len(inexact) > 0
	}
	a, err := v.Begin(r.t.Context(), log, schema)
	if err != nil {
		return nil, span, err
	}
	positions := column.Column{Name: PositionName, Vector: column.Vector{Type: column.Int64}}
	for at := span.From; at < span.To; at++ {
		positions.AppendInt(at)
	}
	b.Columns = append(b.Columns, positions)
	return a, span, errors.Join(a.Add(r.t.Context(), b), a.Flush(r.t.Context()))
}

// later uploads some rows, and returns what commits them.
func (r *rig) later(log string, rows ...column.Row) func() error {
	a, span, err := r.upload(r.current(), log, rows...)
	require.NoError(r.t, err)
	return func() error {
		_, err := a.Commit(r.t.Context(), span)
		return err
	}
}

func (r *rig) put(rows ...column.Row) { require.NoError(r.t, r.later("a", rows...)()) }

// tendAfter moves the clock, and does the upkeep.
func (r *rig) tendAfter(d time.Duration) {
	r.elapsed.Add(int64(d))
	require.NoError(r.t, r.Upkeep(r.t.Context(), false))
}

func (r *rig) files(v *Version) []*File {
	files, err := v.Files(r.t.Context(), nil)
	require.NoError(r.t, err)
	return files
}

// rowsOf returns the rows of some files under the lake's names.
func (r *rig) rowsOf(v *Version, files ...*File) (rows []column.Row) {
	for _, f := range files {
		require.NoError(r.t, r.read(r.t.Context(), f, v.Fields, func(b *column.Batch) error {
			named := &column.Batch{Rows: b.Rows, Columns: slices.Clone(b.Columns)}
			for i, field := range v.Fields {
				named.Columns[i].Name = field.Name
			}
			rows = append(rows, named.ToRows()...)
			return nil
		}))
	}
	return rows
}

// values returns a column of the current version, in the order of the column n.
func (r *rig) values(name string) (all []any) {
	v := r.current()
	rows := r.rowsOf(v, r.files(v)...)
	slices.SortFunc(rows, func(a, b column.Row) int { return int(a["n"].(int64) - b["n"].(int64)) })
	for _, row := range rows {
		all = append(all, row[name])
	}
	return all
}

func (r *rig) names() (names []string) {
	for _, f := range r.current().Fields {
		names = append(names, f.Name)
	}
	return names
}

// stored returns the files in the warehouse that have some bytes.
func (r *rig) stored(text string) (paths []string) {
	require.NoError(r.t, filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); err == nil && !entry.IsDir() && bytes.Contains(data, []byte(text)) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// foreign adds a snapshot with a version's files, as another engine would, and points a ref at it.
func (r *rig) foreign(parent *Version, id int64, ref string, kind table.RefType) {
	base := r.current().meta
	_, err := r.catalog.commit(r.t.Context(), base, []table.Update{table.NewAddSnapshotUpdate(&table.Snapshot{
		SnapshotID: id, ParentSnapshotID: &parent.Snapshot, SequenceNumber: base.LastSequenceNumber() + 1, TimestampMs: start.UnixMilli(),
		ManifestList: parent.list, Summary: &table.Summary{Operation: table.OpAppend},
	}), table.NewSetSnapshotRefUpdate(ref, id, kind, -1, -1, -1)})
	require.NoError(r.t, err)
}

// events returns rows whose column n counts from one number up to another.
func events(from, to int) (rows []column.Row) {
	for n := from; n < to; n++ {
		rows = append(rows, column.Row{"n": int64(n), "event": string(rune('a' + n%3)), "time": start.UnixMilli() - int64(n)})
	}
	return rows
}

func count(from, to int) (all []any) {
	for n := from; n < to; n++ {
		all = append(all, int64(n))
	}
	return all
}

// meddling is a catalog that runs each commit inside a function.
type meddling struct {
	catalog
	around func(commit func() error) error
}

func (m meddling) commit(ctx context.Context, base metadata, updates []table.Update) (meta metadata, _ error) {
	err := m.around(func() (err error) {
		meta, err = m.catalog.commit(ctx, base, updates)
		return err
	})
	return meta, err
}

// beforeNextCommit has f run between the reading of the table for a commit and the commit.
func (r *rig) beforeNextCommit(f func()) {
	own := r.catalog
	r.catalog = meddling{own, func(commit func() error) error {
		r.catalog = own
		f()
		return commit()
	}}
}
