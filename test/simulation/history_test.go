package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/internal/table/history"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
	"github.com/hotfootdb/hotfoot/test/historytest"
)

// historyRun is some nodes that share an Iceberg lake. Between any two steps of a query
// of their history, rows may arrive, be delivered, be sealed, expire, or be merged in the lake.
type historyRun struct {
	model
	t         *testing.T
	rng       *rand.Rand
	clock     *storage.ManualClock
	warehouse string
	disks     []*vfs.Mem
	nodes     []*historytest.Node
	idle      time.Duration // how far the clock may still move during the query
	seen      historyCoverage
	places    map[int64]place // of each row, by its id
}

// historyCoverage counts the queries that met each of the cases which the test is for.
type historyCoverage struct{ expired, undelivered, raced, merged int }

func TestHistoryIsExactAtEveryMoment(t *testing.T) {
	const seedsPerRun = 50
	for seed := *firstSeed; seed < *firstSeed+max(*seeds/seedsPerRun, 2); seed++ {
		nodes := 1 + 2*int(seed%2)
		t.Run(fmt.Sprintf("seed=%d,nodes=%d", seed, nodes), func(t *testing.T) {
			t.Parallel()
			r := &historyRun{
				t: t, model: model{rows: map[int64]string{}, erased: map[int64]bool{}}, places: map[int64]place{}, rng: rand.New(rand.NewPCG(seed, 2)),
				clock: storage.NewManualClock(time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC)), warehouse: t.TempDir(), nodes: make([]*historytest.Node, nodes),
			}
			for i := range nodes {
				r.disks = append(r.disks, vfs.NewMem())
				r.start(i)
				defer func() { _ = r.nodes[i].Close() }() // the checks are over
			}
			// A thorough run goes on until it has met every case.
			for round := 0; round < 6 || *seeds >= seedsPerRun && min(r.seen.expired, r.seen.undelivered, r.seen.raced, r.seen.merged) == 0; round++ {
				require.Less(t, round, 200, "some case never arose: %+v", r.seen)
				for r.idle = time.Hour; r.rng.IntN(8) > 0; {
					r.meddle()
				}
				if r.rng.IntN(3) == 0 {
					r.crashInDelivery(r.rng.IntN(nodes))
				}
				if r.rng.IntN(4) == 0 {
					r.erase()
				}
				r.query()
			}
		})
	}
}

func (r *historyRun) start(i int) {
	var err error
	r.nodes[i], err = historytest.Open(storage.Options{Dir: dataDir, FS: r.disks[i], Clock: r.clock}, fmt.Sprintf("{warehouse: %q}", r.warehouse))
	require.NoError(r.t, err)
}

// crashInDelivery loses a node's power after its commit to the lake, and before its cursor has moved.
func (r *historyRun) crashInDelivery(i int) {
	n, disk, cut := r.nodes[i], r.disks[i], new(sync.Once)
	r.ingest(n)
	end := n.Events.Snapshot().To
	disk.SetFault(func(_, _ string) error {
		if v := n.Delivery.Lake().Last(); v != nil && v.Positions[n.ID()] == end {
			cut.Do(func() { r.disks[i] = disk.Crash(r.rng) })
		}
		return nil
	})
	r.deliver(n)
	require.NoError(r.t, n.Close())
	r.start(i)
	require.Less(r.t, r.nodes[i].Events.Cursors()[0].Position, end)
}

func (r *historyRun) ingest(n *historytest.Node) {
	request := r.newRequest(r.rng, "user")
	for i, row := range request.rows {
		r.places[row["id"].(int64)] = place{n.ID(), uint64(n.Events.Snapshot().To) + uint64(i)}
	}
	storagetest.Add(r.t, n.Store, historytest.Table, request.rows...)
}

func (r *historyRun) deliver(n *historytest.Node) {
	require.NoError(r.t, n.Delivery.Drain(context.Background()))
}

func (r *historyRun) meddle() {
	switch n := r.nodes[r.rng.IntN(len(r.nodes))]; r.rng.IntN(9) {
	case 0, 1, 2:
		r.ingest(n)
	case 3, 4:
		r.deliver(n)
	case 5:
		require.NoError(r.t, errors.Join(n.Flush(), n.Merge()))
	case 6:
		require.NoError(r.t, n.Delivery.Lake().Upkeep(context.Background(), true))
	default:
		d := min([]time.Duration{time.Second, 4 * time.Minute, 25 * time.Minute}[r.rng.IntN(3)], r.idle)
		r.idle -= d
		r.clock.Advance(d)
		for _, n := range r.nodes {
			require.NoError(r.t, errors.Join(n.Flush(), n.Maintain()))
		}
	}
}

// logs is the nodes as one catalog. Anything may happen before each of them answers.
type logs struct {
	*table.Local
	run *historyRun
}

func (l logs) Tails(ctx context.Context, schema, name, cursor string) (info table.Info, tails []table.Tail, _ error) {
	for _, n := range l.run.nodes {
		l.run.meddle()
		own, tail, err := n.Local.Tails(ctx, schema, name, cursor)
		if err != nil {
			return info, nil, err
		}
		info, tails = own, append(tails, tail...)
	}
	l.run.meddle()
	return info, tails, nil
}

func (r *historyRun) query() {
	ctx, asked := context.Background(), r.nodes[r.rng.IntN(len(r.nodes))]
	r.idle = storage.QueryGrace
	acknowledged, before := len(r.requests), r.lakeFiles(asked)
	q := table.Query{Table: historytest.Table, Columns: column.Schema{
		{Name: "id", Type: column.Int64}, {Name: "user", Type: column.String}, {Name: "event", Type: column.String},
		{Name: "time", Type: column.Int64}, {Name: "size", Type: column.Float64},
	}}
	for i := range 20 + len(r.rows)/5 {
		q.Columns = append(q.Columns, column.Field{Name: fmt.Sprint("c", i), Type: column.Bool})
	}
	event := []string{"", "e1"}[r.rng.IntN(2)]
	if event != "" {
		q.Filter = column.Filter{{Column: "event", Type: column.String, Ranges: []column.Range{column.Point(column.Scalar{Bytes: []byte(event)})}}}
	}
	splits, err := asked.History(logs{asked.Local, r}).Plan(ctx, history.Schema, q)
	require.NoError(r.t, err)

	var rows []column.Row
	for _, split := range splits {
		reader := r.nodes[r.rng.IntN(len(r.nodes))]
		if i := slices.IndexFunc(r.nodes, func(n *historytest.Node) bool { return n.ID() == split.Node }); i >= 0 {
			reader = r.nodes[i]
		}
		cursor, held, steps := reader.Events.Cursors()[0], reader.Events.Snapshot(), 3
		more, err := reader.Read(ctx, q, split, 1+r.rng.IntN(100), func() {
			if steps--; steps >= 0 {
				r.meddle()
			}
		})
		require.NoError(r.t, err)
		switch rows = append(rows, more...); {
		case split.Node == "" && held.Oldest > 0:
			r.seen.expired++
		case split.Node != "" && cursor.Position < held.From:
			r.seen.undelivered++
		case split.Node != "" && reader.Events.Cursors()[0].Position > cursor.Position:
			r.seen.raced++
		}
	}
	if now := r.lakeFiles(asked); slices.ContainsFunc(before, func(path string) bool { return !slices.Contains(now, path) }) {
		r.seen.merged++
	}

	found := r.count(r.t, "the history", rows)
	for i, request := range r.requests {
		var matching, present int
		for _, row := range request.rows {
			if r.isErased(row) {
				require.False(r.t, found[row["id"].(int64)], "row %d was deleted and is back", row["id"])
			} else if event == "" || row["event"] == event {
				matching++
			}
			if found[row["id"].(int64)] {
				present++
			}
		}
		require.True(r.t, present == matching || present == 0 && i >= acknowledged, "request %d of %d has %d of its %d rows", i, acknowledged, present, matching)
	}
}

func (r *historyRun) lakeFiles(n *historytest.Node) (paths []string) {
	if v, err := n.Delivery.Lake().Current(context.Background()); err == nil {
		files, err := v.Files(context.Background(), nil)
		require.NoError(r.t, err)
		for _, f := range files {
			paths = append(paths, f.Path)
		}
	}
	return paths
}
