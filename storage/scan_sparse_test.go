package storage_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/bench/workload"
	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
)

func TestASparseScanGivesTheSameRowsInFewCells(t *testing.T) {
	r, clicks, rng := newRig(t, events), workload.New(1), rand.New(rand.NewPCG(1, 2))
	for i := range 2 { // a segment, and then a memtable
		_, err := r.Commit(t.Context(), storage.Write{Rows: []storage.Rows{{Table: "events", Batch: workload.Sparse(clicks.Batch(300), rng)}}})
		require.NoError(t, err)
		if i == 0 {
			r.restart()
		}
	}
	table := r.Table("events")
	columns := append(column.Schema{{Name: column.PositionName, Type: column.Int64}, {Name: "absent", Type: column.Bool}}, table.Schema()...)
	columns[columns.Index("status_5")].Type = column.Float64
	commonest := column.Filter{{Column: "event", Type: column.String, Ranges: []column.Range{column.Point(column.Scalar{Bytes: []byte(workload.EventName(0))})}}}
	for _, q := range []storage.Scan{{To: 600}, {From: 100, To: 500, Ordered: true}, {From: 100, To: 600, Filter: commonest}} {
		q.Columns = columns
		want, err := storagetest.Read(table, q)
		require.NoError(t, err)
		require.NotEmpty(t, want)
		q.Sparse = true
		got, err := storagetest.Read(table, q)
		require.NoError(t, err)
		require.Equal(t, want, got)

		scanner := table.Scan(q)
		b, err := scanner.Next()
		require.NoError(t, err)
		require.Less(t, b.Cells(), 20*b.Rows)
		scanner.Close()
	}

	columns[columns.Index("city_2")].Type = column.Int64
	_, err := storagetest.Read(table, storage.Scan{To: 600, Columns: columns, Sparse: true})
	require.ErrorIs(t, err, storage.ErrCast)
}
