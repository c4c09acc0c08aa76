package state

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

func TestAKeysPartNeverChanges(t *testing.T) {
	table := &Table{parts: partCount}
	var parts []int
	for _, key := range []string{"", "a", "b", "user-1", "é"} {
		parts = append(parts, table.partOf(key))
	}
	require.Equal(t, []int{5, 22, 14, 0, 1}, parts)
}

const roundTrip = 5 * time.Millisecond

// distant is a shared store whose transactions take as many round trips as PostgreSQL's.
type distant struct{ sharedStore }

func (d distant) Update(ctx context.Context, locks []string, change func(kv.Tx) error) error {
	time.Sleep(roundTrip)
	return d.Store.Update(ctx, locks, func(tx kv.Tx) error {
		defer time.Sleep(3 * roundTrip) // the locks, the writes and the commit
		return change(distantTx{tx, make(chan struct{}, 1)})
	})
}

type distantTx struct {
	kv.Tx
	connection chan struct{}
}

func (d distantTx) Get(ctx context.Context, keys [][]byte, visit func(int, []byte) error) error {
	if len(keys) > 0 {
		d.connection <- struct{}{}
		time.Sleep(roundTrip)
		<-d.connection
	}
	return d.Tx.Get(ctx, keys, visit)
}

// The clock is simulated, so only the waiting counts.
func TestThreeNodesDoTwiceTheWorkOfOne(t *testing.T) {
	const callers, writes, events = 4, 25, 3000
	rates := map[string][]float64{}
	for _, count := range []int{1, 3} {
		synctest.Test(t, func(t *testing.T) {
			store, nodes := distant{sharedStore{start(t).opts.Store}}, make([]*node, count)
			for i := range nodes {
				nodes[i] = (&node{t: t, files: vfs.NewMem(), shared: store, tables: []TableConfig{mutating(t, "s", `{"$increment":{"n":1}}`)}}).start()
			}
			measure := func(what string, each int, work func(n *node, worker int)) {
				time.Sleep(time.Second)
				var all sync.WaitGroup
				started := time.Now()
				for worker := range each * count {
					all.Go(func() { work(nodes[worker%count], worker) })
				}
				all.Wait()
				rates[what] = append(rates[what], float64(count)/time.Since(started).Seconds())
			}
			measure("writes", callers, func(n *node, worker int) {
				for i := range writes {
					_, err := n.table("s").Mutate(t.Context(), []Change{{Key: fmt.Sprint(worker, "-", i), Mutation: plusOne[0].Mutation}}, WriteOptions{})
					assert.NoError(t, err)
				}
			})
			measure("events", 1, func(n *node, _ int) {
				rows := make([]column.Row, events)
				for i := range rows {
					rows[i] = column.Row{"user": strconv.Itoa(i)}
				}
				assert.NoError(t, n.add(rows...).Await(t.Context()))
			})
			require.Equal(t, fmt.Sprintf(`{"n":%d}`, count), nodes[0].doc("s", "7"))
		})
		runtime.GC() // twice empties the pools, whose encoders have channels that cannot leave their bubble
		runtime.GC()
	}
	for what, rate := range rates {
		t.Logf("%s: %.2f times", what, rate[1]/rate[0])
		require.GreaterOrEqual(t, rate[1]/rate[0], 2.0, what)
	}
}
