package state

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/script"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/internal/state/rollup"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

var noon = time.Date(2031, 3, 4, 12, 0, 0, 0, time.UTC)

// rolling returns the rollup r of the table events, with some keys of the config.
func rolling(t testing.TB, keys string) TableConfig {
	cfg, err := config.Parse([]byte("{tables: {events: {}}, rollups: {r: {from: events, " + keys + "}}}"))
	require.NoError(t, err)
	c := cfg.Rollups["r"]
	var filter *script.Script
	if c.Filter != "" {
		filter, err = script.Compile("r", string(c.Filter), script.Main, script.Env{Log: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
	}
	return TableConfig{Name: "r", From: "events", Rollup: rollup.New(c, filter), Settings: c}
}

func startAtNoon(t testing.TB, tables ...TableConfig) (*node, *storage.ManualClock) {
	clock := storage.NewManualClock(noon)
	return (&node{t: t, files: vfs.NewMem(), clock: clock, tables: tables}).start(), clock
}

func (n *node) restartWith(tables ...TableConfig) *node {
	n.stop()
	n.tables = tables
	return n.start()
}

func (n *node) eachBatchOfGroups(filter column.Filter, use func(*column.Batch)) {
	view, release, err := n.table("r").Groups().Freeze(n.t.Context())
	require.NoError(n.t, err)
	defer release()
	columns, _ := view.Describe()
	parts, err := view.Plan(n.t.Context(), filter)
	require.NoError(n.t, err)
	for _, part := range parts {
		for rest := []byte(nil); ; { // as the connector does, which keeps nothing open
			rows, err := view.Read(n.t.Context(), columns, part, rest)
			require.NoError(n.t, err)
			batch, err := rows.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(n.t, err)
			use(batch)
			rest = rows.Rest(batch.Rows)
		}
	}
}

func (n *node) groups(filter ...column.Domain) (rows []column.Row) {
	n.settle().eachBatchOfGroups(filter, func(b *column.Batch) { rows = append(rows, b.ToRows()...) })
	return rows
}

func TestARollupsIntegerSumIsExactOrInASibling(t *testing.T) {
	n, _ := startAtNoon(t, rolling(t, "every: 1h, values: {total: sum(n), mean: avg(n)}"))
	const most = int64(math.MaxInt64)
	require.Equal(t, most, n.add(column.Row{"n": most - 1}, column.Row{"n": int64(1)}).groups()[0]["total"])
	require.Equal(t, []column.Row{{"time": noon, "total__string": "18446744073709551614", "mean": float64(most) * 2 / 3}}, n.add(column.Row{"n": most}).groups())
	require.Equal(t, "-9223372036854775810", n.add(column.Row{"n": -most - 1}, column.Row{"n": -most - 1}, column.Row{"n": -most - 1}).groups()[0]["total__string"])
	require.Equal(t, int64(-3), n.add(column.Row{"n": most}).groups()[0]["total"])
}

// eventful is a store in which something happens after each Get.
type eventful struct {
	kv.Store
	happen func()
}

func (s eventful) Get(ctx context.Context, keys [][]byte, visit func(int, []byte) error) error {
	defer s.happen()
	return s.Store.Get(ctx, keys, visit)
}

func TestARollupIsEmptyToAQueryThatBeganBeforeItsFirstCommit(t *testing.T) {
	c := rolling(t, "every: 1h, values: {n: count(*)}")
	n, _ := startAtNoon(t, c)
	store := eventful{n.opts.Store, func() { n.add(column.Row{"event": "a"}).settle() }}
	parts, err := c.Rollup.View(store, n.table("r").source).Plan(t.Context(), nil)
	require.NoError(t, err)
	require.Empty(t, parts)
	require.Len(t, n.groups(), 1)
}

func TestARollupAddsNumbersThatWereKeptAsText(t *testing.T) {
	n, _ := startAtNoon(t, rolling(t, "every: 1h, values: {total: sum(n)}"))
	require.Equal(t, []column.Row{{"time": noon}}, n.add(column.Row{"n": "none"}).groups())
	require.Equal(t, 3.5, n.add(column.Row{"n": int64(3)}, column.Row{"n": 0.5}).groups()[0]["total"])
}

func TestARollupsBucketExpiresFromItsEndAndStaysGone(t *testing.T) {
	n, clock := startAtNoon(t, rolling(t, "every: 1m, values: {n: count(*), users: approx_distinct(user)}, ttl: 10m"))
	at := func(d time.Duration) column.Row { return column.Row{"time": noon.Add(d), "user": "u"} }
	row := func(d time.Duration, events int64) column.Row {
		return column.Row{"time": noon.Add(d), "n": events, "users": int64(1)}
	}
	n.add(at(0), at(time.Minute), at(-10*time.Minute-1000)).settle()
	clock.Advance(11*time.Minute - time.Microsecond)
	require.Equal(t, []column.Row{row(0, 2), row(time.Minute, 1)}, n.add(at(59*time.Second)).groups())
	clock.Advance(time.Microsecond)
	n.add(at(0))
	require.Eventually(t, func() bool { return n.table("r").Status().Rollup.Counts == rollup.Counts{Groups: 1, Expired: 2} }, patience, time.Millisecond)
	require.Equal(t, []column.Row{row(time.Minute, 1)}, n.groups())

	n.restartWith(rolling(t, "every: 1m, values: {n: count(*), users: approx_distinct(user)}"))
	require.Equal(t, []column.Row{row(time.Minute, 2)}, n.add(at(0), at(time.Minute)).groups(), "a longer ttl does not bring back part of a bucket")
	left, _, err := n.opts.Store.Scan(t.Context(), kv.Prefix(rollup.Prefix("r"), 10))
	require.NoError(t, err)
	require.Len(t, left, 3, "the header, a group and its sketch")
}

func TestWhatARollupMayChange(t *testing.T) {
	n, _ := startAtNoon(t, rolling(t, "every: 1m, by: event, values: {n: count(*), least: min(x)}"))
	a, b := column.Row{"event": "a", "x": int64(2)}, column.Row{"event": "b", "x": int64(3)}
	n.add(a).settle()
	for _, other := range []TableConfig{
		rolling(t, "every: 2m, by: event, values: {n: count(*)}"), rolling(t, "every: 1m, values: {n: count(*)}"), mutating(t, "r", `{}`),
	} {
		_, err := n.Prepare(t.Context(), []TableConfig{other}, nil)
		require.ErrorContains(t, err, " name")
	}

	n.restartWith(rolling(t, "every: 1m, by: event, values: {total: sum(x), events: count(*)}"))
	require.Equal(t, []column.Row{{"time": noon, "event": "a", "events": int64(2)}, {"time": noon, "event": "b", "events": int64(1), "total": int64(3)}},
		n.add(a, b).groups(), "a new value is null in a group of which it has missed events")
	require.NoError(t, n.table("r").Rebuild(t.Context(), false))
	require.Equal(t, column.Row{"time": noon, "event": "a", "events": int64(2), "total": int64(4)}, n.groups()[0])

	n.restartWith(n.tables...)
	events := n.events.Table("events")
	require.NoError(t, events.Expire(events.Snapshot().To))
	require.ErrorContains(t, n.table("r").Rebuild(t.Context(), true), "events that have expired")
	require.Len(t, n.groups(), 2)

	n.table("r").work.raise()
	other := (&node{t: t, files: vfs.NewMem(), shared: n.opts.Store, tables: []TableConfig{rolling(t, "every: 1m, by: event, values: {n: count(*)}")}}).start()
	require.Eventually(t, func() bool { return n.table("r").seen.Load().parts[0].External }, patience, time.Millisecond)
	require.ErrorContains(t, other.table("r").Rebuild(t.Context(), true), "events that have expired", "on another node")
}

func TestARollupsFilterRunsOnceForEachDistinctValue(t *testing.T) {
	rows := make([]column.Row, 2000)
	for i := range rows {
		rows[i] = column.Row{"n": []any{int64(1), int64(2), "x", nil}[i%4], "id": int64(i)}
	}
	for filter, kept := range map[string]int64{
		"return row.n > 1":                                         500,
		"for _ in row() do return row.n > 1 end":                   500,
		"calls = (calls or 0) + 1 return row.n > 1 and calls <= 4": 500,
	} {
		n, _ := startAtNoon(t, rolling(t, `every: 1m, values: {n: count(*)}, filter: "function main(row) `+filter+` end"`))
		require.Equal(t, kept, n.add(rows...).groups()[0]["n"], filter)
		require.Eventually(t, func() bool { return n.table("r").Status().Rollup.Failed == 500 }, patience, time.Millisecond, "text is not a number, and null is no failure")
	}
}

func TestDistinctCountsAreWithinTwoPercent(t *testing.T) {
	n, _ := startAtNoon(t, rolling(t, "every: 1m, by: size, values: {ids: approx_distinct(id)}"))
	rng := rand.New(rand.NewPCG(1, 2))
	for range 2 {
		b := column.NewBatch(column.Schema{{Name: "size", Type: column.Int64}, {Name: "id", Type: column.Int64}})
		for _, size := range []int{1, 40, 3000, 25_000, 70_000} {
			for _, id := range rng.Perm(size) {
				b.Columns[0].AppendInt(int64(size))
				b.Columns[1].AppendInt(int64(id))
				b.Rows++
			}
		}
		_, err := n.events.Commit(t.Context(), storage.Write{Rows: []storage.Rows{{Table: "events", Batch: b}}})
		require.NoError(t, err)
		for _, g := range n.groups() {
			require.InEpsilon(t, g["size"], g["ids"], 0.02)
		}
	}
	stored, _, err := n.opts.Store.Scan(t.Context(), kv.Prefix(append(rollup.Prefix("r"), 's'), 1))
	require.NoError(t, err)
	require.Less(t, len(stored[0].Value), 32, "the sketch of one value")
}

func TestARollupTakesFewerEventsWhenItsGroupsAreLarge(t *testing.T) {
	n, _ := startAtNoon(t, rolling(t, "every: 1m, by: [page, id], values: {n: count(*)}"))
	b := column.NewBatch(column.Schema{{Name: "page", Type: column.String}, {Name: "id", Type: column.Int64}})
	for b.Columns[0].Dict.Add([]byte(strings.Repeat("x", 1<<20))); b.Rows < 50; b.Rows++ {
		b.Columns[0].AppendCode(0)
		b.Columns[1].AppendInt(int64(b.Rows))
	}
	_, err := n.events.Commit(t.Context(), storage.Write{Rows: []storage.Rows{{Table: "events", Batch: b}}})
	require.NoError(t, err)
	groups := n.groups()
	require.Len(t, groups, 50)
	require.Len(t, groups[0]["page"], 1<<20)
}

// addGroups gives a rollup by user that many groups in each of 100 minutes.
func (n *node) addGroups(users int) {
	for minute := range 100 {
		b := column.NewBatch(column.Schema{{Name: "time", Type: column.Timestamp}, {Name: "user", Type: column.String}})
		for ; b.Rows < users; b.Rows++ {
			b.Columns[0].AppendInt(noon.Add(time.Duration(minute) * time.Minute).UnixMicro())
			b.Columns[1].AppendString(fmt.Sprint("user-", b.Rows))
		}
		_, err := n.events.Commit(n.t.Context(), storage.Write{Rows: []storage.Rows{{Table: "events", Batch: b}}})
		require.NoError(n.t, err)
	}
	n.settle()
}

func TestARollupIsReadInPartsAndPrunedByTime(t *testing.T) {
	n, _ := startAtNoon(t, rolling(t, "every: 1m, by: user, values: {n: count(*)}"))
	n.addGroups(700)
	count := func(filter ...column.Domain) (rows int) {
		n.eachBatchOfGroups(filter, func(b *column.Batch) { rows += b.Rows })
		return rows
	}
	minute := func(m time.Duration) column.Bound {
		return column.Bound{Value: column.Scalar{Int: noon.Add(m * time.Minute).UnixMicro()}, Bounded: true, Inclusive: true}
	}
	within := func(ranges ...column.Range) column.Domain {
		return column.Domain{Column: "time", Type: column.Timestamp, Ranges: ranges}
	}
	require.Equal(t, []int{70_000, 2100, 700, 0, 0}, []int{
		count(), count(within(column.Range{Low: minute(3), High: minute(5)})), count(within(column.Range{Low: minute(99)})),
		count(within(column.Range{High: minute(-1)})), count(within()),
	})
}

func BenchmarkScanAMillionGroups(b *testing.B) {
	n, _ := startAtNoon(b, rolling(b, "every: 1m, by: user, values: {n: count(*), last: max(time)}"))
	for n.addGroups(10_000); b.Loop(); {
		n.eachBatchOfGroups(nil, func(*column.Batch) {})
	}
}
