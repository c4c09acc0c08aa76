package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/config/scripts"
	"github.com/hotfootdb/hotfoot/internal/script"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/internal/state/setup"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

const rollups = `
rollups:
  by_status:
    from: eventlog
    every: 1m
    by: [event, status]
    values: {events: count(*), sized: count(size), total: sum(size), mean: avg(size), least: min(size), most: max(size), last: max(page), users: count(distinct user)}
  by_path:
    from: eventlog
    every: 168h
    by: [ctx.plan, size]
    values: {events: count(*), items: sum(ctx.items), latest: max(seen)}
    filter: function main(row) return row.event ~= "b" and row.size > 1 end
  overall:
    from: eventlog
    every: 24h
    values: {ids: approx_distinct(id), big: sum(big)}
`

// awkwardEvent has nulls, stray types, long groups, and a time that is late, in another form or missing. size widens as steps go by.
func awkwardEvent(rng *rand.Rand, step int, now time.Time) column.Row {
	pick := func(choices ...any) any { return choices[rng.IntN(len(choices))] }
	at := now.Add(-time.Duration(rng.IntN(pick(3, 3, 200, 1<<20).(int))) * time.Second).Truncate(time.Millisecond)
	row := column.Row{
		"event": pick("a", "b", "", nil, strings.Repeat("long", 2000)+"1", strings.Repeat("long", 2000)+"2"), "page": pick("/", "/x", "/é", nil),
		"status": pick(int32(200), int32(200), int32(-1), nil), "size": pick(int32(1), int32(7), int32(-3), nil), "user": pick(fmt.Sprint(rng.IntN(30)), nil),
		"id": rng.Int64(), "big": pick(int64(1<<53+1), int64(-1<<53), nil), "seen": pick(at, nil), "arrival": now,
		"ctx":  json.RawMessage(pick(`{"plan":"free","items":2}`, `{"plan":"paid","items":9007199254741}`, `{"items":1}`, `{"plan":null}`, `[]`).(string)),
		"time": at.UnixMilli(), "expected": at,
	}
	switch n := rng.IntN(12); {
	case step == 0:
	case n == 0:
		row["time"], row["expected"] = pick(nil, "soon"), now
	case n == 1:
		row["time"] = at.UnixMicro()
	case n == 2:
		row["status"] = pick("timeout", true)
	case n == 3 && step > 2:
		row["size"] = pick(int64(1<<33), "large")
	case n == 4 && step > 5:
		row["size"] = pick(0.5, 7.0, math.Copysign(0, -1))
	}
	return row
}

func TestARollupEqualsAGroupByOverItsEvents(t *testing.T) {
	cfg, err := config.Parse([]byte(rollups))
	require.NoError(t, err)
	lua, err := scripts.Load(t.Context(), cfg, scripts.Options{Env: script.Env{Log: slog.New(slog.DiscardHandler), Failed: func(string, int) {}}})
	require.NoError(t, err)
	tables, err := setup.Tables(cfg, lua)
	require.NoError(t, err)
	events := storage.TableConfig{Name: "eventlog", HashBy: "event", SortBy: "time"}
	for _, c := range tables {
		events.Cursors = append(events.Cursors, state.CursorName(c.Name))
	}
	clock := storage.NewManualClock(time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC))
	store := storagetest.OpenWith(t, storage.Options{Dir: t.TempDir(), Clock: clock, Tables: []storage.TableConfig{events}})
	groups, err := kv.OpenPebble(vfs.NewMem(), "/state", slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	states, err := state.New(t.Context(), state.Options{Events: store, Store: groups, Tables: tables})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		states.Run(ctx)
	}()
	t.Cleanup(func() {
		stop()
		<-stopped
		require.NoError(t, groups.Close())
	})

	rng := rand.New(rand.NewPCG(1, 2))
	for step := range 10 {
		rows := make([]column.Row, 300)
		for i := range rows {
			rows[i] = awkwardEvent(rng, step, clock.Now())
		}
		storagetest.Add(t, store, "eventlog", rows...)
		if clock.Advance(25 * time.Second); step%3 == 1 {
			require.NoError(t, store.Flush())
		}
		if step%2 == 1 {
			for _, rolled := range states.Tables() {
				require.Eventually(t, func() bool { return rolled.Status().LagRows == 0 }, time.Minute, 5*time.Millisecond, rolled.Name())
			}
		}
	}
	named := map[string]table.Table{}
	for _, one := range table.States(states, false) {
		named[one.Info().Name] = one
	}
	engine := start(t, options(t, store, named))
	same := func(rolled, raw string) {
		t.Helper()
		_, want, err := try(t.Context(), engine, "select "+raw+" order by all")
		require.NoError(t, err)
		require.NotEmpty(t, want)
		_, got, err := try(t.Context(), engine, "select "+rolled+" order by all")
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	const status = "event, status::int, status__string, status__bool"
	same("time, "+status+", events, sized, total + 0, round(mean, 3) + 0, least + 0, most + 0, most__string, last, users from by_status",
		"time_bucket(interval 1 minute, expected), "+status+`, count(*), count(size) + count(size__string), sum(size) + 0, round(avg(size), 3) + 0,
		min(size) + 0, max(size) + 0, max(size__string), max(page), count(distinct "user") from eventlog group by all`)
	same("time, sum(events)::bigint from by_status where time >= '2031-03-04 05:07' and time < '2031-03-04 05:09' group by all",
		"time_bucket(interval 1 minute, expected), count(*) from eventlog where expected >= '2031-03-04 05:07' and expected < '2031-03-04 05:09' group by all")
	same("time, ctx_plan, size, events, items, latest from by_path",
		`time_bucket(interval 1 week, expected), ctx->>'plan', size, count(*), sum((ctx->>'items')::bigint)::bigint, max(seen)
		from eventlog where event is distinct from 'b' and size > 1 group by all`)
	same("time, big from overall", "time_bucket(interval 1 day, expected), sum(big)::bigint from eventlog group by all")
	same(`count(*) from overall join (select time_bucket(interval 1 day, expected) as time, count(distinct id) as exact from eventlog group by all) using (time)
		where abs(ids - exact) <= 0.02 * exact`, "count(distinct expected::date) from eventlog")
}
