package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

var plusOne = []Change{{Key: "k", Mutation: []byte(`{"$increment":{"n":1}}`)}}

func TestABatchAppliesWholeOrNotAtAll(t *testing.T) {
	n := start(t, TableConfig{Name: "c"})
	n.mutate("c", "text", `{"$set":{"n":"x"}}`)
	_, err := n.table("c").Mutate(t.Context(), []Change{plusOne[0], {Key: "text", Mutation: plusOne[0].Mutation}}, WriteOptions{})
	require.ErrorIs(t, err, ErrFailed)
	require.ErrorContains(t, err, `change 1, key "text"`)
	require.Empty(t, n.doc("c", "k"))

	results, err := n.table("c").Mutate(t.Context(), []Change{
		plusOne[0], plusOne[0], {Key: "k", Delete: true, Condition: []byte(`{"$eq":{"n":1}}`)}, {Key: "text", Delete: true}, {Key: "none", Delete: true},
	}, WriteOptions{Documents: true})
	require.NoError(t, err)
	require.Equal(t, []Result{{true, []byte(`{"n":1}`)}, {true, []byte(`{"n":2}`)}, {false, []byte(`{"n":2}`)}, {true, nil}, {false, nil}}, results)
	require.Empty(t, n.doc("c", "text"))
}

func TestBadRequestsAreRefused(t *testing.T) {
	table := start(t, TableConfig{Name: "c"}).table("c")
	for _, changes := range [][]Change{
		{{Key: "k"}}, {{Key: "\xff", Delete: true}}, {{Key: strings.Repeat("k", MaxKeyBytes+1), Delete: true}},
		{{Key: "k", Delete: true, Mutation: []byte(`{}`)}}, {{Key: "k", Delete: true, Condition: []byte(`1`)}}, make([]Change, MaxChanges+1),
	} {
		_, err := table.Mutate(t.Context(), changes, WriteOptions{})
		require.ErrorIs(t, err, ErrInvalid)
	}
	_, err := table.Call(t.Context(), "k", "a", nil, "")
	require.ErrorContains(t, err, "no handler")
	require.ErrorIs(t, table.Rebuild(t.Context(), true), ErrInvalid)
}

func TestAnIdempotencyKeyAppliesOnceUntilItExpires(t *testing.T) {
	clock := storage.NewManualClock(time.Unix(2e9, 0))
	n := (&node{t: t, files: vfs.NewMem(), clock: clock, tables: []TableConfig{{Name: "c"}}}).start()
	repeat := func() error {
		results, err := n.table("c").Mutate(t.Context(), plusOne, WriteOptions{IdempotencyKey: "once", Documents: true})
		if err == nil && string(results[0].Document) != `{"n":1}` {
			err = errors.New("it was applied again")
		}
		return err
	}
	var all errgroup.Group
	for range 20 {
		all.Go(repeat)
	}
	require.NoError(t, all.Wait())
	_, err := n.table("c").Mutate(t.Context(), append(plusOne, plusOne...), WriteOptions{IdempotencyKey: "once"})
	require.ErrorIs(t, err, ErrKeyReused)

	n.stop()
	clock.Advance(24 * time.Hour) // an outage uses up none of its time
	require.NoError(t, func() error { n.start(); return repeat() }())
	restarted := clock.Now()
	require.Eventually(t, func() bool { clock.Advance(time.Minute); return repeat() != nil }, patience, time.Millisecond)
	require.Greater(t, clock.Now().Sub(restarted), KeepReceipts)
	require.Equal(t, `{"n":2}`, n.doc("c", "k"))
}

func TestActionsReplyAndFailOneByOne(t *testing.T) {
	n := start(t, scripted(t, "s", `
		function action_take(grain, n)
			grain.value.left = (grain.value.left or 100) - n
			grain.maps.taken:put(grain.value.left, n)
			if n % 2 == 1 then error("odd") end
			return {left = grain.value.left}
		end
		function action_look(grain) return grain.value.left end`))
	require.Equal(t, "null", n.call("s", "k", "look", ""))
	require.Empty(t, n.doc("s", "k"))
	var all errgroup.Group
	for i := range 40 {
		all.Go(func() error {
			_, err := n.table("s").Call(t.Context(), "k", "take", fmt.Append(nil, 1+i%2), "")
			if errors.Is(err, ErrFailed) != (i%2 == 0) {
				return fmt.Errorf("call %d gave %w", i, err)
			}
			return nil
		})
	}
	require.NoError(t, all.Wait())
	require.Equal(t, `{"left":58}`, n.call("s", "k", "take", "2"))
	taken, _, err := n.table("s").ScanMap(t.Context(), "k", "taken", Range{})
	require.NoError(t, err)
	require.Len(t, taken, 21)
	_, err = n.table("s").Call(t.Context(), "k", "nothing", nil, "")
	require.ErrorContains(t, err, "no function action_nothing")
	require.Empty(t, n.parked("s"))

	_, err = n.table("s").Mutate(t.Context(), []Change{{Key: "k", Delete: true}}, WriteOptions{})
	require.NoError(t, err)
	names, _, err := n.table("s").MapNames(t.Context(), "k", 10)
	require.NoError(t, err)
	require.Empty(t, names)
}

func TestAViewReturnsEachKeyOnceWhereverItIsCut(t *testing.T) {
	n := start(t, mutating(t, "s", `{"$increment":{"n":1}}`))
	var rows []column.Row
	for i := range 5000 {
		rows = append(rows, column.Row{"user": fmt.Sprintf("%04d", i)})
	}
	view := n.add(rows...).settle().table("s").View()
	read := func(filter column.Filter, step int) (keys []string) {
		for rest := []byte(nil); ; {
			r := view.Rows(t.Context(), 0, filter, rest)
			batch, err := r.Next()
			if err != nil {
				require.EqualError(t, err, "EOF")
				return keys
			}
			used := min(step, batch.Rows)
			for row := range used {
				keys = append(keys, string(batch.Columns[0].Bytes(row)))
			}
			rest = r.Rest(used)
		}
	}
	require.Len(t, read(nil, 4096), 5000)
	bound := func(key string, inclusive bool) column.Bound {
		return column.Bound{Value: column.Scalar{Bytes: []byte(key)}, Bounded: true, Inclusive: inclusive}
	}
	point := func(key string) column.Range { return column.Range{Low: bound(key, true), High: bound(key, true)} }
	filter := column.Filter{{Column: KeyColumn, Type: column.String, Ranges: []column.Range{
		{High: bound("0001", false)}, point("0005"), point("0005x"), point("0006"),
		{Low: bound("0010", false), High: bound("0012", true)}, point("0012x"), {Low: bound("4999", true)},
	}}}
	for _, step := range []int{1, 2, 100} {
		require.Equal(t, []string{"0000", "0005", "0006", "0011", "0012", "4999"}, read(filter, step))
	}
	require.NoError(t, n.table("s").Rebuild(t.Context(), false))
	_, err := view.Rows(t.Context(), 0, nil, nil).Next()
	require.ErrorContains(t, err, "rebuilt during the query")
}

// unanswered is a store whose commits happen, but are never answered.
type unanswered struct{ kv.Store }

func (u unanswered) Update(ctx context.Context, lock []string, change func(kv.Tx) error) error {
	err := u.Store.Update(ctx, lock, change)
	<-ctx.Done()
	return cmp.Or(err, ctx.Err())
}

func TestAGroupIsNotRunAgainWhenItsCommitTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := storagetest.Open(t)
		store, err := kv.OpenPebble(events.FS(), "/data/state", slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		defer store.Close()
		engine, err := New(t.Context(), Options{Events: events, Store: store, Tables: []TableConfig{{Name: "c"}}})
		require.NoError(t, err)
		require.NoError(t, engine.Tables()[0].split(t.Context()))
		engine.opts.Store = unanswered{store}
		parsed, err := plusOne[0].parse()
		require.NoError(t, err)
		var group []*request
		for range 2 {
			group = append(group, &request{ctx: t.Context(), parts: engine.Tables()[0].all(), changes: []change{parsed}, done: make(chan struct{})})
		}
		engine.Tables()[0].commit(t.Context(), group, (*round).mutate)
		require.ErrorIs(t, group[1].err, context.Canceled)
		doc, err := engine.Tables()[0].Get(t.Context(), "k")
		require.NoError(t, err)
		require.Equal(t, `{"n":2}`, string(doc))
	})
}
