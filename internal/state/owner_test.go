package state

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/storage/bucketlog"
	"github.com/hotfootdb/hotfoot/storage/bucketlog/buckettest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

func TestAFormerOwnerCommitsNothingAndARetiredLogIsForgotten(t *testing.T) {
	for _, retired := range []bool{false, true} {
		other, bucket := start(t), buckettest.New()
		tables := []TableConfig{mutating(t, "s", `{"$increment":{"n":1}}`), {Name: "api"}, rolling(t, "every: 1m, values: {n: count(*)}")}
		open := func(take *bucketlog.Head) *node {
			return (&node{t: t, files: vfs.NewMem(), shared: sharedStore{other.opts.Store}, tables: tables, bucket: bucket, take: take}).start().settle()
		}
		frozen := open(nil).add(visit("u", 1)).settle()
		frozen.halt()
		head, err := bucketlog.ReadHead(t.Context(), bucket, frozen.events.ID())
		require.NoError(t, err)
		adopter := open(&head)
		if retired {
			require.NoError(t, adopter.events.Table("events").Truncate(true))
			require.NoError(t, adopter.events.Retire())
			adopter.halt()
		}
		for _, table := range frozen.Tables() {
			var deposed *bucketlog.DeposedError
			require.ErrorAs(t, table.update(t.Context(), 1, func(*round) error { return nil }), &deposed, table.name)
			h, err := table.readHeader(t.Context(), other.opts.Store, table.all())
			require.NoError(t, err)
			require.Equal(t, retired, h.where(func(p *part) bool { return len(p.Logs) > 0 }) == 0, table.name)
		}
		if retired {
			n := (&node{t: t, files: vfs.NewMem(), shared: other.opts.Store, tables: tables}).start().settle()
			require.Equal(t, `{"n":1}`, n.doc("s", "u"))
			require.ErrorIs(t, n.table("s").Rebuild(t.Context(), false), ErrWouldLose)
		}
	}
}
