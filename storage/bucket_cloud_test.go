//go:build integration

package storage_test

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/internal/bucket"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/test/testenv/cloud"
)

func TestALogChangesHandsInEachKindOfBucket(t *testing.T) {
	for scheme, start := range map[string]func(*testing.T) ([]string, cloud.Bucket){
		bucket.S3: func(t *testing.T) ([]string, cloud.Bucket) {
			s := cloud.StartMinIO(t)
			return s.Env, s.NewBucket("logs")
		},
		bucket.GCS: func(t *testing.T) ([]string, cloud.Bucket) { s := cloud.StartGCS(t); return s.Env, s.NewBucket("logs") },
		bucket.Azure: func(t *testing.T) ([]string, cloud.Bucket) {
			s := cloud.StartAzurite(t, "one")
			return s.Env, s.NewBucket("one", "logs")
		},
	} {
		t.Run(scheme, func(t *testing.T) {
			env, backend := start(t)
			cloud.Setenv(t, env...)
			changeHands(t, new(bucket.Client).Open(bucket.Location{Scheme: scheme, Bucket: "logs", Key: "cluster"}), backend)
		})
	}
}

func changeHands(t *testing.T, b *bucket.Bucket, backend cloud.Bucket) {
	options := func(take *bucketlog.Head) storage.Options {
		return storage.Options{Dir: t.TempDir(), Tables: []storage.TableConfig{events}, Bucket: b, Take: take}
	}
	noise := make([]byte, 9<<20) // more than a sink would send in one part
	for i := range noise {
		noise[i] = byte('0' + rand.IntN(64))
	}
	want := append(numbered(0, 10), row{"noise": string(noise[:len(noise)/2])}, row{"noise": string(noise[len(noise)/2:])})
	first := storagetest.OpenWith(t, options(nil))
	storagetest.Add(t, first, "events", want[:5]...)
	require.NoError(t, first.Flush())
	storagetest.Add(t, first, "events", want[5:]...)

	heads, err := bucketlog.Heads(t.Context(), b)
	require.NoError(t, err)
	require.Len(t, heads, 1)
	var racers sync.WaitGroup
	winners := make(chan *storage.Store, 4)
	for range cap(winners) {
		opts := options(&heads[0])
		racers.Go(func() {
			if s, err := storage.Open(opts); err == nil {
				winners <- s
			} else if !errors.Is(err, bucketlog.ErrChanged) {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	require.Len(t, winners, 1)
	second := <-winners

	_, err = first.Commit(t.Context(), storage.Write{Marks: keyed("late")})
	_, deposed := errors.AsType[*bucketlog.DeposedError](err)
	require.True(t, deposed, "%v", err)
	require.NoError(t, second.Close())
	for name := range backend.Files() {
		require.NotContains(t, name, "/wal/", "a hand-over leaves nothing to replay")
	}

	third := storagetest.OpenWith(t, options(new(second.Head())))
	require.True(t, reflect.DeepEqual(want, storagetest.Rows(t, third.Table("events"))), "the rows, which are too long to print")
	require.NoError(t, third.Table("events").Truncate(false))
	require.NoError(t, third.Retire())
	require.Len(t, backend.Files(), 1, "only the head")
}
