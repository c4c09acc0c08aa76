package compact

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/format"
	"github.com/hotfootdb/hotfoot/sink"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
)

// icebergAt returns a sink for a warehouse in a folder. It calls tick, if that is not nil, whenever it reads the clock, as a commit does.
func icebergAt(t *testing.T, dir string, tick func()) Sink {
	c, err := config.Parse(fmt.Appendf(nil, "tables: {events: {compact: {iceberg: {warehouse: %q}}}}", dir))
	require.NoError(t, err)
	lake, err := iceberg.Open(c.Tables["events"], c.Tables["events"].Sinks()[0], func() time.Time {
		if tick != nil {
			tick()
		}
		return time.Now()
	})
	require.NoError(t, err)
	return Sink{Lake: lake}
}

func (r *rig) lakeRows() (rows []column.Row) {
	v, err := r.to[0].Lake().Current(r.t.Context())
	require.NoError(r.t, err)
	files, err := v.Files(r.t.Context(), nil)
	require.NoError(r.t, err)
	for _, f := range files {
		data := make([]byte, f.Size)
		require.NoError(r.t, r.to[0].Lake().ReadAt(r.t.Context(), f.Path, data, 0))
		_, b, err := format.ReadAll(data, format.Options{})
		require.NoError(r.t, err)
		rows = append(rows, b.ToRows()...)
	}
	return rows
}

func (r *rig) reopen(s Sink) {
	require.NoError(r.t, r.store.Close())
	r.open(s)
}

// away makes a folder unreachable until back is called.
func away(t *testing.T, dir string) (back func()) {
	require.NoError(t, errors.Join(os.Rename(dir, dir+".away"), os.WriteFile(dir, nil, 0o644)))
	return func() { require.NoError(t, errors.Join(os.Remove(dir), os.Rename(dir+".away", dir))) }
}

func TestALakeThatIsAheadOfTheCursorGetsOnlyWhatItLacks(t *testing.T) {
	dir := t.TempDir()
	r := newRig(t, icebergAt(t, dir, nil))
	r.drain()
	require.NoDirExists(t, filepath.Join(dir, "data"))
	r.add(numbered(0, 5)...)
	require.NoError(t, r.store.Flush())
	r.add(numbered(5, 8)...)
	r.drain()
	r.add(numbered(8, 12)...)
	require.NoError(t, r.table.Cursor("sink0").Save(0, nil))
	r.reopen(icebergAt(t, dir, nil))
	r.drain()
	rows := r.lakeRows()
	requireNumbers(t, 0, 12, rows)
	for _, row := range rows {
		require.Equal(t, []any{r.store.ID(), row["n"]}, []any{row[iceberg.LogName], row[iceberg.PositionName]})
	}
	s := r.to[0].Status()
	require.Equal(t, []int64{4, 12, 2}, []int64{s.Rows, s.Lake.Rows, s.Lake.Files})
	require.ErrorIs(t, r.to[0].Rewind(t.Context(), 0), ErrBadMove)
}

func TestRowsThatAreGivenUpAreRecordedInTheLake(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "lake")
	require.NoError(t, os.Mkdir(dir, 0o755))
	r := newRig(t, icebergAt(t, dir, nil))
	for _, from := range []int{0, 4} { // before the table is made, and after
		r.add(numbered(from, from+4)...)
		back := away(t, dir)
		require.Error(t, r.to[0].Drain(t.Context()))
		require.NoError(t, r.to[0].Skip(t.Context(), int64(from+1)))
		require.NoError(t, r.to[0].Skip(t.Context(), int64(from+2)))
		back()
		r.reopen(icebergAt(t, dir, nil))
		r.drain()
	}
	r.add(numbered(8, 10)...)
	require.NoError(t, r.table.Truncate(true))
	r.drain()
	require.ElementsMatch(t, []int64{2, 3, 6, 7}, numbers(r.lakeRows()))
	require.Equal(t, []iceberg.Span{{From: 0, To: 2}, {From: 4, To: 6}, {From: 8, To: 10}}, r.to[0].Lake().Last().Skipped[r.store.ID()])
	require.Contains(t, r.to[0].Status().Warnings[0], "the lake lacks 6 rows")
}

func TestALakeThatWasLostOrRestoredIsRefusedUntilASkip(t *testing.T) {
	for _, restored := range []bool{false, true} {
		dir := t.TempDir()
		r, pointer := newRig(t, icebergAt(t, dir, nil)), filepath.Join(dir, "data/events/metadata/version-hint.text")
		r.add(numbered(0, 2)...)
		r.drain()
		old, err := os.ReadFile(pointer)
		require.NoError(t, err)
		r.add(numbered(2, 4)...)
		r.drain()
		require.NoError(t, os.Remove(pointer))
		want := []int64{4}
		if restored {
			want = append(want, 0, 1)
			require.NoError(t, os.WriteFile(pointer, old, 0o644))
		}
		r.add(numbered(4, 5)...)
		require.ErrorContains(t, r.to[0].Drain(t.Context()), "skip --to 4")
		require.NoError(t, r.to[0].Skip(t.Context(), 4))
		r.drain()
		require.ElementsMatch(t, want, numbers(r.lakeRows()))
		require.Equal(t, restored, r.to[0].Status().Lake.GapRows() == 2)
	}
}

func TestANodeThatDoesNotSeeTheClustersTableRefusesToCommit(t *testing.T) {
	shared, own := t.TempDir(), t.TempDir()
	first := newRig(t, icebergAt(t, shared, nil))
	first.add(numbered(0, 2)...)
	first.drain()
	at := func(dir string) Sink {
		s := icebergAt(t, dir, nil)
		s.PeerLakes = func(context.Context) (map[string]iceberg.Identity, error) {
			return map[string]iceberg.Identity{"first:1": first.to[0].LakeIdentity()}, nil
		}
		return s
	}
	r := newRig(t, at(own))
	r.add(numbered(2, 4)...)
	require.ErrorContains(t, r.to[0].Drain(t.Context()), "does not see the table data.events that node first:1 commits to")
	require.NoDirExists(t, filepath.Join(own, "data"))
	_, err := r.to[0].Lake().Create(t.Context()) // as if it had done so at the same moment
	require.NoError(t, err)
	require.ErrorContains(t, r.to[0].Drain(t.Context()), "does not see the table")
	r.reopen(at(shared))
	r.drain()
	requireNumbers(t, 0, 4, r.lakeRows())
}

func TestATableThatIsDroppedAndMadeAgainLosesNoRowToOldPositions(t *testing.T) {
	for _, outage := range []bool{false, true} {
		dir := filepath.Join(t.TempDir(), "lake")
		r := newRig(t, icebergAt(t, dir, nil))
		r.add(numbered(0, 3)...)
		r.drain()
		require.NoError(t, r.store.Reconfigure(nil, false))
		require.NoError(t, r.table.Drop(false))
		r.reopen(icebergAt(t, dir, nil))
		r.add(numbered(3, 8)...)
		if outage { // which lasts past a restart
			back := away(t, dir)
			require.Error(t, r.to[0].Drain(t.Context()))
			back()
			r.reopen(icebergAt(t, dir, nil))
		}
		r.drain()
		r.reopen(icebergAt(t, dir, nil))
		r.drain()
		requireNumbers(t, 0, 8, r.lakeRows())
	}
}

func TestARowIsRejectedOrInTheLakeAndNeverBoth(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "lake")
	var mended, cut atomic.Bool
	var back func()
	var r *rig
	s := icebergAt(t, dir, func() {
		if cut.Load() && len(r.rejectedRows("sink0")) > 0 && cut.Swap(false) { // between the rejection and the commit
			back = away(t, dir)
		}
	})
	s.Filter = failing(func(row column.Row) bool { return row["n"].(int64)%3 == 0 && !mended.Load() })
	r = newRig(t, s)
	r.add(numbered(0, 7)...)
	cut.Store(true)
	require.Error(t, r.to[0].Drain(t.Context()))
	back()
	mended.Store(true)
	r.reopen(s)
	r.drain()
	require.ElementsMatch(t, []int64{1, 2, 4, 5}, numbers(r.lakeRows()))
	require.ElementsMatch(t, []column.Row{numbered(0, 1)[0], numbered(3, 4)[0], numbered(6, 7)[0]}, r.rejectedRows("sink0"))

	require.Equal(t, 3, r.replay().Removed)
	r.drain()
	requireNumbers(t, 0, 7, r.lakeRows())

	// A chunk that is sent again adds nothing.
	chunk := sink.Chunk{Rows: column.FromRows(numbered(7, 9)...)}
	replay := lakeReplay{r.to[0]}
	var err error
	chunk.State, err = replay.Prepare(t.Context(), nil)
	require.NoError(t, err)
	for range 2 {
		_, err = replay.Send(t.Context(), chunk)
		require.NoError(t, err)
	}
	requireNumbers(t, 0, 9, r.lakeRows())
}
