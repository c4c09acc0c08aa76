package iceberg

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
)

func TestMetadataStaysSmallAndOldVersionsStayReadable(t *testing.T) {
	const commits = keptSnapshots + 15
	r := newRig(t, "")
	r.put(events(0, 1)...)
	query := r.current().Ref
	for n := 1; n < commits; n++ {
		r.put(events(n, n+1)...)
	}
	v := r.current()
	list, err := r.readList(t.Context(), v.list)
	require.NoError(t, err)
	require.Less(t, len(list), 2*mergeManifests)
	require.Equal(t, keptSnapshots, v.Health().Snapshots)
	require.Len(t, v.meta.Schemas(), 1)

	r.tendAfter(sweepEvery)
	h := r.current().Health()
	require.Equal(t, []any{int64(commits), int64(1), r.files(r.current())[0].Size, r.now()}, []any{h.Rows, h.Files, h.Bytes, h.LastUpkeep})
	r.tendAfter(sweepEvery - time.Second)
	old, err := r.node().At(t.Context(), query)
	require.NoError(t, err)
	require.Len(t, r.rowsOf(old, r.files(old)...), 1)

	for range 3 {
		r.tendAfter(sweepEvery)
	}
	require.Len(t, r.stored("PAR1"), 1)
	require.Less(t, len(r.stored("")), 30)
	require.Equal(t, count(0, commits), r.node().values("n"))
}

func TestSweepsSpareWhatIsNotTheirsAndStopAFrozenWriter(t *testing.T) {
	r := newRig(t, "")
	r.put(events(0, 1)...)
	r.foreign(r.current(), 1, "audit", table.TagRef)
	tagged, theirs := r.current(), filepath.Join(r.dir, "data/events/data/theirs.parquet")
	require.NoError(t, os.WriteFile(theirs, nil, 0o644))
	slow, frozen := r.node().later("b", events(1, 2)...), r.node().later("c", events(9, 10)...)
	r.tendAfter(sweepEvery)
	require.NoError(t, slow())
	for range 5 {
		r.tendAfter(sweepEvery)
	}
	require.ErrorIs(t, frozen(), ErrStale)
	require.FileExists(t, theirs)
	require.Len(t, r.stored("PAR1"), 2, "the tag's, and the merged one")
	require.Len(t, r.rowsOf(tagged, r.files(tagged)...), 1)
	require.Equal(t, count(0, 2), r.values("n"))
	require.Equal(t, []string{`the tag "audit" of data.events`}, r.current().Keeps())
}

func TestASweepSparesAnEarlierTableInItsFolderAndRemovesWhatAKillLeft(t *testing.T) {
	r := newRig(t, "")
	r.put(events(0, 1)...)
	earlier, folder := r.current(), filepath.Join(r.dir, "data/events")
	require.NoError(t, os.Remove(filepath.Join(folder, "metadata/version-hint.text"))) // as when a catalog renames it
	r.put(events(1, 2)...)
	halfWritten := filepath.Join(folder, "data/.hotfoot-0123.tmp")
	require.NoError(t, os.WriteFile(halfWritten, nil, 0o644))
	r.tendAfter(sweepEvery)
	require.FileExists(t, halfWritten)
	r.tendAfter(sweepEvery)
	require.NoFileExists(t, halfWritten)
	require.Len(t, r.rowsOf(earlier, r.files(earlier)...), 1)
	require.Equal(t, count(1, 2), r.values("n"))
}

func TestUpkeepReadsOnlyTheManifestsThatItNeeds(t *testing.T) {
	r, row := newRig(t, "retention: 72h"), events(0, 1)[0]
	r.put(row)
	// The table's first file stands for the large ones of most of a table.
	first := r.files(r.current())[0]
	summary, _ := r.summaries.Get(first.Manifest)
	summary.small = 0
	r.manifests.Purge()
	require.Zero(t, r.cached.Load())
	r.put(events(1, 2)...)
	r.put(events(2, 3)...)
	require.NoError(t, r.current().retain(t.Context()))
	require.NoError(t, r.current().merge(t.Context(), true))
	require.False(t, r.manifests.Contains(first.Manifest))
	require.Len(t, r.files(r.current()), 2)

	r.cached.Add(cachedWeight)
	r.put(events(3, 4)...)
	require.Equal(t, count(0, 4), r.values("n"))
	require.Equal(t, 1, r.manifests.Len())
}

func TestAPositionThatIsGivenAgainNamesAnotherRow(t *testing.T) {
	r := newRig(t, "")
	r.put(events(0, 2)...)
	_, err := r.current().Move(t.Context(), "a", Span{From: 2, To: 0})
	require.NoError(t, err)
	r.put(events(2, 4)...)
	require.Equal(t, []any{"a", "a", "a/2", "a/2"}, r.values(LogName))
	for name, want := range map[string]bool{"a": false, "a/2": true, "a" + ReplaySuffix: false} {
		log, current := r.current().LogOf(name)
		require.Equal(t, []any{"a", want}, []any{log, current})
	}
}

func TestOneNodeAtATimeDoesTheUpkeep(t *testing.T) {
	r := newRig(t, "")
	for n := range 2 * mergeFiles {
		r.put(events(n, n+1)...)
	}
	other := r.node()
	r.beforeNextCommit(func() {
		before := other.current().Snapshot
		other.tendAfter(UpkeepEvery)
		require.Equal(t, before, other.current().Snapshot)
		other.tendAfter(leaseTime) // the first is taken for dead, and its commit then changes nothing
		require.Len(t, other.files(other.current()), 1)
	})
	r.tendAfter(0)
	require.Equal(t, count(0, 2*mergeFiles), r.values("n"))
}

func TestRetentionRemovesRowsByTheirOwnTime(t *testing.T) {
	r, rows := newRig(t, "partitionBy: []"), events(0, 6)
	for n, days := range []int{9, 9, 1, 9, 0} {
		rows[n]["time"] = start.AddDate(0, 0, -days).Unix()
	}
	delete(rows[5], "time")
	r.put(rows[:3]...)
	r.keys += ", retention: 72h"
	r = r.node()
	r.put(rows[3])
	r.put(rows[4:]...)
	r.tendAfter(0)
	require.Equal(t, []any{int64(2), int64(4), int64(5)}, r.values("n"))
	r.tendAfter(5 * 24 * time.Hour)
	require.Equal(t, []any{int64(5)}, r.values("n"))
	require.EqualValues(t, 6, r.current().Positions["a"])
}

func TestDeletedRowsStayGoneAndTheirBytesFollowWithinADay(t *testing.T) {
	r, rows := newRig(t, ""), events(0, 2*mergeFiles)
	rows[3]["user"], rows[4]["user"] = "forget-me", "keep-me"
	for _, row := range rows {
		r.put(row)
	}
	require.NoError(t, r.later("b", column.Row{"n": int64(99)})())
	doomed := map[string]*roaring64.Bitmap{"a": roaring64.BitmapOf(0, 3), "c": roaring64.BitmapOf(0)}
	remove := func(r *rig, want int64) {
		removed, err := r.Delete(t.Context(), doomed)
		require.NoError(t, err)
		require.Equal(t, want, removed)
	}
	// A merge that read the rows cannot bring them back, and a deletion follows them into a merged file.
	eraser, merger := r.node(), r.node()
	eraser.beforeNextCommit(func() { require.NoError(t, merger.current().merge(t.Context(), true)) })
	r.beforeNextCommit(func() { remove(eraser, 2) })
	r.tendAfter(0)
	remove(r, 0)
	require.Equal(t, append(append(count(1, 3), count(4, len(rows))...), int64(99)), r.values("n"))

	require.NotEmpty(t, r.stored("forget-me"))
	for range 20 {
		r.tendAfter(time.Hour)
	}
	require.Empty(t, r.stored("forget-me"))
	require.NotEmpty(t, r.stored("keep-me"))
	for _, path := range r.stored("manifest_entry") { // they have bounds, and are compressed
		list, err := r.readList(t.Context(), r.current().list)
		require.NoError(t, err)
		require.True(t, slices.ContainsFunc(list, func(m manifestRef) bool { return m.FilePath() == "file://"+path && m.DeletedDataFiles() == 0 }), path)
	}
}
