package kv

import (
	"bytes"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/hotfootdb/hotfoot/storage/vfs"
)

func openPebble(t *testing.T, files vfs.FS, dir string) Store {
	s, err := OpenPebble(files, dir, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func TestPebble(t *testing.T) {
	conform(t, func(t *testing.T) (Store, Store) {
		s := openPebble(t, vfs.NewMem(), "/data/state")
		return s, s
	})
}

func put(t *testing.T, s Store, key, value string) {
	require.NoError(t, s.Update(t.Context(), []string{"l"}, func(tx Tx) error {
		tx.Put([]byte(key), []byte(value))
		return nil
	}))
}

func get(t *testing.T, r Reader, key string) string {
	value, err := One(t.Context(), r, []byte(key))
	require.NoError(t, err)
	return string(value)
}

// conform tests what every store promises. open returns an empty store as two nodes see it.
func conform(t *testing.T, open func(*testing.T) (Store, Store)) {
	t.Run("it behaves as a sorted map", func(t *testing.T) {
		a, b := open(t)
		behavesAsAMap(t, a, b)
	})
	t.Run("a failed transaction writes nothing, and none reads its own writes", func(t *testing.T) {
		s, _ := open(t)
		failure := errors.New("no")
		require.ErrorIs(t, s.Update(t.Context(), []string{"l"}, func(tx Tx) error {
			tx.Put([]byte("k"), []byte("v"))
			require.Empty(t, get(t, tx, "k"))
			return failure
		}), failure)
		require.Empty(t, get(t, s, "k"))
	})
	t.Run("a snapshot stands still", func(t *testing.T) {
		a, b := open(t)
		put(t, a, "k", "1")
		snapshot, err := a.Snapshot(t.Context())
		require.NoError(t, err)
		defer snapshot.Close()
		put(t, b, "k", "2")
		require.Equal(t, "1", get(t, snapshot, "k"))
		require.Equal(t, "2", get(t, a, "k"))
	})
	t.Run("a page is bounded in bytes", func(t *testing.T) {
		s, _ := open(t)
		for _, key := range []string{"k1", "k2", "k3"} {
			put(t, s, key, string(make([]byte, PageBytes/2)))
		}
		pairs, more, err := s.Scan(t.Context(), Prefix([]byte("k"), 10))
		require.NoError(t, err)
		require.True(t, more)
		require.Len(t, pairs, 2)
	})
	t.Run("transactions under one lock take turns", func(t *testing.T) {
		a, b := open(t)
		var all errgroup.Group
		for i := range 100 {
			all.Go(func() error {
				return []Store{a, b}[i%2].Update(t.Context(), []string{"l"}, func(tx Tx) error {
					value, err := One(t.Context(), tx, []byte("n"))
					n, _ := strconv.Atoi(string(value))
					tx.Put([]byte("n"), []byte(strconv.Itoa(n+1)))
					return err
				})
			})
		}
		require.NoError(t, all.Wait())
		require.Equal(t, "100", get(t, b, "n"))
	})
	t.Run("transactions under other locks do not wait", func(t *testing.T) {
		a, b := open(t)
		require.NoError(t, a.Update(t.Context(), []string{"other"}, func(Tx) error {
			put(t, b, "k", "1")
			return nil
		}))
	})
}

func behavesAsAMap(t *testing.T, writer, reader Store) {
	rng, model := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	key := func() []byte { return []byte{0, 'a', 0xff, 0, 0xff, 'b'}[rng.IntN(3):][:1+rng.IntN(4)] }
	for round := range 100 {
		require.NoError(t, writer.Update(t.Context(), []string{"l"}, func(tx Tx) error {
			for i := range 6 {
				switch k, to := key(), key(); {
				case rng.IntN(4) > 0:
					model[string(k)] = fmt.Sprint(round, i)
					tx.Put(k, []byte(model[string(k)]))
				case rng.IntN(2) > 0 || bytes.Compare(k, to) >= 0:
					delete(model, string(k))
					tx.Delete(k)
				default:
					maps.DeleteFunc(model, func(m, _ string) bool { return m >= string(k) && m < string(to) })
					tx.DeleteRange(k, to)
				}
			}
			return nil
		}))
		keys, got := [][]byte{key(), key(), key(), key()}, make([]string, 4)
		require.NoError(t, reader.Get(t.Context(), keys, func(i int, value []byte) error {
			got[i] = string(value)
			return nil
		}))
		for i, k := range keys {
			require.Equal(t, model[string(k)], got[i])
		}
		r := Range{From: key(), To: key(), Reverse: round%2 == 0, Limit: 1 + rng.IntN(5)}
		var want []Pair
		for _, k := range slices.Sorted(maps.Keys(model)) {
			if k >= string(r.From) && k < string(r.To) {
				want = append(want, Pair{[]byte(k), []byte(model[k])})
			}
		}
		if r.Reverse {
			slices.Reverse(want)
		}
		pairs, more, err := reader.Scan(t.Context(), r)
		require.NoError(t, err)
		require.Equal(t, want[:min(len(want), r.Limit)], pairs)
		require.Equal(t, len(want) > r.Limit, more)
	}
}

func TestPebbleShowsNothingBeforeItsSync(t *testing.T) {
	files := vfs.NewMem()
	s := openPebble(t, files, "/state")
	syncing, resume := make(chan struct{}), make(chan struct{})
	var once sync.Once
	files.SetFault(func(op, _ string) error {
		if op == "sync" {
			once.Do(func() { close(syncing); <-resume })
		}
		return nil
	})
	var writer errgroup.Group
	writer.Go(func() error {
		return s.Update(t.Context(), []string{"l"}, func(tx Tx) error { tx.Put([]byte("k"), []byte("v")); return nil })
	})
	<-syncing
	during := get(t, s, "k")
	close(resume)
	require.NoError(t, writer.Wait())
	require.Empty(t, during)
	require.Equal(t, "v", get(t, s, "k"))
}

func TestPebbleKeepsCommitsThroughPowerCuts(t *testing.T) {
	rng, files := rand.New(rand.NewPCG(3, 4)), vfs.NewMem()
	for i := range 6 {
		s := openPebble(t, files, "/data/state")
		if i > 0 {
			require.Equal(t, strconv.Itoa(i-1), get(t, s, "k"))
		}
		for range i % 3 * 3 { // enough to flush, and to reuse a log
			put(t, s, "large", string(make([]byte, 1<<20)))
		}
		put(t, s, "k", strconv.Itoa(i))
		files = files.Crash(rng)
	}
}

func TestPebbleReopensOnARealDisk(t *testing.T) {
	dir := t.TempDir() + "/state"
	s, err := OpenPebble(vfs.OS, dir, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	put(t, s, "k", "v")
	require.NoError(t, s.Close())
	require.Equal(t, "v", get(t, openPebble(t, vfs.OS, dir), "k"))
}

func TestPebbleIsCheckedForDamage(t *testing.T) {
	sound := t.TempDir()
	for round := range 2 { // opening it again moves the first round from the log to a table
		s, err := OpenPebble(vfs.OS, sound, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		for i := range 20 {
			put(t, s, fmt.Sprint(round, i), strings.Repeat(cryptorand.Text(), 200))
		}
		require.NoError(t, s.Close())
	}
	require.NoError(t, CheckPebble(vfs.OS, sound))

	flip := func(name string) error {
		data, err := os.ReadFile(name)
		require.NoError(t, err)
		data[len(data)/10] ^= 1
		return os.WriteFile(name, data, 0o600)
	}
	for _, c := range []struct {
		files  string
		damage func(name string) error
	}{{"*.sst", flip}, {"*.sst", os.Remove}, {"*.log", flip}, {"MANIFEST-*", os.Remove}, {"marker.manifest.*", os.Remove}} {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(sound)))
		names, err := filepath.Glob(filepath.Join(dir, c.files))
		require.NoError(t, err)
		require.NoError(t, c.damage(names[len(names)-1]))
		require.Error(t, CheckPebble(vfs.OS, dir), c.files)
	}
}

func TestABadConnectionStringIsNotRepeated(t *testing.T) {
	_, err := OpenPostgres(t.Context(), "postgres://u:hunter2 x@127.0.0.1:port/db")
	require.Error(t, err)
	require.NotContains(t, err.Error(), "hunter2")
}
