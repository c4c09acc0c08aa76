package kv

import (
	"bytes"
	"crypto/rand"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/storage/vfs"
)

func tryPut(t *testing.T, s Store, key string, value []byte) error {
	return s.Update(t.Context(), []string{"l"}, func(tx Tx) error {
		tx.Put([]byte(key), value)
		return nil
	})
}

func requireValue(t *testing.T, s Store, key, want string) {
	t.Helper()
	got, err := One(t.Context(), s, []byte(key))
	require.NoError(t, err)
	require.Equal(t, want, string(got))
}

func TestFullDiskRefusesCommitsAndOpensForReading(t *testing.T) {
	t.Parallel()
	files := vfs.NewMem()
	s := openPebble(t, files, "/data/state")
	put(t, s, "a", "1")
	files.SetCapacity(1)
	require.ErrorIs(t, tryPut(t, s, "a", []byte("2")), ErrFull)
	requireValue(t, s, "a", "1")

	files = files.Crash(nil)
	files.SetCapacity(1)
	s = openPebble(t, files, "/data/state")
	requireValue(t, s, "a", "1")
	require.ErrorIs(t, tryPut(t, s, "a", []byte("2")), ErrFull)
	before, err := s.Snapshot(t.Context())
	require.NoError(t, err)
	defer before.Close()

	files.SetCapacity(1 << 30)
	put(t, s, "b", "3")
	requireValue(t, s, "a", "1")
	old, err := One(t.Context(), before, []byte("a"))
	require.NoError(t, err)
	require.Equal(t, "1", string(old))
	requireValue(t, openPebble(t, files.Crash(nil), "/data/state"), "b", "3")
}

func TestStoreIsMadeOnADiskThatIsNearlyFull(t *testing.T) {
	files := vfs.NewMem()
	files.SetCapacity(10 << 20)
	require.NoError(t, files.MkdirAll("/data"))
	require.NoError(t, vfs.WriteFile(files, "/data/ballast", make([]byte, 10<<20-2*setupBytes)))
	s := openPebble(t, files, "/data/state")
	require.ErrorIs(t, tryPut(t, s, "a", []byte("1")), ErrFull)
	require.NoError(t, s.Update(t.Context(), []string{SetupLock}, func(tx Tx) error {
		tx.Put([]byte("id"), []byte("1"))
		return nil
	}))
	requireValue(t, s, "id", "1")
}

// refusing makes writes to some files fail for lack of room, although the volume seems to have it, until it is cleared.
func refusing(files *vfs.Mem, part string) *atomic.Bool {
	var full atomic.Bool
	full.Store(true)
	files.SetFault(func(op, name string) error {
		if full.Load() && (op == "write" || op == "create") && strings.Contains(name, part) {
			return syscall.ENOSPC
		}
		return nil
	})
	return &full
}

func TestCommitThatMeetsAFullDiskEndsWhenThereIsRoom(t *testing.T) {
	t.Parallel()
	files := vfs.NewMem()
	s := openPebble(t, files, "/data/state")
	put(t, s, "a", "1")
	full := refusing(files, ".log")
	require.ErrorIs(t, tryPut(t, s, "a", []byte("2")), ErrFull)
	requireValue(t, s, "a", "1")
	full.Store(false)
	put(t, s, "b", "3")
	requireValue(t, s, "a", "2")
}

func TestCloseDoesNotWaitForRoom(t *testing.T) {
	t.Parallel()
	files := vfs.NewMem()
	s, err := OpenPebble(files, "/data/state", slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	put(t, s, "a", "1")
	full := refusing(files, ".log")
	require.ErrorIs(t, tryPut(t, s, "b", []byte("2")), ErrFull)
	require.NoError(t, s.Close())
	full.Store(false)
	requireValue(t, openPebble(t, files, "/data/state"), "a", "1")
}

func TestFlushThatMeetsAFullDiskIsRetriedQuietly(t *testing.T) {
	t.Parallel()
	for _, file := range []string{".sst", "MANIFEST"} {
		files, log, large := vfs.NewMem(), new(bytes.Buffer), make([]byte, pebbleMemtableBytes/2+1)
		rand.Read(large)
		s, err := OpenPebble(files, "/data/state", slog.New(slog.NewTextHandler(log, nil)))
		require.NoError(t, err)
		full := refusing(files, file)
		require.NoError(t, tryPut(t, s, "a", large))
		for range 2 {
			last := s.(*pebbleStore).disk.failedAt.Load()
			require.Eventually(t, func() bool { return s.(*pebbleStore).disk.failedAt.Load() > last }, time.Minute, time.Millisecond)
		}
		requireValue(t, s, "a", string(large))
		full.Store(false)
		put(t, s, "b", "2")
		require.NoError(t, s.Close())
		require.LessOrEqual(t, strings.Count(log.String(), "\n"), 1)
		requireValue(t, openPebble(t, files, "/data/state"), "a", string(large))
	}
}
