package rollup

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
)

// origin is Monday 3 January 2000, from which SQL's time_bucket counts too.
const origin = 946857600e6

// farthest bounds a time, so that no arithmetic on buckets overflows. It is 73,000 years from 1970.
const farthest = 1 << 61

func (r *Rollup) bucketOf(t int64) int64 {
	return origin + column.FloorDiv(min(max(t, -farthest), farthest)-origin, r.every)*r.every
}

// noTime stands for the time of an event that has no usable sort key.
const noTime = math.MinInt64

// clock finds the times of a range of events.
type clock struct {
	source   *storage.Table
	rules    column.Rules
	from, to int64
	arrivals []storage.Run // read when first needed
}

// buckets returns the bucket of each event, in the memory of dst.
func (r *Rollup) buckets(dst []int64, c *clock, events *column.Batch, positions []int64) ([]int64, error) {
	dst = zeroed(dst, events.Rows)
	for row := range dst {
		dst[row] = noTime
	}
	for _, v := range exclusive(events.Values(c.rules.SortBy)) {
		c.read(dst, v)
	}
	var start, end int64
	for row, t := range dst {
		if t == noTime {
			var err error
			if t, err = c.arrival(positions[row]); err != nil {
				return nil, err
			}
		}
		if t < start || t >= end {
			start = r.bucketOf(t)
			end = start + r.every
		}
		dst[row] = start
	}
	return dst, nil
}

// read puts in times those values of the sort key that are times.
func (c *clock) read(times []int64, v *column.Vector) {
	if v.Type.IsText() {
		converted, _ := column.Convert(v, column.Timestamp)
		v = &converted
	}
	// The ranges of the units do not overlap, so if the least and the greatest number share one, all do.
	shared := time.Microsecond
	if v.Type.IsInteger() {
		if shared = unitOf(integer(slices.Min(v.Ints))); shared != unitOf(integer(slices.Max(v.Ints))) {
			shared = 0
		}
	}
	switch {
	case v.Type == column.Bool:
	case v.Type == column.Float64 || shared == 0:
		for row := range times {
			if !v.IsNull(row) {
				times[row] = c.timeOf(scalarAt(v, row))
			}
		}
	case shared == time.Nanosecond:
		for row, x := range v.Ints {
			if !v.IsNull(row) {
				times[row] = x / 1000
			}
		}
	default:
		scale := shared.Microseconds()
		for row, x := range v.Ints {
			if !v.IsNull(row) {
				times[row] = x * scale
			}
		}
	}
}

func unitOf(s scalar) time.Duration {
	v := column.Vector{Type: column.Int64, Ints: []int64{s.Int}}
	if s.t == column.Float64 {
		v = column.Vector{Type: s.t, Floats: []float64{s.Float}}
	}
	return v.TimeUnit()
}

// timeOf reads a number in the unit that puts it in this century or, failing that, in the unit of the table's other times.
func (c *clock) timeOf(s scalar) int64 {
	unit := unitOf(s)
	if unit == 0 {
		unit = c.rules.SortUnit
	}
	near := (s.Float + float64(s.Int)) * float64(unit) / 1000
	switch s = s.canonical(); {
	case unit == 0 || !(math.Abs(near) < farthest):
		return noTime
	case s.t == column.Float64:
		return int64(math.Floor(near))
	case unit == time.Nanosecond:
		return column.FloorDiv(s.Int, 1000)
	}
	return s.Int * unit.Microseconds()
}

func (c *clock) arrival(position int64) (_ int64, err error) {
	if c.arrivals == nil {
		if c.arrivals, err = c.source.Arrivals(c.from, c.to); err != nil {
			return 0, err
		}
	}
	i := sort.Search(len(c.arrivals), func(i int) bool { return c.arrivals[i].Position > position })
	if i == 0 {
		return 0, storage.ErrGone
	}
	return c.arrivals[i-1].Time, nil
}
