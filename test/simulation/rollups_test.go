package simulation

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/rollup"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

const rollupConfig = `
tables: {events: {}}
rollups:
  kept: &rollup {from: events, every: 1m, by: user, values: {n: count(*), total: sum(id), last: max(id), kinds: approx_distinct(event)}}
  recent: {<<: *rollup, ttl: 5m}`

type groupKey struct {
	bucket time.Time
	user   any
}

// rollupModel is the groups that some events make, each of which has its bucket's time in the column bucket.
func rollupModel(events []column.Row) map[groupKey]column.Row {
	groups, kinds := map[groupKey]column.Row{}, map[string]bool{}
	for _, e := range events {
		key, id := groupKey{e["bucket"].(time.Time), e["user"]}, e["id"].(int64)
		if groups[key] == nil {
			groups[key] = column.Row{"n": int64(0), "total": int64(0), "last": id, "kinds": int64(0)}
		}
		g := groups[key]
		g["n"], g["total"], g["last"] = g["n"].(int64)+1, g["total"].(int64)+id, max(g["last"].(int64), id)
		if kind := fmt.Sprint(key, e["event"]); !kinds[kind] {
			kinds[kind], g["kinds"] = true, g["kinds"].(int64)+1
		}
	}
	return groups
}

func readGroups(t *testing.T, table *state.Table) map[groupKey]column.Row {
	view, release, err := table.Groups().Freeze(t.Context())
	require.NoError(t, err)
	defer release()
	groups := map[groupKey]column.Row{}
	columns, count := view.Describe()
	parts, err := view.Plan(t.Context(), nil)
	require.NoError(t, err)
	for _, part := range parts {
		rows, err := view.Read(t.Context(), columns, part, nil)
		for err == nil {
			var b *column.Batch
			if b, err = rows.Next(); err != nil {
				break
			}
			for _, row := range b.ToRows() {
				groups[groupKey{row["time"].(time.Time), row["user"]}] = row
				delete(row, "time")
				delete(row, "user")
			}
		}
		require.ErrorIs(t, err, io.EOF)
	}
	require.Len(t, groups, int(count))
	return groups
}

// simulateRollups sends each request until it is acknowledged, so the model needs no log, and the events can expire.
func simulateRollups(t *testing.T, seed uint64) {
	cfg, err := config.Parse([]byte(rollupConfig))
	require.NoError(t, err)
	rng, clock := rand.New(rand.NewPCG(seed, 3)), storage.NewManualClock(time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC))
	w, n := newWorld(vfs.NewMem(), nil, seed, ""), &node{}
	allow := func(err error) { require.True(t, err == nil || expected(err), "%v", err) }
	restart := func(fault func(*rand.Rand) faults) {
		for err := errInjected; err != nil || w.dead(); allow(err) {
			if n != nil {
				allow(n.stop())
			}
			w = newWorld(w.disk(), nil, rng.Uint64(), "")
			w.set(fault(rng))
			var tables []state.TableConfig
			for name, c := range cfg.Rollups {
				tables = append(tables, state.TableConfig{Name: name, From: c.From, Rollup: rollup.New(c, nil)})
			}
			n, err = startStateNode(w, clock, storage.TableConfig{Name: "events", HashBy: "event", SortBy: "time", TTL: time.Minute}, tables...)
		}
	}
	var sent []column.Row
	send := func() {
		rows := make([]column.Row, 1+rng.IntN(6))
		for i := range rows {
			rows[i] = column.Row{"id": int64(len(sent) + i), "event": fmt.Sprint(rng.IntN(4)), "user": []any{"ana", "bo", nil}[rng.IntN(3)], "bucket": clock.Now().Truncate(time.Minute)}
			if rng.IntN(3) > 0 {
				at := clock.Now().Add(-time.Duration(rng.IntN(600)) * time.Second)
				rows[i]["time"], rows[i]["bucket"] = at.UnixMilli(), at.Truncate(time.Minute)
			}
		}
		write := storage.Write{Rows: []storage.Rows{{Table: "events", Batch: column.FromRows(rows...)}}, Marks: []storage.Mark{{Key: fmt.Sprint(len(sent)), To: 1}}}
		for sent = append(sent, rows...); ; restart(randomFault) {
			_, err := n.store.Commit(t.Context(), write)
			if allow(err); err == nil && !w.dead() {
				return
			}
		}
	}
	restart(randomFault)
	defer func() { allow(n.stop()) }()
	for range 100 {
		switch luck := rng.IntN(40); {
		case luck < 20:
			send()
		case luck < 31:
			clock.Advance([]time.Duration{1, 20, 70, 700}[rng.IntN(13)/4] * time.Second)
			allow(n.store.Maintain())
		case luck < 35:
			allow(errors.Join(n.store.Flush(), n.store.Merge()))
		case luck < 38:
			w.set(randomFault(rng))
		default:
			w.kill()
		}
		if w.dead() || n.store.Err() != nil {
			restart(randomFault)
		}
	}
	restart(func(*rand.Rand) faults { return faults{} })

	want := rollupModel(sent)
	recent := maps.Clone(want)
	maps.DeleteFunc(recent, func(key groupKey, _ column.Row) bool { return !key.bucket.Add(6 * time.Minute).After(clock.Now()) })
	for i, want := range []map[groupKey]column.Row{want, recent} {
		table := n.state.Tables()[i]
		require.Eventually(t, func() bool {
			s := table.Status()
			return s.LagRows == 0 && s.Rollup.Groups == int64(len(want))
		}, time.Minute, time.Millisecond, table.Name())
		require.Equal(t, want, readGroups(t, table), table.Name())
	}
}

func TestRollupsFollowAModelUnderRandomFaults(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds/10+2; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			simulateRollups(t, seed)
		})
	}
}
