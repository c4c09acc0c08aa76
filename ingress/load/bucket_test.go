package load

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/ingress/claim/claimtest"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
)

func TestWithABucketALoadGoesOnFromWhereAnyNodeLeftIt(t *testing.T) {
	var cluster claimtest.Cluster
	var loaders []*Loader
	var tables []*storage.Table
	for range 3 {
		l, table := newLoader(t)
		require.NoError(t, table.Truncate(true)) // so that each has an epoch of its own
		loaders, tables = append(loaders, l), append(tables, table)
	}
	const rows = 2*chunk + 100
	file := counting(rows)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := loaders[0].text(ctx, "f", file, Request{Report: func(p Progress) { // in small chunks, before the bucket is turned on
		if p.Stored > 0 {
			cancel()
		}
	}})
	require.ErrorIs(t, err, context.Canceled)
	for _, l := range loaders {
		l.pipeline.Claims = cluster.Join(l.store).Claims
	}
	everywhere := func(loaders []*Loader) (stored int64) {
		var loading sync.WaitGroup
		for _, l := range loaders {
			loading.Go(func() {
				_, err := l.text(t.Context(), "f", file, Request{})
				assert.NoError(t, err)
			})
		}
		loading.Wait()
		return count(tables[0]) + count(tables[1]) + count(tables[2])
	}

	require.EqualValues(t, rows, everywhere(loaders[1:]))
	var numbers []int64
	for _, table := range tables {
		for _, row := range storagetest.Rows(t, table) {
			numbers = append(numbers, row["n"].(int64))
		}
	}
	require.True(t, slices.IsSorted(numbers) && len(slices.Compact(numbers)) == rows)
	require.EqualValues(t, rows, everywhere(loaders))

	commits := -1
	_, err = loaders[0].text(t.Context(), "f", file, Request{Again: true, Report: func(Progress) { commits++ }})
	require.NoError(t, err)
	require.Equal(t, 1, commits, "batches are gathered for the bucket")
	require.EqualValues(t, 2*rows, everywhere(loaders))

	for _, table := range tables {
		require.NoError(t, table.Truncate(true))
	}
	require.EqualValues(t, rows, everywhere(loaders))
}

func TestOnlySmallFilesForABucketExceedASendersLimit(t *testing.T) {
	for _, c := range []struct {
		bucket     bool
		size, held int
	}{{true, smallBytes, 0}, {true, smallBytes + 1, 1}, {false, 1, 1}} {
		small, slots := NewSmallFiles(c.bucket), make(chan struct{}, 1)
		slots <- struct{}{}
		slot := small.Take(slots)
		slot.Size(int64(c.size))
		slot.Size(int64(c.size)) // as after a retry
		require.Len(t, slots, c.held)
		slot.Release()
		require.Zero(t, len(slots)+len(small))
	}
}
