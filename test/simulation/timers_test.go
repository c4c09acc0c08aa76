package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/internal/script"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/document"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// Each input emits a number that depends on all that the key has had since it last expired, by way of its document and a map.
const (
	keyTTL       = 2 * time.Minute
	timerHandler = `
local function note(grain, n)
  grain.value.chain = ((grain.value.chain or 0) * 31 + (grain.maps.last:get("n") or 0) + n) % 1000003
  grain.maps.last:put("n", n)
  grain:emit("echoes", {user = grain.key, chain = grain.value.chain})
end
function on_event(grain, event)
  note(grain, event.id)
  grain:after(event.seconds, event.timer)
end
function on_timer(grain, name)
  note(grain, #name)
  if name == "aa" then grain:after(7, "a") end
end`
)

// timedGrain is the model of one key.
type timedGrain struct {
	chain, last, changed int64
	timers               map[string]int64
	echoes               []int64
}

func (g *timedGrain) note(n, now int64) {
	g.chain, g.last, g.changed = (g.chain*31+g.last+n)%1000003, n, now
	g.echoes = append(g.echoes, g.chain)
}

// until runs what is due up to a time.
func (g *timedGrain) until(now int64) {
	for g.changed != 0 {
		expiry := g.changed + keyTTL.Microseconds()
		names := slices.SortedFunc(maps.Keys(g.timers), func(a, b string) int { return cmp.Or(cmp.Compare(g.timers[a], g.timers[b]), cmp.Compare(a, b)) })
		switch {
		case len(names) > 0 && g.timers[names[0]] <= min(now, expiry):
			due := g.timers[names[0]]
			delete(g.timers, names[0])
			if g.note(int64(len(names[0])), due); names[0] == "aa" {
				g.timers["a"] = due + 7e6
			}
		case expiry <= now:
			*g = timedGrain{timers: map[string]int64{}, echoes: g.echoes}
		default:
			return
		}
	}
}

// startStateNode starts a node with no sink, whose state tables all take the table events.
func startStateNode(w *world, clock storage.Clock, events storage.TableConfig, tables ...state.TableConfig) (_ *node, err error) {
	n := &node{}
	defer func() {
		if err != nil {
			_ = n.stop() // the first error is the one to tell
		}
	}()
	for _, t := range tables {
		events.Cursors = append(events.Cursors, state.CursorName(t.Name))
	}
	n.store, err = storage.Open(storage.Options{Dir: dataDir, FS: w, Clock: clock, MemoryBytes: 8 << 10, Tables: []storage.TableConfig{events, {Name: "echoes"}}})
	if err != nil {
		return nil, err
	}
	n.events, n.pipeline, n.closers = n.store.Table("events"), &ingress.Pipeline{Store: n.store}, append(n.closers, n.store.Close)
	documents, err := kv.OpenPebble(w, stateDir, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	n.closers = append(n.closers, documents.Close)
	ctx, cancel := context.WithCancel(context.Background())
	n.closers = append(n.closers, func() error { cancel(); return nil })
	n.state, err = state.New(ctx, state.Options{
		Events: n.store, Store: documents, EventTables: []string{"echoes"}, Emitter: n, Tables: tables,
	})
	if err != nil {
		return nil, err
	}
	ended := make(chan error)
	go func() { n.state.Run(ctx); close(ended) }()
	n.closers = append(n.closers, func() error { cancel(); return <-ended })
	return n, nil
}

func inOrder(t *testing.T, table *storage.Table) []column.Row {
	rows, err := storagetest.Read(table, storage.Scan{To: table.Snapshot().To, Columns: table.Schema(), Ordered: true})
	require.NoError(t, err)
	return rows
}

// checkTimers holds state, and all that it has emitted, to what the log's events and their arrivals imply.
func checkTimers(t *testing.T, n *node) {
	require.Eventually(t, func() bool { idle, err := n.state.Idle(t.Context()); return idle && err == nil }, time.Minute, time.Millisecond)
	grains, echoes := map[any]*timedGrain{}, map[any][]int64{}
	for position, row := range inOrder(t, n.events) {
		runs, err := n.events.Arrivals(int64(position), int64(position)+1)
		require.NoError(t, err)
		g := cmp.Or(grains[row["user"]], &timedGrain{timers: map[string]int64{}})
		g.until(runs[0].Time)
		g.note(row["id"].(int64), runs[0].Time)
		delete(g.timers, row["timer"].(string))
		if seconds, ok := row["seconds"].(int64); ok {
			g.timers[row["timer"].(string)] = runs[0].Time + seconds*1e6
		}
		grains[row["user"]] = g
	}
	for _, row := range inOrder(t, n.store.Table("echoes")) {
		echoes[row["user"]] = append(echoes[row["user"]], row["chain"].(int64))
	}
	users, timers := n.state.Tables()[0], 0
	for user, g := range grains {
		g.until(n.store.Horizon())
		require.Equal(t, g.echoes, echoes[user], "what %s emitted", user)
		text, err := users.Get(t.Context(), user.(string))
		require.NoError(t, err)
		if timers += len(g.timers); g.changed == 0 {
			require.Empty(t, text, "%s has expired", user)
		} else {
			require.Equal(t, fmt.Sprintf(`{"chain":%d}`, g.chain), string(text), user)
		}
	}
	require.Eventually(t, func() bool { return users.Status().Timers == int64(timers) }, time.Minute, time.Millisecond)
}

func simulateTimers(t *testing.T, seed uint64) {
	rng, clock := rand.New(rand.NewPCG(seed, 2)), storage.NewManualClock(time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC))
	w, n, setBack := newWorld(vfs.NewMem(), nil, seed, ""), &node{}, time.Duration(0)
	allow := func(err error) { require.True(t, err == nil || expected(err), "%v", err) }
	lua, err := script.Compile("users", timerHandler, "", script.Env{})
	require.NoError(t, err)
	users := state.TableConfig{Name: "users", From: "events", Key: document.NewKey("user"), Handler: state.Lua(lua), TTL: keyTTL}
	restart := func(fault func(*rand.Rand) faults) {
		for err := errInjected; err != nil || w.dead(); allow(err) {
			if n != nil {
				allow(n.stop())
			}
			clock.Advance(setBack) // or else state would count from a later time than the log shows
			w, setBack = newWorld(w.disk(), nil, rng.Uint64(), ""), 0
			w.set(fault(rng))
			n, err = startStateNode(w, clock, storage.TableConfig{Name: "events", HashBy: "timer"}, users)
		}
		n.store.Horizon() // likewise, if the clock stepped back before the store had first read it
	}
	restart(randomFault)
	defer func() { allow(n.stop()) }()
	for step := range int64(150) {
		switch luck := rng.IntN(40); {
		case luck < 20:
			rows := make([]column.Row, 1+rng.IntN(4))
			for i := range rows {
				rows[i] = column.Row{"id": 10*step + int64(i), "user": fmt.Sprint("user", rng.IntN(6)), "timer": "aaa"[rng.IntN(3):]}
				if rng.IntN(5) > 0 {
					rows[i]["seconds"] = []int64{1, 10, 30, 60, 120, 200}[rng.IntN(6)]
				}
			}
			_, err := n.store.Commit(t.Context(), storage.Write{Rows: []storage.Rows{{Table: "events", Batch: column.FromRows(rows...)}}})
			allow(err)
		case luck < 34:
			d := []time.Duration{1, 1, 9, 10, 30, 30, 110, -20}[rng.IntN(8)] * time.Second
			clock.Advance(d)
			setBack -= min(d, 0)
		case luck < 36:
			allow(errors.Join(n.store.Flush(), n.store.Merge()))
		case luck < 38:
			w.set(randomFault(rng))
		case luck < 39:
			w.kill()
		default:
			restart(randomFault)
		}
		if w.dead() || n.store.Err() != nil {
			restart(randomFault)
		}
	}
	restart(func(*rand.Rand) faults { return faults{} })
	checkTimers(t, n)
	require.NoError(t, n.state.Tables()[0].Rebuild(t.Context(), false))
	checkTimers(t, n)
	clock.Advance(time.Hour)
	checkTimers(t, n)
}

func TestTimersAndExpiryFollowAModelUnderRandomFaults(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds/10+2; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			simulateTimers(t, seed)
		})
	}
}
