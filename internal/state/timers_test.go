package state

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/document"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// sessions writes each event's id in its document, and a bar wherever 30 seconds pass without one.
const sessions = `
	function on_event(g, e) g.value.log = (g.value.log or "") .. e.id .. " "; g:after(30, "idle") end
	function on_timer(g, name) g.value.log = g.value.log .. "| "; g:emit("out", {user = g.key, name = name}) end`

// cluster is some logs with one clock and one store.
type cluster struct {
	t     *testing.T
	clock *storage.ManualClock
	nodes []*node
	up    atomic.Pointer[map[string]bool]
}

// startCluster starts a log for each store, of which nil is its own Pebble.
func startCluster(t *testing.T, table TableConfig, stores ...kv.Store) *cluster {
	c, up := &cluster{t: t, clock: storage.NewManualClock(time.Unix(2e9, 0))}, map[string]bool{}
	c.up.Store(new(map[string]bool))
	for _, store := range stores {
		n := (&node{t: t, files: vfs.NewMem(), clock: c.clock, shared: store, tables: []TableConfig{table}, logs: func() map[string]bool { return *c.up.Load() }}).start()
		c.nodes, up[n.events.ID()] = append(c.nodes, n), true
	}
	c.up.Store(&up)
	return c
}

func (c *cluster) setUp(n *node, up bool) {
	logs := maps.Clone(*c.up.Load())
	logs[n.events.ID()] = up
	c.up.Store(&logs)
}

// pass lets seconds pass, and waits until the nodes that are up have nothing left to do.
func (c *cluster) pass(seconds float64) {
	c.t.Helper()
	c.clock.Advance(time.Duration(seconds * float64(time.Second)))
	for range 2 { // a node may be idle just before another leaves it work
		require.Eventually(c.t, func() bool {
			return !slices.ContainsFunc(c.nodes, func(n *node) bool {
				idle, err := n.Idle(c.t.Context())
				return (*c.up.Load())[n.events.ID()] && (!idle || err != nil)
			})
		}, patience, time.Millisecond)
	}
}

func (c *cluster) emitted() (n int) {
	for _, node := range c.nodes {
		n += len(node.emitted())
	}
	return n
}

func visit(user string, id int) column.Row { return column.Row{"user": user, "id": int64(id)} }

// sameSessions sends random visits through some logs, in part live and in part as a backlog, and then rebuilds.
func sameSessions(t *testing.T, stores ...kv.Store) {
	c, rng := startCluster(t, scripted(t, "s", sessions), stores...), rand.New(rand.NewPCG(uint64(len(stores)), 5))
	want, last, ended := map[string]string{}, map[string]time.Time{}, 0
	c.nodes[0].add(visit("first", 0))
	c.pass(30)
	for id := range 400 {
		if id == 300 {
			for _, n := range c.nodes {
				n.halt()
			}
		} else if id < 300 && id%100 == 0 {
			c.pass(0)
		}
		c.clock.Advance(time.Duration(1+rng.IntN(10)) * time.Second)
		user := fmt.Sprint("u", rng.IntN(5))
		if want[user] != "" && c.clock.Now().Sub(last[user]) >= 30*time.Second {
			want[user], ended = want[user]+"| ", ended+1
		}
		want[user], last[user] = fmt.Sprint(want[user], id, " "), c.clock.Now()
		c.nodes[rng.IntN(len(stores))].add(visit(user, id))
	}
	for _, n := range c.nodes {
		n.cutPower(rng)
	}
	for _, build := range []string{"live", "rebuilt"} {
		c.pass(30)
		for user, log := range want {
			require.Equal(t, `{"log":"`+log+`| "}`, c.nodes[0].doc("s", user), build)
		}
		require.Equal(t, 1+ended+len(want), c.emitted(), build)
		require.NoError(t, c.nodes[0].table("s").Rebuild(t.Context(), true))
	}
	c.pass(0)
	require.Eventually(t, func() bool {
		s := c.nodes[0].table("s").Status()
		return s.Timers == 0 && s.Waiting == 0 && s.Documents == 6
	}, patience, time.Millisecond)
}

func TestABacklogAndARebuildEndTheSameSessionsAsLiveTraffic(t *testing.T) {
	t.Run("one log", func(t *testing.T) { sameSessions(t, nil) })
	t.Run("three logs", func(t *testing.T) {
		store := sharedStore{start(t).opts.Store}
		sameSessions(t, store, store, store)
	})
}

func TestALogThatIsDownHoldsUpTimersAndOnlyTheirKeys(t *testing.T) {
	store := sharedStore{start(t).opts.Store}
	c := startCluster(t, scripted(t, "s", sessions), store, store)
	a, b := c.nodes[0], c.nodes[1]
	a.add(visit("kept", 1), visit("ended", 2))
	c.pass(20)
	b.halt()
	b.add(visit("kept", 3))
	c.setUp(b, false)
	c.pass(20)
	a.add(visit("kept", 4), visit("ended", 5), visit("new", 6))
	c.pass(1)
	require.Equal(t, []string{`{"log":"1 "}`, `{"log":"2 "}`, `{"log":"6 "}`}, []string{a.doc("s", "kept"), a.doc("s", "ended"), a.doc("s", "new")})
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		s := a.table("s").Status()
		require.Equal(t, []any{[]string{b.events.ID()}, int64(2), int64(0)}, []any{s.WaitingFor, s.Waiting, s.Parked})
	}, patience, time.Millisecond)

	b.cutPower(nil)
	c.setUp(b, true)
	c.pass(0)
	require.Equal(t, []string{`{"log":"1 3 4 "}`, `{"log":"2 | 5 "}`}, []string{a.doc("s", "kept"), a.doc("s", "ended")})

	b.halt()
	c.up.Store(&map[string]bool{a.events.ID(): true}) // it has left
	c.pass(30)
	require.Equal(t, `{"log":"6 | "}`, a.doc("s", "new"))
	require.Empty(t, a.table("s").Status().WaitingFor)
}

func TestAClockThatGoesBackFiresNoTimerEarly(t *testing.T) {
	c := startCluster(t, scripted(t, "s", sessions), nil)
	n := c.nodes[0].add(visit("u", 1))
	c.pass(100)
	n.stop()
	c.clock.Advance(-90 * time.Second)
	n.start().add(visit("u", 2))
	c.pass(29)
	require.Equal(t, `{"log":"1 | 2 "}`, n.doc("s", "u"))
	c.pass(91)
	require.Equal(t, `{"log":"1 | 2 | "}`, n.doc("s", "u"))
}

func TestTimersAreSetMovedAndCancelledByName(t *testing.T) {
	config := scripted(t, "s", `
		function action_set(g, t) g:after(t.seconds, t.name) end
		function action_extra(g) g:send("s", "k", 1, 30) end
		function on_timer(g, name)
			g.value.log = (g.value.log or "") .. name
			if name == "r" and #g.value.log < 200 then g:after(0, "r"); g:send("s", "other", 0) end
		end
		function on_message() end`)
	config.From = ""
	c := startCluster(t, config, nil)
	n := c.nodes[0]
	for _, set := range []string{`"a","seconds":5`, `"b","seconds":1`, `"c","seconds":2`, `"d","seconds":9`, `"b","seconds":6`, `"c"`, `"d","seconds":0.5`, `"none"`} {
		n.call("s", "k", "set", `{"name":`+set+`}`)
	}
	require.EqualValues(t, 3, n.table("s").Status().Timers)
	c.pass(4.999)
	require.Equal(t, `{"log":"d"}`, n.doc("s", "k"))
	n.cutPower(nil)
	c.pass(100)
	require.Equal(t, `{"log":"dab"}`, n.doc("s", "k"))

	n.call("s", "chain", "set", `{"name":"r","seconds":0}`)
	c.pass(1)
	require.Len(t, n.doc("s", "chain"), len(`{"log":""}`)+200, "each timer starts a new chain of hops")

	for arguments, refusal := range map[string]string{`{"name":"x","seconds":-1}`: "from 0 seconds", `{"name":"x","seconds":1e99}`: "100 years", `{"name":"","seconds":1}`: "name of a timer", `{"seconds":1}`: "string expected"} {
		_, err := n.table("s").Call(t.Context(), "k", "set", []byte(arguments), "")
		require.ErrorContains(t, err, refusal)
	}
	_, err := n.table("s").Call(t.Context(), "k", "extra", nil, "")
	require.ErrorContains(t, err, "no further argument")

	n.call("s", "gone", "set", `{"name":"a","seconds":1}`)
	_, err = n.table("s").Mutate(t.Context(), []Change{{Key: "gone", Delete: true}}, WriteOptions{})
	require.NoError(t, err)
	c.pass(2)
	require.Empty(t, n.doc("s", "gone"))
	require.Zero(t, n.table("s").Status().Timers)
}

func TestAFailingTimerParksItsKeyAndKeepsItsPlace(t *testing.T) {
	c := startCluster(t, scripted(t, "s", sessions+`
		local close = on_timer
		function on_timer(g, name) if not g.value.mended then error("not yet") end close(g, name) end`), nil)
	n := c.nodes[0].add(visit("retried", 1), visit("skipped", 1))
	c.pass(40)
	n.add(visit("retried", 2), visit("skipped", 2))
	c.pass(40)
	n.add(visit("retried", 3))
	c.pass(1)
	parked := n.parked("s")
	require.Equal(t, []any{2, `{"timer":"idle"}`, int64(3)}, []any{len(parked), parked[0].Input, parked[0].Queued})
	for _, key := range []string{"retried", "skipped"} {
		n.mutate("s", key, `{"$set":{"mended":true}}`)
		require.NoError(t, n.table("s").Retry(t.Context(), key, key == "skipped"))
	}
	c.pass(0)
	require.Equal(t, `{"log":"1 | 2 | 3 ","mended":true}`, n.doc("s", "retried"))
	require.Equal(t, `{"log":"1 2 | ","mended":true}`, n.doc("s", "skipped"))
	require.Empty(t, n.parked("s"))
}

// leftovers returns what the store has of keys, as opposed to tables.
func (n *node) leftovers() (keys []string) {
	for _, kind := range []byte{documents, entries, schedules, wakeups, holds, parkings, backlogs, queues, releases} {
		pairs, _, err := n.opts.Store.Scan(n.t.Context(), kv.Prefix([]byte{kind}, MaxPage))
		require.NoError(n.t, err)
		for _, p := range pairs {
			keys = append(keys, string(p.Key))
		}
	}
	return keys
}

func TestAKeyExpiresWithItsMapsAndTimers(t *testing.T) {
	config := scripted(t, "s", `
		function on_event(g, e) g.value.n = (g.value.n or 0) + 1; g.value.had = g.maps.m:get("last"); g.maps.m:put("last", e.id); g:after(90, "late") end
		function action_look(g) return g.value.n end
		function on_timer(g) g:emit("out", {}) end`)
	config.TTL = time.Minute
	c := startCluster(t, config, nil)
	n := c.nodes[0].add(visit("u", 1))
	n.mutate("s", "api", `{"$set":{"n":1}}`)
	c.pass(59)
	n.add(visit("u", 2))
	require.Equal(t, "1", n.call("s", "api", "look", ""))
	c.pass(1)
	require.Equal(t, []string{`{"had":1,"n":2}`, ""}, []string{n.doc("s", "u"), n.doc("s", "api")})
	c.pass(59)
	require.Empty(t, n.leftovers())
	n.add(visit("u", 3))
	c.pass(0)
	require.Equal(t, `{"n":1}`, n.doc("s", "u"))
	require.NoError(t, n.table("s").Rebuild(t.Context(), true))
	c.pass(0)
	require.Equal(t, `{"n":1}`, n.doc("s", "u"))
	c.pass(100)
	require.Empty(t, n.leftovers())
	require.Empty(t, n.emitted())
	require.Zero(t, n.table("s").Status().Documents)
}

func TestATTLAppliesToTheKeysThatATableAlreadyHas(t *testing.T) {
	c := startCluster(t, scripted(t, "s", `function on_event(g, e) if e.id == 1 then g.value.n = 1 else g.maps.m:put("k", 1) end end`), nil)
	n := c.nodes[0].add(visit("document", 1), visit("map", 2))
	retime := func(ttl time.Duration) {
		n.stop()
		n.tables[0].TTL = ttl
		table := n.start().table("s")
		require.Eventually(t, func() bool { return table.seen.Load().TTL[n.events.ID()] == ttl }, patience, time.Millisecond)
	}
	c.pass(1e5)
	retime(time.Hour)
	c.pass(100)
	retime(2 * time.Minute)
	c.pass(19)
	require.Len(t, n.leftovers(), 6)
	c.pass(1)
	require.Empty(t, n.leftovers())
}

func TestASlowKeyKeepsNoOtherWaiting(t *testing.T) {
	var cost atomic.Int64
	cost.Store(int64(2 * time.Millisecond))
	n := start(t, TableConfig{Name: "s", From: "events", Key: document.NewKey("user"), Handler: handlerFunc(func(grains []Grain) ([]Effects, error) {
		effects := make([]Effects, len(grains))
		for i, g := range grains {
			var next int64
			_, _ = fmt.Sscanf(string(g.Document), `{"next":%d}`, &next) // there is none at first
			for _, input := range g.Inputs {
				if time.Sleep(time.Duration(cost.Load())); input.Batch.Row(input.Row)["id"] != next {
					effects[i].Err, effects[i].Failed = fmt.Errorf("%d is out of order", next), Unknown
				}
				next++
			}
			effects[i].Document = fmt.Appendf(nil, `{"next":%d}`, next)
		}
		return effects, nil
	})})
	rows := make([]column.Row, 10_000)
	for i := range rows {
		rows[i] = visit("hot", i)
	}
	n.add(rows...).add(visit("other", 0))
	require.Eventually(t, func() bool { return n.doc("s", "other") != "" }, patience, time.Millisecond)
	require.Greater(t, n.table("s").Status().Waiting, int64(len(rows)/4))
	n.cutPower(nil)
	cost.Store(0)
	require.Equal(t, `{"next":10001}`, n.add(visit("hot", len(rows))).settle().doc("s", "hot"))
	require.Equal(t, []string{"ds\x00hot", "ds\x00other"}, n.leftovers())
}

func TestWaitingEventsCanBeRemoved(t *testing.T) {
	store := sharedStore{start(t).opts.Store}
	c := startCluster(t, scripted(t, "s", sessions), store, store)
	a, b := c.nodes[0], c.nodes[1]
	a.add(visit("u", 1), column.Row{"user": "u", "secret": true}, visit("u", 2), column.Row{"user": "u", "id": int64(3), "secret": true})
	c.pass(1)
	require.Len(t, a.parked("s"), 1)
	b.halt()
	c.clock.Advance(time.Second)
	a.add(column.Row{"user": "u", "id": int64(4), "secret": true}, visit("u", 5)).settle()
	removed, err := a.RemoveParked(t.Context(), "events", func(event *column.Batch, _ int64) bool { return event.Row(0)["secret"] == true })
	require.NoError(t, err)
	require.Equal(t, 3, removed)
	b.cutPower(nil)
	c.pass(1)
	require.Equal(t, `{"log":"1 2 5 "}`, a.doc("s", "u"))
	require.Empty(t, a.parked("s"))
}

// unsplitTable stores a table as formats 1 and 2 did, with a parked key, a message in the inbox and an event in the outbox.
func unsplitTable(t *testing.T, store kv.Store) {
	n := &node{t: t, files: vfs.NewMem(), shared: store, tables: []TableConfig{scripted(t, "s", `
		function on_event(g, e) g.value.n = (g.value.n or 0) + 1 end on_message = on_event`)}}
	config := n.tables[0]
	n.tables[0].Name = "other"
	n.start().add(visit("taken", 1), visit("new", 2)).stop()
	n.tables[0] = config
	log, epoch := n.events.ID(), n.events.Table("events").Epoch()
	oldHeader := fmt.Sprintf(`{"Build":0,"Outside":false,"Documents":1,"Parked":1,"Letters":9,"Receipts":0,"Aged":0,
		"Nodes":{%q:{"From":"events","Epoch":%d,"Build":0,"First":0,"Next":1,"Replay":0,"Gap":false}}}`, log, epoch)
	const seventh = "\x00\x00\x00\x00\x00\x00\x00\x07"
	require.NoError(t, store.Update(t.Context(), []string{"s"}, func(tx kv.Tx) error {
		for key, value := range map[string]string{
			"hs\x00": oldHeader, "ds\x00taken": `{"n":1}`,
			"ps\x00stuck":                     `{"Error":"e","Input":"1","Since":"2026-01-01T00:00:00Z","Head":7,"Tail":8}`,
			"qs\x00\x00\x05stuck" + seventh:   `{"Key":"stuck","FromTable":"s","Body":"MQ=="}`,
			"is\x00" + seventh + "s":          `[{"Key":"taken","FromTable":"s","Body":"MQ=="},{"Key":"stuck","FromTable":"s","Body":"MQ=="}]`,
			"os\x00" + log + "\x00" + seventh: `[{"Key":"taken","EmitTo":"out","Body":"eyJ4IjoxfQ=="}]`,
		} {
			tx.Put([]byte(key), []byte(value))
		}
		return nil
	}))
	n.shared = &unsure{Store: store}
	n.start().settle()
	require.Eventually(t, func() bool { return n.table("s").Retry(t.Context(), "stuck", false) == nil || len(n.parked("s")) == 0 }, patience, time.Millisecond)
	n.settle()
	require.Equal(t, []string{`{"n":2}`, `{"n":1}`, `{"n":2}`}, []string{n.doc("s", "taken"), n.doc("s", "new"), n.doc("s", "stuck")})
	require.Equal(t, []column.Row{{"x": int64(1)}}, n.emitted())
	require.Eventually(t, func() bool { s := n.table("s").Status(); return s.Documents == 3 && s.Parked == 0 }, patience, time.Millisecond)

	var asBefore struct{ Build int64 }
	_, err := readJSON(context.Background(), store, []byte("hs\x00"), &asBefore)
	require.Error(t, err, "the round of an older version begins with this")
}

func TestATableFromBeforePartsOpensWhole(t *testing.T) { unsplitTable(t, start(t).opts.Store) }
