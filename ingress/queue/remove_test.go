package queue_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/ingress/queue/queuetest"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
)

func TestRemovingSomeRowsOfAMessageLeavesItsOthersToReplay(t *testing.T) {
	n := queuetest.NewNode(t)
	fixTypes(t, n.Store, column.Int32)
	tally := write(t, n.Pipeline, rejected.JSON, `[{"id":1,"v":0.5},{"id":2},{"id":3,"text":"x"}]`, `{"id":4,"v":0.5}`, `{"id":5,"v":0.5}`)
	rejects, err := queue.OpenRejects(n.Pipeline)
	require.NoError(t, err)
	listed, err := rejects.List(t.Context(), queue.Choice{})
	require.NoError(t, err)
	require.Len(t, tally.Rejected, listed.Waiting)
	require.NoError(t, rejects.RemoveRows(t.Context(), map[string][]int{listed.First[0].ID: {1}, listed.First[1].ID: {0}}))

	fixTypes(t, n.Store, column.Float64)
	summary, err := rejects.Replay(t.Context(), queue.Choice{})
	require.NoError(t, err)
	require.Zero(t, summary.Waiting)
	require.Equal(t, []int64{1, 3, 5}, n.IDs())
}
