package state

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// interrupted is a store that takes only so many more transactions.
type interrupted struct {
	kv.Store
	left *int
}

var errInterrupted = errors.New("interrupted")

func (s interrupted) Update(ctx context.Context, locks []string, change func(kv.Tx) error) error {
	if *s.left--; *s.left < 0 {
		return errInterrupted
	}
	return s.Store.Update(ctx, locks, change)
}

// forgetful is a store that loses a key of each page.
type forgetful struct{ kv.Store }

func (s forgetful) Scan(ctx context.Context, r kv.Range) ([]kv.Pair, bool, error) {
	page, more, err := s.Store.Scan(ctx, r)
	return page[1:], more, err
}

func TestAMoveCanBeInterruptedAnywhereAndLeavesOneStoreInUse(t *testing.T) {
	open := func(files vfs.FS) kv.Store {
		store, err := kv.OpenPebble(files, "/data/state", slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		return store
	}
	for steps, done := 0, false; !done; steps++ {
		n, _ := startAtNoon(t, mutating(t, "s", `{"$increment":{"n":1}}`), rolling(t, "every: 1m, values: {n: count(*)}"))
		n.add(column.Row{"user": "u"}).settle().stop()
		from, to, other := open(n.files), open(vfs.NewMem()), open(vfs.NewMem())
		starts := func(store kv.Store) error {
			events := storagetest.OpenWith(t, storage.Options{Dir: "/data", FS: n.files})
			defer events.Close()
			_, err := New(t.Context(), Options{Events: events, Store: store, Tables: []TableConfig{{Name: "c"}}})
			return err
		}
		require.ErrorContains(t, starts(to), "hotfoot state move")
		if steps == 0 {
			_, err := Move(t.Context(), from, forgetful{to})
			require.ErrorContains(t, err, "the copy differs")
		}

		left := steps
		_, err := Move(t.Context(), interrupted{from, &left}, interrupted{to, &left})
		if done = err == nil; !done {
			require.ErrorIs(t, err, errInterrupted)
			require.Error(t, starts(to))
		}
		_, err = Move(t.Context(), from, to)
		require.NoError(t, err)
		require.ErrorContains(t, starts(from), "has been moved")
		_, err = Move(t.Context(), from, other)
		require.ErrorContains(t, err, "another database")
		_, err = Move(t.Context(), other, to)
		require.ErrorContains(t, err, "already holds state")

		n.shared = to
		n.start().add(column.Row{"user": "u"}).settle()
		keys, err := Move(t.Context(), from, to)
		require.NoError(t, err)
		require.Zero(t, keys)
		require.Equal(t, `{"n":2}`, n.doc("s", "u"))
		require.Equal(t, []column.Row{{"time": noon, "n": int64(2)}}, n.groups())
		n.stop()
		require.NoError(t, errors.Join(from.Close(), to.Close(), other.Close()))
	}
}
