package storage_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// sealEach seals some segments of ten rows each, with a pause after each.
func (r *rig) sealEach(segments int, pause time.Duration) {
	for range segments {
		n := int(r.events().Snapshot().To)
		r.add(numbered(n, n+10)...)
		r.seal()
		r.clock.Advance(pause)
	}
}

func (r *rig) merge() {
	r.t.Helper()
	r.clock.Advance(time.Minute)
	require.NoError(r.t, r.Merge())
}

func TestMergeKeepsItsInputsForRunningSplitsAcrossARestart(t *testing.T) {
	r := newRig(t, events)
	r.sealEach(5, 0)
	got, rest := readPage(t, r.events(), r.everything(), 3)
	r.merge()
	require.Equal(t, 1, r.events().Stats().Segments)
	_, inMerged := readPage(t, r.events(), r.everything(), 3)
	r.pass(storage.QueryGrace - time.Second)
	r.crash()
	more, err := storagetest.Read(r.events(), rest)
	require.NoError(t, err)
	require.ElementsMatch(t, numbered(0, 50), append(got, more...))
	require.Len(t, r.files("tables/events"), 6)

	r.pass(time.Second)
	require.Len(t, r.files("tables/events"), 1)
	_, err = storagetest.Read(r.events(), rest)
	require.ErrorIs(t, err, storage.ErrGone)
	r.crash()
	more, err = storagetest.Read(r.events(), inMerged)
	require.NoError(t, err)
	require.Len(t, more, 47)
	require.Equal(t, numbered(0, 50), r.rows())
}

func TestMergeSpansAtMostATenthOfTheTTL(t *testing.T) {
	config := events
	config.TTL = 5 * time.Minute
	r := newRig(t, config)
	start := r.clock.Now()
	r.sealEach(8, 7*time.Second) // five fit in thirty seconds
	r.merge()
	require.Equal(t, 4, r.events().Stats().Segments)
	require.EqualValues(t, 20, r.events().PositionAt(start.Add(15*time.Second)))
	r.pass(start.Add(config.TTL * 11 / 10).Sub(r.clock.Now()))
	require.Equal(t, numbered(50, 80), r.rows())
}

func TestMergeKeepsTypesAndDroppedColumnsAsTheyWere(t *testing.T) {
	r := newRig(t, events)
	var want []row
	for i, x := range []any{int32(1), int32(2), int32(3), int32(4), 0.5, 1.5} {
		r.add(row{"x": x, "gone": "secret", fmt.Sprint("own", i): true})
		r.seal()
		want = append(want, row{"x": []float64{1, 2, 3, 4, 0.5, 1.5}[i], fmt.Sprint("own", i): true})
	}
	require.NoError(t, r.events().DropColumn("gone", true))
	r.merge()
	require.Equal(t, 3, r.events().Stats().Segments)
	r.add(row{"gone": true})
	r.crash()
	require.Equal(t, append(want, row{"gone": true}), r.rows())

	require.NoError(t, r.events().Truncate(true))
	require.Empty(t, r.files("tables/events"), "the inputs go too")
}

func TestMergeGivesWayToAChangeMadeMeanwhile(t *testing.T) {
	for rows, change := range map[int]func(*storage.Table) error{
		40: func(table *storage.Table) error { return table.DropColumn("n", true) },
		0:  func(table *storage.Table) error { return table.Drop(true) },
	} {
		r, changed := newRig(t, events), errors.New("no merge began")
		r.sealEach(4, 0)
		r.fs.SetFault(func(op, name string) error {
			if op == "write" && strings.HasSuffix(name, "-1.parquet") {
				r.fs.SetFault(nil)
				changed = change(r.events())
			}
			return nil
		})
		r.merge()
		require.NoError(t, changed)
		r.add(row{"n": true})
		got := r.rows()
		require.Len(t, got, rows+1)
		for _, old := range got[:rows] {
			require.NotContains(t, old, "n")
		}
	}
}

func TestMergeSurvivesAFailureOrAPowerCutAtEachCall(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for failAt, reached := 1, true; reached; failAt++ {
		r, calls := newRig(t, events), 0
		r.sealEach(4, 0)
		require.NoError(t, r.Close())
		r.clock.Advance(time.Minute) // while closed, so that the store's own timer starts no second merge
		r.open()
		var cut *vfs.Mem
		r.fs.SetFault(func(string, string) error {
			if calls++; calls != failAt {
				return nil
			}
			cut = r.fs.Crash(rng)
			return syscall.EIO
		})
		_ = r.Merge()
		r.fs.SetFault(nil)
		require.Equal(t, numbered(0, 40), r.rows())
		_ = r.Close()
		if reached = cut != nil; !reached {
			cut = r.fs
		}
		for _, r.fs = range []*vfs.Mem{r.fs.Crash(rng), cut} {
			r.open()
			require.Equal(t, numbered(0, 40), r.rows(), "call %d", failAt)
			require.NoError(t, r.Merge())
			r.pass(storage.QueryGrace)
			require.Len(t, r.files("tables/events"), 1)
			require.Equal(t, numbered(0, 40), r.rows(), "call %d", failAt)
			require.NoError(t, r.Close())
		}
	}
}

// sparseBatch has rows that each set three of that many columns.
func sparseBatch(rng *rand.Rand, rows, columns int) *column.Batch {
	b := &column.Batch{Rows: rows, Columns: make([]column.Column, columns)}
	for i := range b.Columns {
		b.Columns[i] = column.Column{Name: fmt.Sprint("attribute_", i), Sparse: true, Vector: column.Vector{Type: []column.Type{column.Int64, column.String}[i%2]}}
	}
	for row := range rows {
		for i, first := 0, rng.IntN(columns); i < 3; i++ {
			c := &b.Columns[(first+i)%columns]
			if c.At = append(c.At, int32(row)); c.Type == column.String {
				c.AppendString("text")
			} else {
				c.AppendInt(int64(row))
			}
		}
	}
	return b
}

func (r *rig) addBatch(b *column.Batch) {
	_, err := r.Commit(r.t.Context(), storage.Write{Rows: []storage.Rows{{Table: "events", Batch: b}}})
	require.NoError(r.t, err)
}

func TestManifestDoesNotGrowWithSegmentsTimesColumns(t *testing.T) {
	const segments = 12
	r, rng := newRig(t, events), rand.New(rand.NewPCG(1, 2))
	for range segments {
		r.addBatch(sparseBatch(rng, 400, 300))
		r.seal()
	}
	require.Equal(t, segments, r.events().Stats().Segments)
	require.NoError(t, r.Close())
	r.write("/data/FORMAT", []byte("hotfoot 1\n")) // so that opening writes the manifest afresh
	r.open()
	require.Less(t, len(r.read("/data/MANIFEST")), 300*100+segments*500)
}

func TestScanOfASparseTableHoldsLittleMemory(t *testing.T) {
	const rows, columns = 8000, 1990 // 140 MB with a slot for each cell
	r, rng := newRig(t, events), rand.New(rand.NewPCG(1, 2))
	r.addBatch(sparseBatch(rng, rows, columns))
	r.seal()
	r.addBatch(sparseBatch(rng, rows, columns))
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, q, values := heap(), r.everything(), 0
	scanner := r.events().Scan(q)
	defer scanner.Close()
	for seen := 0; seen < 2*rows; {
		b, err := scanner.Next()
		require.NoError(t, err)
		for i := range b.Columns {
			values += b.Rows - b.Columns[i].NullCount()
		}
		if seen += b.Rows; seen%rows == 0 { // the end of the segment, and of the memtable
			require.Less(t, heap()-before, int64(40<<20))
		}
	}
	require.Equal(t, 3*2*rows, values)
}

// testdata/dropped was written in format 1. Its first segment had the columns "kept" and "gone" when both "gone" and "all"
// were dropped, and its second had only "all". Its third has "gone" again. Edits to the table "filler" then had the manifest
// written afresh, after which only each segment's list of columns recorded the drops.
func TestFormat1IsUpgradedAndKeepsDroppedColumnsHidden(t *testing.T) {
	opts := storage.Options{Dir: t.TempDir(), Tables: []storage.TableConfig{{Name: "eventlog"}}}
	require.NoError(t, os.CopyFS(opts.Dir, os.DirFS("testdata/dropped")))
	format := func() string {
		text, err := os.ReadFile(opts.Dir + "/FORMAT")
		require.NoError(t, err)
		return string(text)
	}
	report, err := storage.Verify(opts, false)
	require.NoError(t, err)
	require.Empty(t, report.Damage)
	require.Equal(t, "hotfoot 1\n", format(), "a check alone upgrades nothing")

	want := []row{{"kept": int64(1)}, {}, {"gone": "new"}}
	for range 2 {
		store := storagetest.OpenWith(t, opts)
		require.Equal(t, "hotfoot 3\n", format())
		storagetest.Add(t, store, "eventlog", row{"all": true})
		want = append(slices.Clone(want), row{"all": true})
		require.Equal(t, want, storagetest.Rows(t, store.Table("eventlog")))
		require.NoError(t, store.Close())
	}
}
