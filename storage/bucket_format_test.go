package storage_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/internal/bucket"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
)

// testdata/bucket3 is the objects of a log whose owner was killed, and is never made again. Its checkpoint has a
// segment of two rows. After that, its write-ahead log has a row with a new column and a mark, and a cursor's move.
func TestALogInABucketInFormat3OpensWhole(t *testing.T) {
	objects := t.TempDir()
	require.NoError(t, os.CopyFS(objects, os.DirFS("testdata/bucket3")))
	b := new(bucket.Client).Open(bucket.Location{Scheme: bucket.File, Key: objects})
	heads, err := bucketlog.Heads(t.Context(), b)
	require.NoError(t, err)
	require.Len(t, heads, 1)
	store, err := storage.Open(storage.Options{Dir: t.TempDir(), Tables: []storage.TableConfig{followed}, Bucket: b, Owner: "later", Take: &heads[0]})
	require.NoError(t, err)
	defer store.Close()

	events := store.Table("events")
	require.Equal(t, []row{{"event": "b", "time": int64(2)}, {"event": "a", "time": int64(1)}, {"event": "c", "late": true}}, storagetest.Rows(t, events))
	require.Equal(t, int64(2), events.Cursor("lake").Position())
	require.Equal(t, "plan", string(events.Cursor("lake").State()))
	offset, _ := store.Mark("file")
	require.Equal(t, int64(7), offset)
}
