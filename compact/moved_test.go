package compact

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/sink/files"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
	"github.com/hotfootdb/hotfoot/storage/bucketlog/buckettest"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

func TestALogsNewOwnerWaitsUntilItSeesTheFolder(t *testing.T) {
	logs, shared, mount := buckettest.New(), t.TempDir(), filepath.Join(t.TempDir(), "lake")
	open := func(take *bucketlog.Head, dir string) (*storage.Store, *Delivery) {
		store := storagetest.OpenWith(t, storage.Options{
			Dir: "/data", FS: vfs.NewMem(), Bucket: logs, Take: take, Tables: []storage.TableConfig{{Name: "events", Cursors: []string{"lake"}}},
		})
		folder, err := files.New(config.Sink{File: &config.FileSink{Dir: dir}})
		require.NoError(t, err)
		d, err := Open(store, "events", Sink{Name: "lake", Store: folder, Encoder: config.Parquet}, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		return store, d
	}
	first, d := open(nil, shared)
	storagetest.Add(t, first, "events", numbered(0, 3)...)
	require.NoError(t, d.Drain(t.Context()))
	storagetest.Add(t, first, "events", numbered(3, 5)...)

	_, d = open(new(first.Head()), mount)
	require.ErrorContains(t, d.Drain(t.Context()), mount+" on this node is not the folder")
	require.NoDirExists(t, mount)
	require.NoError(t, os.Symlink(shared, mount))
	require.NoError(t, d.Drain(t.Context()))
	require.EqualValues(t, 2, d.Status().Rows)
}
