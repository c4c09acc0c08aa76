package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/document"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

func TestEventsApplyInOrderAcrossSegments(t *testing.T) {
	n := start(t, mutating(t, "m", `{"$append":{"path":"event"}}`), scripted(t, "s", `
		function on_event(grain, event) grain.value.path = (grain.value.path or "") .. event.event end`))
	n.add(column.Row{"user": "u", "event": "c"}, column.Row{"event": "no key"}, column.Row{"user": "", "event": "e"}, column.Row{"user": "u", "event": "b"})
	require.NoError(t, n.events.Flush())
	n.add(column.Row{"user": "u", "event": "a"}).settle()
	for range 2 {
		for _, name := range []string{"m", "s"} {
			require.Equal(t, `{"path":"cba"}`, n.doc(name, "u"))
			require.Equal(t, `{"path":"e"}`, n.doc(name, ""))
			require.NoError(t, n.table(name).Rebuild(t.Context(), false))
		}
		n.settle()
	}
	n.stop()
	require.EqualValues(t, 5, n.events.Table("events").Cursor(CursorName("m")).Position())
}

func TestAFailingKeyIsParkedAndOthersGoOn(t *testing.T) {
	for _, config := range []TableConfig{
		mutating(t, "s", `{"$increment":{"n":1,"total":"amount"}}`),
		scripted(t, "s", `function on_event(g, e) g.value.n = (g.value.n or 0) + 1; g.value.total = (g.value.total or 0) + e.amount end`),
	} {
		n := start(t, config)
		event := func(user string, amount float64) column.Row {
			return column.Row{"user": user, "amount": amount, "note": "whole"}
		}
		n.add(event("a", 1.25), event("a", 1.25), event("b", 1.25), event("a", math.NaN()), event("a", 1.25)).settle()
		n.add(event("a", 1), event("b", 1)).settle()
		require.Equal(t, `{"n":2,"total":2.5}`, n.doc("s", "a"))
		require.Equal(t, `{"n":2,"total":2.25}`, n.doc("s", "b"))

		require.NoError(t, n.table("s").Retry(t.Context(), "a", false))
		parked := n.settle().parked("s")
		require.Len(t, parked, 1)
		require.Contains(t, parked[0].Error, "NaN")
		require.EqualValues(t, 3, parked[0].Queued)
		require.JSONEq(t, `{"user":"a","amount":"NaN","note":"whole"}`, parked[0].Input)

		n.cutPower(rand.New(rand.NewPCG(1, 1)))
		require.NoError(t, n.table("s").Retry(t.Context(), "a", true))
		require.Empty(t, n.add(event("a", 1)).settle().parked("s"))
		require.Equal(t, `{"n":5,"total":5.75}`, n.doc("s", "a"))
		require.ErrorIs(t, n.table("s").Retry(t.Context(), "a", true), ErrNotFound)
	}
}

func TestAMendedDocumentLetsItsQueueThrough(t *testing.T) {
	n := start(t, mutating(t, "s", `{"$increment":{"n":1}}`))
	n.mutate("s", "a", `{"$set":{"n":"x"}}`)
	long := strings.Repeat("é", MaxKeyBytes)
	require.Len(t, n.add(column.Row{"user": "a"}, column.Row{"user": long}, column.Row{"user": "a"}).settle().parked("s"), 2)
	n.mutate("s", "a", `{"$put":{"n":10}}`)
	released, err := n.table("s").RetryAll(t.Context(), false)
	require.NoError(t, err)
	require.Equal(t, 2, released)
	parked := n.settle().parked("s")
	require.Equal(t, `{"n":12}`, n.doc("s", "a"))
	require.Len(t, parked, 1)
	require.Contains(t, parked[0].Error, "over the limit")
	require.NoError(t, n.table("s").Retry(t.Context(), parked[0].Key, true))
	require.Empty(t, n.parked("s"))
}

type handlerFunc func([]Grain) ([]Effects, error)

func (f handlerFunc) Handle(_ context.Context, grains []Grain) ([]Effects, error) { return f(grains) }

func TestAHandlerThatIsDownParksNothing(t *testing.T) {
	var up atomic.Bool
	n := start(t, TableConfig{Name: "s", From: "events", Key: document.NewKey("user"), Handler: handlerFunc(func(grains []Grain) ([]Effects, error) {
		if !up.Load() {
			return nil, errors.New("down")
		}
		return []Effects{{Document: []byte(`{ "b": 1, "a": 2 }`)}}, nil
	})})
	n.add(column.Row{"user": int64(7)})
	require.Eventually(t, func() bool { return n.table("s").Status().LastError == "down" }, patience, time.Millisecond)
	require.EqualValues(t, 1, n.table("s").Status().LagRows)
	require.Zero(t, n.events.Table("events").Cursor(CursorName("s")).Position())
	up.Store(true)
	require.Empty(t, n.settle().parked("s"))
	require.Equal(t, `{"a":2,"b":1}`, n.doc("s", "7"))
}

func TestARoundThatIsTooLargeShrinks(t *testing.T) {
	var seen atomic.Int64
	n := start(t, TableConfig{Name: "s", From: "events", Key: document.NewKey("user"), Handler: handlerFunc(func(grains []Grain) ([]Effects, error) {
		if len(grains[0].Inputs) > 3 {
			return nil, ErrTooLarge
		}
		seen.Add(int64(len(grains[0].Inputs)))
		return make([]Effects, 1), nil
	})})
	rows := make([]column.Row, 30)
	for i := range rows {
		rows[i] = column.Row{"user": "u"}
	}
	n.add(rows...).settle()
	require.EqualValues(t, 30, seen.Load())
}

const bank = `
	function on_event(grain, event)
		grain.value.balance = (grain.value.balance or 0) - event.amount
		grain:send("bank", event.to, {amount = event.amount, id = event.id})
	end
	function on_message(grain, message, sender)
		grain.value.balance = (grain.value.balance or 0) + message.amount
		if (grain.maps.last:get(sender.key) or -1) >= message.id then error("out of order") end
		grain.maps.last:put(sender.key, message.id)
		grain:emit("out", {id = message.id})
	end`

// ledger makes transfers, and knows what they should come to.
type ledger struct {
	rng             *rand.Rand
	made            int64
	balances, spent map[string]int64
}

func newLedger(seed uint64) *ledger {
	return &ledger{rng: rand.New(rand.NewPCG(seed, 0)), balances: map[string]int64{}, spent: map[string]int64{}}
}

func (l *ledger) transfers(senders string, n int) (rows []column.Row) {
	for range n {
		from, to, amount := string(senders[l.rng.IntN(len(senders))]), string("abcdef"[l.rng.IntN(6)]), 1+l.rng.Int64N(100)
		rows = append(rows, column.Row{"user": from, "to": to, "amount": amount, "id": l.made})
		l.made, l.spent[from] = l.made+1, l.spent[from]+amount
		l.balances[from] -= amount
		l.balances[to] += amount
	}
	return rows
}

func (l *ledger) check(t *testing.T, nodes ...*node) {
	ids := map[any]int{}
	for _, n := range append(nodes, nodes...) { // twice, since one may leave work for another
		n.settle()
	}
	for _, n := range nodes {
		for _, row := range n.emitted() {
			ids[row["id"]]++
		}
	}
	require.Empty(t, nodes[0].parked("bank"))
	for id := range l.made {
		require.Equal(t, 1, ids[id], "emits of transfer %d", id)
	}
	for key, balance := range l.balances {
		require.Equal(t, fmt.Sprintf(`{"balance":%d}`, balance), nodes[0].doc("bank", key))
		require.Equal(t, fmt.Sprintf(`{"total":%d}`, l.spent[key]), nodes[0].doc("spent", key))
	}
}

func bankTables(t *testing.T) []TableConfig {
	return []TableConfig{scripted(t, "bank", bank), mutating(t, "spent", `{"$increment":{"total":"amount"}}`)}
}

// The power goes at the nth sync after some transfers, for each n that they can reach.
func TestEverythingCountsOnceThroughPowerCuts(t *testing.T) {
	n, l := start(t, bankTables(t)...), newLedger(1)
	for nth := range int64(14) {
		var syncs atomic.Int64
		reached, resume := make(chan struct{}), make(chan struct{})
		n.settle().files.SetFault(func(op, _ string) error {
			if op != "sync" {
				return nil
			}
			switch count := syncs.Add(1); {
			case count == 2+nth%7: // the first is of the transfers themselves
				close(reached)
				fallthrough
			case count > 2+nth%7:
				<-resume
			}
			return nil
		})
		rows := l.transfers("abcdef", 30)
		added := make(chan struct{})
		go func() { n.add(rows...); close(added) }()
		select {
		case <-added:
		case <-reached: // a straggling sync came first, so the transfers may be waiting
		}
		select {
		case <-reached:
		case <-time.After(200 * time.Millisecond):
		}
		var files *vfs.Mem
		select {
		case <-added:
			files = n.files.Crash(l.rng)
			close(resume)
		default:
			close(resume)
			<-added
			files = n.files.Crash(l.rng)
		}
		n.stop()
		n.files = files
		n.start()
	}
	l.check(t, n)
}

// unsure is a store that reports some commits as failed, before or after they happen.
type unsure struct {
	kv.Store
	calls atomic.Int64
}

func (u *unsure) Update(ctx context.Context, lock []string, change func(kv.Tx) error) error {
	lost, call := errors.New("the connection was lost"), u.calls.Add(1)
	err := u.Store.Update(ctx, lock, func(tx kv.Tx) error {
		if err := change(tx); err != nil || call%7 != 0 {
			return err
		}
		return lost
	})
	if call%5 == 0 {
		return lost
	}
	return err
}

// twoNodes runs transfers through two nodes whose commits are not always answered, and then rebuilds.
func twoNodes(t *testing.T, storeA, storeB kv.Store) {
	a := (&node{t: t, files: vfs.NewMem(), shared: &unsure{Store: storeA}, tables: bankTables(t)}).start()
	b := (&node{t: t, files: vfs.NewMem(), shared: &unsure{Store: storeB}, tables: bankTables(t)}).start()
	l := newLedger(2)
	for range 4 {
		a.add(l.transfers("abc", 50)...)
		b.add(l.transfers("def", 50)...).settle()
	}
	l.check(t, a, b)
	require.Eventually(t, func() bool { return errors.Is(a.table("spent").Rebuild(t.Context(), false), ErrWouldLose) }, patience, time.Millisecond)
	require.Eventually(t, func() bool { return a.table("spent").Rebuild(t.Context(), true) == nil }, patience, time.Millisecond)
	b.table("spent").work.raise() // rather than wait for its poll
	l.check(t, a, b)
}

func TestTwoNodesShareAStore(t *testing.T) {
	store := start(t).opts.Store
	twoNodes(t, store, store)
}

func TestARebuildReplaysMessagesAndEmitsNothing(t *testing.T) {
	n, l := start(t, bankTables(t)...), newLedger(3)
	n.add(l.transfers("abcdef", 100)...).settle()
	n.mutate("bank", "a", `{"$increment":{"balance":1000}}`)
	require.ErrorContains(t, n.table("bank").Rebuild(t.Context(), false), "through the API")
	require.NoError(t, n.table("bank").Rebuild(t.Context(), true))
	n.add(l.transfers("abcdef", 100)...)
	l.check(t, n)

	require.NoError(t, n.events.Table("events").Truncate(true))
	n.add(column.Row{"user": "a", "to": "a", "amount": int64(0), "id": int64(1000)}).settle()
	require.Equal(t, fmt.Sprintf(`{"total":%d}`, l.spent["a"]), n.doc("spent", "a"))
	require.ErrorContains(t, n.table("spent").Rebuild(t.Context(), false), "have been deleted")
}

func TestLoopsAreBounded(t *testing.T) {
	for name, c := range map[string]struct{ source, reason string }{
		"messages": {`function on_event(g) g.value.n = (g.value.n or 0) + 1; g:send("s", g.key, 0) end on_message = on_event`, "64 hops"},
		"events":   {`function on_event(g, e) g.value.n = (g.value.n or 0) + 1; g:emit("events", e) end`, "64 hops"},
		"fan-out":  {`function on_event(g) for i = 1, 2 do g:send("s", g.key, 0) end end on_message = on_event`, "fan-out"},
	} {
		n := start(t, scripted(t, "s", c.source))
		n.add(column.Row{"user": "u", LineageColumn: int64(MaxSpread / 8 << 8)}) // far into a cascade, so that the rest is small
		require.Eventually(t, func() bool { return len(n.parked("s")) == 1 }, patience, 10*time.Millisecond, name)
		require.Contains(t, n.settle().parked("s")[0].Error, c.reason, name)
		if name != "fan-out" {
			require.Equal(t, fmt.Sprintf(`{"n":%d}`, MaxHops), n.doc("s", "u"), name)
		}
	}
}

func TestAnEventThatItsTableRefusesParksItsKey(t *testing.T) {
	n := start(t, scripted(t, "s", `function on_event(g, e) g:emit(e.table or "out", {x = e.x or 1.5}) end`))
	require.NoError(t, n.events.Table("out").SetStatic(column.Schema{{Name: "x", Type: column.Int64}}))
	n.add(column.Row{"user": "a", "x": int64(1)}).settle()
	n.add(column.Row{"user": "a", "x": int64(1)}, column.Row{"user": "b"}, column.Row{"user": "c", "x": int64(1)}, column.Row{"user": "d", "table": "none"}).settle()
	require.Equal(t, []column.Row{{"x": int64(1)}, {"x": int64(1)}, {"x": int64(1)}}, n.emitted())
	parked := n.add(column.Row{"user": "b", "x": int64(1)}).settle().parked("s")
	require.Len(t, parked, 2)
	require.Equal(t, `{"x":1.5}`, parked[0].Input)
	require.Contains(t, parked[1].Error, "no such event table")

	require.NoError(t, n.events.Table("out").SetStatic(column.Schema{{Name: "x", Type: column.Float64}}))
	require.NoError(t, n.table("s").Retry(t.Context(), "b", false))
	require.Equal(t, []column.Row{{"x": 1.5}, {"x": 1.0}}, n.settle().emitted()[3:])
}

func TestLuaSeesTheSameWhateverTheBatches(t *testing.T) {
	source := `function on_event(g, e)
		if e.event == "forget" then g.value = nil return end
		g.value.first = g.value.first or e
		g.value.gap, g.value.wide = e.time - g.value.first.time, e.wide
	end`
	rows := []column.Row{
		{"user": "u", "time": int64(1)}, {"user": "u", "event": "forget"}, {"user": "u", "time": int64(5), "attrs": json.RawMessage(`{"a":[]}`)},
		{"user": "u", "time": int64(12), "wide": int64(math.MaxInt64)}, {"user": "v", "time": int64(1)}, {"user": "v", "event": "forget"},
	}
	together, apart := start(t, scripted(t, "s", source)).add(rows...).settle(), start(t, scripted(t, "s", source))
	for _, row := range rows {
		apart.add(row).settle()
	}
	for _, n := range []*node{together, apart} {
		require.Equal(t, `{"first":{"attrs":{"a":[]},"time":5,"user":"u"},"gap":7,"wide":9223372036854775807}`, n.doc("s", "u"))
		require.Empty(t, n.doc("s", "v"))
	}
}

func TestAnEventThatIsKeptOrChangedShowsItsOwnNumbers(t *testing.T) {
	n := start(t, scripted(t, "s", `function on_event(g, e)
		g.value.log = (g.value.log or "") .. tostring(before and before()) .. ">" .. tostring(e.n) .. " "
		if e.n == 2 then e.n = 20; g.value.log = g.value.log .. e.n .. " " end
		before = function() return e.n end
	end`))
	n.add(column.Row{"user": "u", "n": int64(1)}, column.Row{"user": "u", "n": int64(2)}, column.Row{"user": "u"}, column.Row{"user": "u", "n": "x"}).settle()
	require.Equal(t, `{"log":"nil>1 1>2 20 20>nil nil>x "}`, n.doc("s", "u"))
}

func TestATimeOrJSONInADocumentReadsTheSameWhateverTheBatches(t *testing.T) {
	for stored, want := range map[string]string{"e.at": "string", "e.attrs": "table", "e": "table", "{e.at}": "table string"} {
		n := start(t, scripted(t, "s", `function on_event(g, e)
			local last = g.value.last
			g.value.types = type(last) .. (type(last) == "table" and last[1] and " " .. type(last[1]) or "")
			g.value.last = `+stored+`
		end`))
		row := column.Row{"user": "u", "at": time.Unix(5, 0), "attrs": json.RawMessage(`{"a":1}`)}
		require.Contains(t, n.add(row, row).settle().doc("s", "u"), `"types":"`+want+`"`, "in one batch")
		require.Contains(t, n.add(row).settle().doc("s", "u"), `"types":"`+want+`"`, "in the next")
	}
}

func TestAHandlerThatReadsFewColumnsStillTracesEachEventsLineage(t *testing.T) {
	config := scripted(t, "s", `function on_event(g, e) g:emit("events", {user = e.next}) end`)
	require.Equal(t, []string{"next"}, config.Reads)
	n := start(t, config).add(column.Row{"user": "z", LineageColumn: int64(MaxHops)}, column.Row{"user": "a"}).settle()
	parked := n.parked("s")
	require.Len(t, parked, 1)
	require.Equal(t, "z", parked[0].Key)
}

func TestASlowScriptLeavesStateUnchanged(t *testing.T) {
	n := start(t, scripted(t, "s", `function on_event(g, e) g.value.n = 1; g.maps.m:put("k", 1); 
		local s = ("x"):rep(1e5) while g.key == "slow" do s:find("y", 1, true) end end`))
	parked := n.add(column.Row{"user": "slow"}, column.Row{"user": "quick"}).settle().parked("s")
	require.Contains(t, parked[0].Error, "over the limit of 20 million steps")
	require.Empty(t, n.doc("s", "slow"))
	require.Equal(t, `{"n":1}`, n.doc("s", "quick"))
}

func TestALostStoreIsNotTakenForANewOne(t *testing.T) {
	n := start(t, mutating(t, "s", `{"$increment":{"n":1}}`), TableConfig{Name: "api"}).add(column.Row{"user": "u"}).settle()
	n.cutPower(rand.New(rand.NewPCG(1, 2)))
	n.halt()
	empty, anothers := start(t).opts.Store, start(t, n.tables...).opts.Store
	open := func(store kv.Store, replacement string, tables ...TableConfig) error {
		_, err := New(t.Context(), Options{Events: n.events, Store: store, Tables: tables, Replacement: replacement})
		return err
	}
	for _, table := range n.tables {
		require.ErrorContains(t, open(anothers, "", table), "stateStore.replacement")
		require.ErrorContains(t, open(empty, "", table), "stateStore.replacement")
	}
	_, id, _ := strings.Cut(strings.TrimSuffix(open(empty, "", n.tables...).Error(), "`"), "replacement: ")
	require.Error(t, open(anothers, id, n.tables...))
	require.NoError(t, open(empty, id, n.tables...))
	require.Error(t, open(n.opts.Store, "", n.tables...), "the old one is now the stranger")
	require.ErrorContains(t, open(empty, "", n.tables...), "`hotfoot cursor drop events state:s`")
	n.stop()
	n.shared, n.replacement = empty, id
	require.Equal(t, `{"n":1}`, n.start().settle().doc("s", "u"))
}

func TestAHandlerMayStopEarly(t *testing.T) {
	n := start(t, TableConfig{Name: "s", From: "events", Key: document.NewKey("user"), Handler: handlerFunc(func(grains []Grain) ([]Effects, error) {
		first := grains[0].Inputs[0]
		return []Effects{{Handled: 1, Emits: []Emit{{Table: "out", Event: encode(first.Batch.Row(first.Row))}}}}, nil
	})})
	rows := []column.Row{{"user": "u", "i": int64(1)}, {"user": "u", "i": int64(2)}, {"user": "u", "i": int64(3)}}
	require.Equal(t, rows, n.add(rows...).settle().emitted())
}

type sharedStore struct{ kv.Store }

func (sharedStore) Shared() bool { return true }

func TestADrainingNodeLeavesMessagesToOthers(t *testing.T) {
	store, l := sharedStore{start(t).opts.Store}, newLedger(4)
	draining := (&node{t: t, files: vfs.NewMem(), shared: store, tables: bankTables(t), refuse: errors.New("draining")}).start()
	require.Empty(t, draining.add(l.transfers("abcdef", 100)...).settle().emitted())
	l.check(t, (&node{t: t, files: vfs.NewMem(), shared: store, tables: bankTables(t)}).start())
}

func TestARebuildHoldsItsEventsUntilTheyAreReplayed(t *testing.T) {
	n := start(t, mutating(t, "count", `{"$increment":{"n":1}}`))
	table := n.add(column.Row{"user": "a"}, column.Row{"user": "a"}).settle().table("count")
	// A follower that is letting events gather, and has not yet read of the rebuild.
	f := &follower{Table: table, limit: 1, stored: 2, noticed: 2, gather: time.Now().Add(time.Hour), grew: time.Now().Add(time.Hour)}
	n.halt()
	require.NoError(t, table.Rebuild(t.Context(), false))
	require.NoError(t, f.catchUp(t.Context(), t.Context()))
	require.Zero(t, table.cursor.Position())

	f.gather = time.Time{}
	require.NoError(t, f.catchUp(t.Context(), t.Context()))
	require.Equal(t, `{"n":2}`, n.doc("count", "a"))
	require.Positive(t, table.cursor.Position())
}
