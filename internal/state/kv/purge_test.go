package kv_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

func TestPurgeLeavesNoBytesOfWhatWasDeleted(t *testing.T) {
	secret, disk := []byte("zq7-Xk2@wv9.Jf4"), vfs.NewMem()
	store, err := kv.OpenPebble(disk, "/state", slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	update := func(change func(kv.Tx)) {
		require.NoError(t, store.Update(t.Context(), []string{"l"}, func(tx kv.Tx) error { change(tx); return nil }))
	}
	held := func() bool {
		names, _ := disk.List("/state")
		for _, name := range names {
			if data, _ := vfs.ReadFile(disk, "/state/"+name); bytes.Contains(data, secret) { // Pebble may just have removed it
				return true
			}
		}
		return false
	}
	for round := range 4 {
		update(func(tx kv.Tx) { tx.Put(fmt.Append(nil, "a", round), make([]byte, 4000>>round)) })
		update(func(tx kv.Tx) { tx.Put([]byte("p1"), secret) })
		if round%2 == 1 { // it is then in a table as well
			require.NoError(t, kv.Purge(t.Context(), store, []byte("p"), []byte("q")))
		}
		require.True(t, held())
		update(func(tx kv.Tx) { tx.Delete([]byte("p1")) })
		require.NoError(t, kv.Purge(t.Context(), store, []byte("p"), []byte("q")))
		require.Eventually(t, func() bool { return !held() }, time.Minute, time.Millisecond)
	}
	update(func(tx kv.Tx) { tx.Put([]byte("a4"), []byte{1}) })
	after := disk.Crash(nil)
	require.NoError(t, store.Close())
	store, err = kv.OpenPebble(after, "/state", slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer store.Close()
	pairs, _, err := store.Scan(t.Context(), kv.Prefix([]byte("a"), 10))
	require.NoError(t, err)
	require.Len(t, pairs, 5)
}
