package storage_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/storage"
)

// arrivals returns the arrival of each row in a range.
func (r *rig) arrivals(from, to int64) (times []int64) {
	runs, err := r.events().Arrivals(from, to)
	require.NoError(r.t, err)
	for i, run := range runs {
		end := to
		if i+1 < len(runs) {
			end = runs[i+1].Position
		}
		times = append(times, slices.Repeat([]int64{run.Time}, int(end-run.Position))...)
	}
	return times
}

func TestEveryArrivalIsKeptAndNoneDecreases(t *testing.T) {
	for _, stepsBack := range []bool{false, true} {
		r, rng := newRig(t, events), rand.New(rand.NewPCG(1, 2))
		var want []int64
		for range 120 {
			r.clock.Advance(time.Duration(rng.IntN(3)) * time.Millisecond)
			if stepsBack && rng.IntN(10) == 0 {
				r.clock.Advance(-time.Hour)
			}
			horizon, rows := r.Horizon(), numbered(0, 1+rng.IntN(3))
			if !stepsBack {
				require.Equal(t, r.clock.Now().UnixMicro(), horizon)
			}
			r.add(rows...)
			want = append(want, slices.Repeat([]int64{horizon}, len(rows))...)
			if n := rng.IntN(20); n < 3 {
				[]func(){r.seal, r.crash, r.restart}[n]()
			}
			from := rng.IntN(len(want))
			to := from + 1 + rng.IntN(len(want)-from)
			require.Equal(t, want[from:to], r.arrivals(int64(from), int64(to)))
		}
		require.True(t, slices.IsSorted(want))
		r.clock.Advance(24 * time.Hour)
		require.NoError(t, r.Merge())
		r.restart()
		require.Equal(t, want, r.arrivals(0, int64(len(want))))
		if !stepsBack {
			require.True(t, slices.ContainsFunc(r.files("tables/events"), func(name string) bool { return name[len(name)-10] == '-' }), "some were merged")
		}
	}
}

func TestArrivalsMoveOnWhileTheClockCatchesUp(t *testing.T) {
	r := newRig(t, storage.TableConfig{Name: "events", TTL: time.Minute})
	r.pass(10 * time.Hour)
	r.add(row{})
	wild := r.Horizon()
	r.pass(-10 * time.Hour)
	r.add(row{})
	r.crash()
	r.pass(100 * time.Second)
	require.Empty(t, r.rows())
	r.restart()
	r.pass(100 * time.Second)
	require.GreaterOrEqual(t, r.Horizon(), wild+90e6)
	r.pass(100 * time.Hour)
	require.Equal(t, r.clock.Now().UnixMicro(), r.Horizon())
}
