//go:build integration

package datafile

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// folder is a Store that counts the bytes that it gives.
type folder struct {
	dir   string
	bytes int
}

func (f *folder) ReadAt(_ context.Context, path string, p []byte, offset int64) error {
	file, err := os.Open(filepath.Join(f.dir, path))
	if err != nil {
		return err
	}
	defer file.Close()
	f.bytes += len(p)
	_, err = file.ReadAt(p, offset)
	return err
}

func TestFilesOfAnotherWriter(t *testing.T) {
	const rows = 280_000
	store := &folder{dir: t.TempDir()}
	testenv.Python(t, "testdata/write.py", store.dir, strconv.Itoa(rows))
	open := func(cache *Cache, name string) (*File, int) {
		info, err := os.Stat(filepath.Join(store.dir, name+".parquet"))
		require.NoError(t, err)
		f, err := cache.Open(t.Context(), store, info.Name(), info.Size())
		require.NoError(t, err)
		return f, int(info.Size())
	}
	all := Scan{Sources: map[string]Source{"tags": {Fields: []Field{{8, column.JSON}}}}, Columns: column.Schema{
		{Name: "n", Type: column.Int64}, {Name: "text", Type: column.String}, {Name: "amount", Type: column.Float64},
		{Name: "at", Type: column.Timestamp}, {Name: "small", Type: column.Int64}, {Name: "added", Type: column.Bool},
	}}
	for i, f := range all.Columns {
		all.Sources[f.Name] = Source{Fields: []Field{{i + 1, f.Type}}}
	}
	// read checks every value, and starts again within every third batch, as a page of a split may.
	read := func(f *File, q Scan) (numbers []int64) {
		s := f.Scan(q)
		for batches := 1; ; batches++ {
			b, err := s.Next()
			if err == io.EOF { //nolint:errorlint // as Next returns it
				s.Close()
				return numbers
			}
			require.NoError(t, err)
			used := b.Rows
			if batches%3 == 0 {
				used /= 2
			}
			for i, n := range b.Columns[0].Ints[:used] {
				text, amount, small := &b.Columns[1], b.Columns[2].Floats[i], &b.Columns[4]
				want := n
				if n < rows/2 {
					want %= 10
				}
				if text.IsNull(i) != (n%7 == 0) || n%7 != 0 && string(text.Bytes(i)) != fmt.Sprint("text ", want) ||
					math.IsNaN(amount) != (n == 5) || n != 5 && amount != float64(n)/4 || b.Columns[3].Ints[i] != n*1000 ||
					small.IsNull(i) != (n%3 != 0) || n%3 == 0 && small.Ints[i] != n%100 || !b.Columns[5].IsNull(i) || s.Row(i) != n {
					t.Fatalf("%s, row %d: got %v", f.path, n, b.Row(i))
				}
				numbers = append(numbers, n)
			}
			if used < b.Rows {
				q.Row = s.Rest(used)
				s.Close()
				s = f.Scan(q)
			}
		}
	}

	deletes, _ := open(nil, "deletes")
	deleted, err := deletes.AppendDeleted([]int64{0, 7}, "b")
	require.NoError(t, err)
	require.Equal(t, []int64{0, 7, 40_000, rows - 1}, deleted)
	var kept []int64
	for n := range int64(rows) {
		if !slices.Contains(deleted, n) {
			kept = append(kept, n)
		}
	}
	for _, name := range []string{"large", "v2", "groups"} {
		cache := NewCache(1 << 20)
		f, _ := open(cache, name)
		first, second := all, all
		first.Deleted, first.To, second.Deleted, second.From = deleted, 100_000, deleted, 100_000
		require.True(t, slices.Equal(kept, append(read(f, first), read(f, second)...)), name)
		require.LessOrEqual(t, cache.Size(), int64(1<<20))
	}

	one := all
	one.Filter = column.Filter{{Column: "n", Type: column.Int64, Ranges: []column.Range{column.Point(column.Scalar{Int: 200_000})}}}
	cache := NewCache(64 << 20)
	store.bytes = 0
	f, size := open(cache, "groups")
	require.Equal(t, []int64{200_000}, read(f, one))
	require.Less(t, store.bytes, size/8, "one row group of twenty")
	store.bytes = 0
	f, _ = open(cache, "groups")
	require.Equal(t, []int64{200_000}, read(f, one))
	require.Zero(t, store.bytes, "it is all in the cache")
	one.Keep = true
	fetched := cache.Size()
	for range 2 {
		require.Equal(t, []int64{200_000}, read(f, one))
		require.Greater(t, cache.Size(), fetched+rows/20*8, "and now so are the decoded columns")
	}
	cache.Purge()
	require.Zero(t, cache.Size())

	one.Filter = column.Filter{{Column: "amount", Type: column.Float64, Ranges: []column.Range{column.Point(column.Scalar{Float: -1})}}}
	require.Equal(t, []int64{5}, read(f, one), "every domain admits NaN, which pyarrow leaves out of its bounds")

	all.Columns = column.Schema{{Name: "tags", Type: column.JSON}}
	_, err = f.Scan(all).Next()
	require.ErrorContains(t, err, "groups.parquet: parquet: field 8 is a list")
	f, _ = open(nil, "anonymous")
	_, err = f.Scan(all).Next()
	require.ErrorContains(t, err, "no field ids")
	_, err = f.AppendDeleted(nil, "b")
	require.ErrorContains(t, err, "not a file of position deletes")
}
