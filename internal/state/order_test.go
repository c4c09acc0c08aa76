package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/document"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

func TestHeldEventsKeepTheirKeysWhenTheConfigChanges(t *testing.T) {
	store := sharedStore{start(t).opts.Store}
	c := startCluster(t, scripted(t, "s", sessions), store, store)
	a, b := c.nodes[0], c.nodes[1]
	a.add(visit("first", 0))
	c.pass(1)
	b.halt()
	c.clock.Advance(time.Second)
	for id := range 20 {
		a.add(visit(fmt.Sprint("u", id), id))
	}
	require.EqualValues(t, 20, a.settle().table("s").Status().Waiting)
	for _, n := range c.nodes {
		n.tables[0].Key = document.NewKey("id")
		n.cutPower(nil)
	}
	c.pass(1)
	for id := range 20 {
		require.Equal(t, fmt.Sprintf(`{"log":"%d "}`, id), a.doc("s", fmt.Sprint("u", id)))
	}
}

func TestALogPausesOnlyForEventsThatAreHeld(t *testing.T) {
	store := sharedStore{start(t).opts.Store}
	c := startCluster(t, scripted(t, "s", sessions), store, store)
	table, h := c.nodes[0].table("s"), &header{parts: make([]part, partCount)}
	for id := range h.parts {
		h.parts[id] = part{Waiting: maxWaiting, Logs: map[string]progress{c.nodes[0].events.ID(): {Passed: 3}, c.nodes[1].events.ID(): {Passed: 1}}}
	}
	require.False(t, table.ahead(h), "a quiet log moves on only for what is held")
	h.parts[5].Held = 2
	require.True(t, table.ahead(h))
}

func TestAQueueKeepsALogsOrderAndItsTimes(t *testing.T) {
	n := start(t, scripted(t, "s", sessions))
	n.halt()
	table, event := n.table("s"), column.AppendBatch(nil, column.FromRows(visit("u", 1)))
	const noon = int64(2e15)
	join := func(timed bool, failure error, l envelope) {
		require.NoError(t, table.update(t.Context(), table.all(), func(r *round) error {
			jobs := []job{{key: l.Key, failure: failure}}
			r.timed = timed
			return errors.Join(jobs[0].add(l), r.findQueues(jobs), r.park(&jobs[0]))
		}))
	}
	queued := func(key string) (order string, times []int64) {
		pairs, _, err := n.opts.Store.Scan(t.Context(), kv.Prefix(table.sizedKey(queues, key), MaxPage))
		require.NoError(t, err)
		for _, p := range pairs {
			var l envelope
			require.NoError(t, decode(p, &l))
			order, times = order+string(l.Body), append(times, l.At)
		}
		return order, times
	}

	// A message is ahead of a log's backlog, and then the table sets its first timer.
	join(false, errLater, envelope{Key: "u", Body: []byte("m"), At: noon + 9})
	join(false, errQueued, envelope{Key: "u", Body: []byte("1"), Event: event, At: noon + 1})
	join(true, errQueued, envelope{Key: "u", Body: []byte("2"), Event: event, At: noon + 2})
	order, _ := queued("u")
	require.Equal(t, "m12", order)

	// An emitted event is refused long after the events that follow it arrived.
	join(true, ErrInvalid, envelope{Key: "v", Body: []byte("e"), EmitTo: "out", At: noon + 9})
	join(true, errQueued, envelope{Key: "v", Body: []byte("1"), Event: event, At: noon + 1})
	order, times := queued("v")
	require.Equal(t, []any{"e1", noon + 1}, []any{order, times[1]})
}

// overtaken is a store that lets something happen before each transaction.
type overtaken struct {
	kv.Store
	before func()
}

func (s overtaken) Update(ctx context.Context, locks []string, change func(kv.Tx) error) error {
	s.before()
	return s.Store.Update(ctx, locks, change)
}

func TestARebuildEmitsForNoTimerTwice(t *testing.T) {
	t.Run("a log has just joined", func(t *testing.T) {
		c := startCluster(t, scripted(t, "s", sessions), nil)
		n, before := c.nodes[0].add(visit("u", 1)), c.up.Load()
		c.pass(30)
		joined := maps.Clone(*before)
		joined["new"] = true
		c.up.Store(&joined)
		require.NoError(t, n.table("s").Rebuild(t.Context(), true))
		c.up.Store(before)
		c.pass(1)
		require.Equal(t, []any{`{"log":"1 | "}`, 1}, []any{n.doc("s", "u"), c.emitted()})
	})
	t.Run("a round comes between its steps", func(t *testing.T) {
		c := startCluster(t, scripted(t, "s", sessions), nil)
		n := c.nodes[0]
		table, neighbour := n.table("s"), "v"
		for table.partOf(neighbour) != table.partOf("u") {
			neighbour += "v"
		}
		n.add(visit(neighbour, 1))
		c.pass(1)
		n.add(visit("u", 2))
		c.pass(1)
		n.halt()
		calls := 0
		n.opts.Store = overtaken{n.opts.Store, func() {
			if calls++; calls == 2 {
				c.clock.Advance(40 * time.Second)
				n.add(visit("u", 3))
				_, err := (&follower{Table: table, limit: firstInputs}).advance(t.Context())
				require.NoError(t, err)
			}
		}}
		require.NoError(t, table.Rebuild(t.Context(), true))
		n.cutPower(nil)
		c.pass(1)
		require.Equal(t, []any{`{"log":"2 | 3 "}`, `{"log":"1 | "}`, 2}, []any{n.doc("s", "u"), n.doc("s", neighbour), c.emitted()})
	})
}
