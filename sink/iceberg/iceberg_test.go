package iceberg

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/hotfootdb/hotfoot/column"
)

func TestManyCommittersWithLostRepliesAddEachRowOnce(t *testing.T) {
	const logs, rounds, rows = 3, 6, 5
	r, errLost := newRig(t, ""), errors.New("lost")
	var all errgroup.Group
	for i := range 2 * logs { // each log has a former owner that goes on too
		node, random, log := r.node(), rand.New(rand.NewPCG(1, uint64(i))), i/2
		node.catalog = meddling{node.catalog, func(commit func() error) error {
			switch random.IntN(6) {
			case 0:
				return errLost
			case 1:
				return cmp.Or(commit(), errLost)
			case 2: // a proxy sent it twice
				return cmp.Or(commit(), commit())
			}
			return commit()
		}}
		all.Go(func() error {
			for {
				v, err := node.Current(t.Context())
				if errors.Is(err, ErrNoTable) {
					v, err = node.Create(t.Context())
				}
				if err != nil || v.Positions[fmt.Sprint(log)] == rounds*rows {
					return err
				}
				from := log*rounds*rows + int(v.Positions[fmt.Sprint(log)])
				a, span, err := node.upload(v, fmt.Sprint(log), events(from, from+rows)...)
				if err == nil {
					_, err = a.Commit(t.Context(), span)
				}
				if err != nil && !errors.Is(err, errLost) && !errors.Is(err, ErrStale) {
					return err
				}
			}
		})
	}
	require.NoError(t, all.Wait())
	require.Equal(t, count(0, logs*rounds*rows), r.values("n"))
	require.EqualValues(t, logs*rounds*rows, r.current().Rows)
}

func TestFilesAreSortedByKeyInDaysWithStatistics(t *testing.T) {
	r, day := newRig(t, ""), start.Truncate(24*time.Hour)
	rows := events(0, 300)
	for n, row := range rows {
		when := day.Add(time.Duration(n%2*24)*time.Hour + time.Duration(300-n)*time.Second)
		row["time"] = []int64{when.Unix(), when.UnixMilli(), when.UnixMicro(), when.UnixNano()}[n/2%4]
	}
	rows[7]["rare"], rows[9]["rare"], rows[8]["odd"] = "x", "y", math.NaN()
	r.put(append(rows, column.Row{"n": int64(300)}, column.Row{"n": int64(301), "time": int64(7)})...)

	v := r.current()
	require.Equal(t, "day", v.meta.PartitionSpecByID(v.meta.DefaultPartitionSpec()).Field(0).Transform.String())
	files := r.files(v)
	require.Len(t, files, 3, "two days, and the rows with no time")
	for _, f := range files {
		got := r.rowsOf(v, f)
		if len(got) == 2 {
			require.False(t, f.Stats(v.Own(TimeName).ID).Values)
			continue
		}
		require.True(t, slices.IsSortedFunc(got, func(a, b column.Row) int {
			return cmp.Or(cmp.Compare(a["event"].(string), b["event"].(string)), cmp.Compare(a["time"].(int64), b["time"].(int64)))
		}))
		odd := got[0]["n"].(int64) % 2
		for _, row := range got {
			n := row["n"].(int64)
			require.Equal(t, day.Add(time.Duration(odd*24)*time.Hour+time.Duration(300-n)*time.Second), row[TimeName])
			require.Equal(t, []any{"a", n, rows[n]["rare"]}, []any{row[LogName], row[PositionName], row["rare"]})
		}
		require.Equal(t, column.Stats{Type: column.Int64, Values: true, Bounded: true, Min: column.Scalar{Int: odd}, Max: column.Scalar{Int: 298 + odd}},
			f.Stats(first(v.Fields, "n").ID))
		require.Equal(t, odd == 1, f.Stats(first(v.Fields, "rare").ID).Values)
		require.False(t, f.Stats(first(v.Fields, "odd").ID).Bounded)
	}
}

func TestWildTimesMakeFewFiles(t *testing.T) {
	r, rows := newRig(t, ""), events(0, 3000)
	for n, row := range rows {
		row["time"] = start.AddDate(0, 0, n)
	}
	rows[0]["time"], rows[1]["time"] = time.UnixMicro(column.MaxTimestamp).UTC(), time.UnixMicro(column.MinTimestamp).UTC()
	r.put(rows...)
	require.NotContains(t, r.names(), TimeName)
	require.Len(t, r.files(r.current()), mostPartitions+1)
	for n, when := range r.values("time") {
		require.Equal(t, rows[n]["time"], when)
	}
}

func TestPartitionByFollowsTheColumnsAndTheConfig(t *testing.T) {
	r := newRig(t, `partitionBy: [event, hour(time), "bucket(user, 2)", day(n)]`)
	r.put(events(0, 9)...)
	require.Len(t, r.files(r.current()), 3)
	require.Equal(t, []string{
		"the table is not partitioned by user until a row has that column", "the table is not partitioned by n: day does not apply to its type, int64",
	}, r.current().Warnings())

	// By the specification's examples, 34 hashes to 2017239379 and "iceberg" to 1210000089.
	r.put(column.Row{"n": int64(9), "user": int64(34)}, column.Row{"n": int64(10), "event": strings.Repeat("x", 300), "_user_bucket_2": true})
	r.keys = `partitionBy: ["bucket(event, 1000)", "truncate(user, 10)"]`
	r = r.node()
	r.put(column.Row{"n": int64(11), "event": "iceberg", "user": int64(34)})
	var partitions []string
	for _, f := range r.files(r.current()) {
		partitions = append(partitions, strings.NewReplacer("map[int]interface {}", "", "interface {}(nil)", "nil").Replace(f.partition))
	}
	require.Subset(t, partitions, []string{"2 {1000:nil, 1001:nil, 1002:1}", "0 {}", "3 {1003:89, 1004:30}"})
	require.Equal(t, count(0, 12), r.values("n"))
}

func TestIntegersFoldIntoFloatsInOneCommit(t *testing.T) {
	r := newRig(t, "")
	r.put(column.Row{"n": int64(0), "time": start.Unix(), "z": true})
	before, other := r.current(), r.node()
	early, late := other.later("b", column.Row{"n": int64(1), "time": start.Unix() + 1}), other.later("c", column.Row{"n": int64(9), "time": start.Unix()})
	r.put(column.Row{"n": int64(2), "time": float64(start.Unix()) + 2.5})
	require.Equal(t, []string{"n", "time", "z", "time__as_float64", LogName, PositionName, TimeName}, r.names())
	require.Equal(t, []string{"column time is int64 in the lake, so its float64 values are in time__as_float64 until upkeep has folded the two"}, r.current().Warnings())
	require.Len(t, r.Woken(), 1)

	r.beforeNextCommit(func() { require.NoError(t, early()) })
	names, err := r.Fold(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"time"}, names)
	require.ErrorIs(t, late(), ErrStale, "its file has only the column that has gone")
	r.put(column.Row{"n": int64(3), "time": start.Unix() + 3})

	s := float64(start.Unix())
	require.Equal(t, []string{"n", "time", "z", LogName, PositionName, TimeName}, r.names())
	require.Equal(t, []any{s, s + 1, s + 2.5, s + 3}, r.values("time"))
	require.Equal(t, start.Add(2500*time.Millisecond), r.values(TimeName)[2])
	require.Empty(t, r.current().Warnings())

	old, err := r.At(t.Context(), before.Ref)
	require.NoError(t, err)
	require.Equal(t, start.Unix(), r.rowsOf(old, r.files(old)...)[0]["time"])
}

func TestAnIntegerThatNoFloatEqualsIsNeverFolded(t *testing.T) {
	r := newRig(t, "")
	r.put(column.Row{"n": int64(0), "x": int64(1)})
	r.put(column.Row{"n": int64(1), "x": 1.5})
	r.beforeNextCommit(func() { r.node().put(column.Row{"n": int64(2), "x": int64(1<<53 + 1)}) })
	r.tendAfter(time.Minute)
	require.Equal(t, []any{int64(1), nil, int64(1<<53 + 1)}, r.values("x"))
	require.Equal(t, 1.5, r.values("x__as_float64")[1])
}

func TestATableThatWasMadeBeforehandKeepsItsColumns(t *testing.T) {
	r := newRig(t, "")
	odd := ice.NestedField{ID: 3, Name: "price", Type: ice.DecimalTypeOf(9, 2)}
	require.NoError(t, r.catalog.create(t.Context(), ice.NewSchema(0, newField(1, "time", column.Timestamp), newField(2, "N", column.Int64), odd), ice.Properties{}))
	r.put(column.Row{"n": int64(1), "time": start, "price": 1.5})
	require.Equal(t, []string{"time", "N", "price", "price_2", LogName, PositionName}, r.names())
	require.True(t, r.files(r.current())[0].Stats(2).Values)
	require.Equal(t, "false", r.current().settings[vectorizedKey])
}

func TestARollbackShows(t *testing.T) {
	r := newRig(t, "")
	r.put(events(0, 1)...)
	older := r.current()
	r.put(events(1, 2)...)
	newest, pending := r.current(), r.later("a", events(2, 3)...)
	r.foreign(newest, 1, "main", table.BranchRef)
	require.False(t, r.current().RolledBack)
	r.foreign(older, 2, "main", table.BranchRef)
	require.True(t, r.current().RolledBack)
	require.ErrorIs(t, pending(), ErrStale)

	v, err := r.current().AcceptRollback(t.Context())
	require.NoError(t, err)
	require.False(t, v.RolledBack)
	require.Contains(t, v.Warnings()[0], "rollback")
}

func TestNoLocalFileOutsideTheWarehouseIsRead(t *testing.T) {
	r := newRig(t, "")
	for _, uri := range []string{"file://" + r.dir + "/../x", "file:" + r.dir + "x/y", "x"} {
		require.Regexp(t, "outside the warehouse|names no file", r.ReadAt(t.Context(), uri, make([]byte, 1), 0))
	}
}
