// Package queuetest is a node in memory for the tests of queue sources.
package queuetest

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/claim/claimtest"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// Table is the name of a Node's event table.
const Table = "t"

// Node is a store with an event table and the table rejected.
type Node struct {
	*ingress.Pipeline
	Monitor  *queue.Monitor
	Clock    *storage.ManualClock
	Draining atomic.Bool // closes the gate
	t        *testing.T
}

// NewNode returns an empty node.
func NewNode(t *testing.T) *Node {
	n := &Node{t: t, Clock: storage.NewManualClock(time.Unix(1e9, 0))}
	store := storagetest.OpenWith(t, storage.Options{
		Dir: "/data", FS: vfs.NewMem(), Clock: n.Clock, Tables: []storage.TableConfig{{Name: Table}, rejected.Config()},
	})
	n.Pipeline = &ingress.Pipeline{Store: store, Rules: ingress.Rules{EventTables: []string{Table}}, Gate: func() error {
		if n.Draining.Load() {
			return errors.New("draining")
		}
		return nil
	}}
	n.Monitor = queue.NewMonitor("source", nil, n.Gate, slog.New(slog.NewTextHandler(t.Output(), nil)))
	return n
}

// NewCluster returns two empty nodes that claim their input, as those with a bucket do.
func NewCluster(t *testing.T) (first, second *Node) {
	var c claimtest.Cluster
	first, second = NewNode(t), NewNode(t)
	first.Claims, second.Claims = c.Join(first.Store).Claims, c.Join(second.Store).Claims
	return first, second
}

// Run runs a source until stop is called or the test ends.
func (n *Node) Run(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() { cancel(); running.Wait() }
	n.t.Cleanup(stop)
	return stop
}

// Rows returns a table's rows in order.
func (n *Node) Rows(table string) []column.Row { return storagetest.Rows(n.t, n.Store.Table(table)) }

// IDs returns the values of the event table's column id, in order.
func (n *Node) IDs() (ids []int64) {
	for _, row := range n.Rows(Table) {
		ids = append(ids, row["id"].(int64))
	}
	return ids
}

// Await waits until the source's status meets a condition.
func (n *Node) Await(condition func(queue.Status) bool) {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(n.Monitor.Status()); time.Sleep(20 * time.Millisecond) {
		require.True(n.t, time.Now().Before(deadline), "still %+v", n.Monitor.Status())
	}
}

// AwaitID waits for the row with an id.
func (n *Node) AwaitID(id int64) {
	n.t.Helper()
	n.Await(func(queue.Status) bool { return slices.Contains(n.IDs(), id) })
}
