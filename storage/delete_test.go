package storage_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
)

func (r *rig) delete(positions ...uint64) int64 {
	r.t.Helper()
	n, err := r.events().Delete(r.t.Context(), roaring64.BitmapOf(positions...))
	require.NoError(r.t, err)
	return n
}

// holding returns the files that have some text.
func (r *rig) holding(text string) []string {
	paths := slices.Concat(r.files("wal"), r.files("tables/events"), []string{"/data/MANIFEST"})
	return slices.DeleteFunc(paths, func(path string) bool { return !bytes.Contains(r.read(path), []byte(text)) })
}

// The model is a list of rows, each of which has its position as its id.
func TestDeleteAgainstAModel(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, r := rand.New(rand.NewPCG(seed, 17)), newRig(t, events)
			r.LimitGroups(int64(4 + seed)) // until the first restart
			var model []row
			for range 30 {
				switch next := r.events().Snapshot().To; rng.IntN(10) {
				case 0, 1, 2, 3, 4:
					rows := randomRows(rng, int(next))
					for _, row := range rows {
						delete(row, "width") // which the model would have to widen
					}
					if r.add(rows...); rng.IntN(4) > 0 {
						r.seal()
					}
					model = append(model, rows...)
				case 5:
					r.merge()
				case 6:
					r.cutPower(rng)
					r.open()
				default:
					model = deleteAtRandom(t, rng, r, model)
				}
				checkModel(t, rng, r, model)
			}
			require.NoError(t, r.Close())
			report, err := storage.Verify(r.options(), false)
			require.NoError(t, err)
			require.Empty(t, report.Damage)
			require.EqualValues(t, len(model), report.Rows)
		})
	}
}

// deleteAtRandom may lose power at any point of the first attempt, which then has deleted all the rows or none.
func deleteAtRandom(t *testing.T, rng *rand.Rand, r *rig, model []row) []row {
	next, doomed := r.events().Snapshot().To, roaring64.New()
	from, share := rng.Int64N(next+1), []float64{0.02, 0.3, 1}[rng.IntN(3)]
	for position := from; position < min(from+rng.Int64N(400), next); position++ {
		if rng.Float64() < share {
			doomed.AddInt(int(position))
		}
	}
	left := slices.DeleteFunc(slices.Clone(model), func(r row) bool { return doomed.Contains(uint64(r["id"].(int64))) })
	disk, calls, crashRNG := r.fs, new(atomic.Int64), rand.New(rand.NewPCG(rng.Uint64(), 0))
	calls.Store(1 + rng.Int64N(60))
	after := disk
	var mu sync.Mutex
	disk.SetFault(func(string, string) error {
		if calls.Add(-1) == 0 {
			mu.Lock()
			defer mu.Unlock()
			after = disk.Crash(crashRNG)
		}
		return nil
	})
	n, err := r.events().Delete(t.Context(), doomed)
	require.NoError(t, err)
	require.EqualValues(t, len(model)-len(left), n)
	if calls.Swap(-1) > 0 {
		return left
	}
	require.NoError(t, r.Close())
	mu.Lock()
	r.fs = after
	mu.Unlock()
	r.open()
	held := len(r.rows())
	require.Contains(t, []int{len(model), len(left)}, held)
	n, err = r.events().Delete(t.Context(), doomed)
	require.NoError(t, err)
	require.EqualValues(t, held-len(left), n)
	return left
}

func checkModel(t *testing.T, rng *rand.Rand, r *rig, model []row) {
	table, all := r.events(), r.everything()
	require.EqualValues(t, len(model), table.Stats().Rows)
	parts, err := table.Parts(all)
	require.NoError(t, err)
	counted, ok := storage.CountRows(parts)
	require.True(t, ok)
	require.EqualValues(t, len(model), counted)

	q := all
	q.From = rng.Int64N(all.To + 1)
	q.To = q.From + rng.Int64N(all.To-q.From+1)
	q.Columns = append(slices.Clone(q.Columns), column.Field{Name: column.PositionName, Type: column.Int64})
	want := []row{}
	for _, row := range model {
		if id := row["id"].(int64); q.From <= id && id < q.To {
			want = append(want, row)
		}
	}
	parts, err = table.Parts(q)
	require.NoError(t, err)
	if counted, ok := storage.CountRows(parts); ok {
		require.EqualValues(t, len(want), counted)
	}
	for _, q.Ordered = range []bool{false, true} {
		got := []row{}
		for rest := q; rest.From < rest.To; {
			var page []row
			page, rest = readPage(t, table, rest, 1+rng.IntN(50))
			got = append(got, page...)
		}
		for _, row := range got {
			require.Equal(t, row["id"], row[column.PositionName])
			delete(row, column.PositionName)
		}
		if !q.Ordered {
			slices.SortFunc(got, func(a, b row) int { return int(a["id"].(int64) - b["id"].(int64)) })
		}
		require.Equal(t, want, got)
	}
}

func TestDeleteLeavesNoBytes(t *testing.T) {
	const secret = "zq7-Xk2@wv9.Jf4" // the greatest hash key, so that it is a bound as well
	r := newRig(t, events)
	r.add(row{"event": secret}, row{"other": 1.5}, row{"event": "a"})
	r.seal()
	r.sealEach(4, 0)
	r.merge()
	r.add(row{"event": secret})
	require.GreaterOrEqual(t, len(r.holding(secret)), 3, "the log, the merged segment and its input")
	const inBase64 = "enE3LVhrMkB3djkuSmY0"
	require.NotEmpty(t, r.holding(inBase64), "the manifest")

	require.EqualValues(t, 2, r.delete(0, 43))
	for range 2 {
		require.Empty(t, r.holding(secret))
		require.Empty(t, r.holding(inBase64))
		require.Len(t, r.files("tables/events"), 1)
		r.crash()
	}
	r.add(row{"event": "next"})
	require.EqualValues(t, 45, r.events().Snapshot().To, "no position is used again")
}

func TestDeleteFailsTheScansThatItOvertakes(t *testing.T) {
	r := newRig(t, events)
	r.sealEach(2, time.Second)
	arrivals, err := r.events().Arrivals(0, 20)
	require.NoError(t, err)
	_, paused := readPage(t, r.events(), r.everything(), 3)
	ordered := r.everything()
	ordered.Ordered = true
	loaded := r.events().Scan(ordered)
	_, err = loaded.Next()
	require.NoError(t, err)

	r.delete(0, 4, 15)
	_, err = storagetest.Read(r.events(), paused)
	require.ErrorIs(t, err, storage.ErrAltered)
	again := r.events().ScanAfter(loaded, ordered)
	defer again.Close()
	b, err := again.Next()
	require.NoError(t, err)
	require.Equal(t, 8, b.Rows, "it does not take over rows that were loaded before")
	kept, err := r.events().Arrivals(0, 20)
	require.NoError(t, err)
	require.Equal(t, arrivals, kept)
}

func TestDeleteGoesOnAfterAColumnIsDroppedMeanwhile(t *testing.T) {
	r := newRig(t, events)
	r.sealEach(2, 0)
	dropped := errors.New("no segment was written")
	r.fs.SetFault(func(op, name string) error {
		if op == "write" && strings.HasSuffix(name, "-1.parquet") {
			r.fs.SetFault(nil)
			dropped = r.events().DropColumn("time", true)
		}
		return nil
	})
	require.EqualValues(t, 2, r.delete(3, 13))
	require.NoError(t, dropped)
	r.add(row{"time": int64(1)})
	rows := r.rows()
	require.Len(t, rows, 19)
	require.Equal(t, row{"event": "a", "n": int64(0)}, rows[0])
}

func TestDeleteNeedsNoRoomForTheWholeTable(t *testing.T) {
	r, rng := newRig(t, events), rand.New(rand.NewPCG(1, 2))
	var positions []uint64
	for segment := range uint64(10) {
		rows := make([]row, 2000)
		for i := range rows {
			rows[i] = row{"noise": fmt.Sprint(rng.Uint64(), rng.Uint64())}
		}
		r.add(rows...)
		r.seal()
		positions = append(positions, 2000*segment)
	}
	r.fs.SetCapacity(r.events().Stats().DiskBytes * 3 / 2)
	require.EqualValues(t, 10, r.delete(positions...))
	require.EqualValues(t, 19990, r.events().Stats().Rows)
}
