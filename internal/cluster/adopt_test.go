package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/bucket"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
)

// site is nodes that share a bucket, and a network that can cut any of them off from the others.
type site struct {
	t      *testing.T
	bucket *bucket.Bucket
	join   []string
	cut    sync.Map // by address
}

func newSite(t *testing.T, nodes int) *site {
	s := &site{t: t, bucket: new(bucket.Client).Open(bucket.Location{Scheme: bucket.File, Key: t.TempDir()})}
	for range nodes {
		s.join = append(s.join, freeAddress(t))
	}
	return s
}

// tenant is one process of a site.
type tenant struct {
	*site
	address, dir string
	node         atomic.Pointer[Node]
	store        *storage.Store
	stop         func()
	failure      chan error
}

func (s *site) storeOptions(dir string) storage.Options {
	return storage.Options{Dir: dir, Tables: []storage.TableConfig{{Name: "t"}}}
}

// rowsOf has a log answer the operation "rows" with a letter for each row.
func rowsOf(n *Node, store *storage.Store) {
	n.Handle("rows", func(context.Context, []byte) ([]byte, error) {
		return []byte(strings.Repeat("x", int(store.Table("t").Stats().Rows))), store.Err()
	})
}

func (s *site) start(address, dir string) *tenant {
	n := &tenant{site: s, address: address, dir: dir, failure: make(chan error, 1)}
	logs := NewLogs(s.bucket, Options{
		Name: "test", Address: address, Join: s.join, Token: address, Transport: insecure.NewCredentials(), Interval: 50 * time.Millisecond,
		Log: slog.New(slog.DiscardHandler), Lookup: (&names{}).lookup,
		Load: func() ([]byte, error) { return nil, fs.ErrNotExist }, Save: func([]byte) error { return nil },
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { logs.AnswerNotes(ctx) })
	running.Go(func() { n.failure <- n.run(ctx, logs) })
	n.stop = func() {
		cancel()
		running.Wait()
	}
	s.t.Cleanup(n.stop)
	return n
}

func (n *tenant) run(ctx context.Context, logs *Logs) (err error) {
	if n.store, err = logs.OpenOwn(ctx, n.storeOptions(n.dir)); err != nil {
		return err
	}
	defer n.store.Close()
	node, err := logs.Open(ctx, n.store)
	if err != nil {
		return err
	}
	defer node.Close()
	rowsOf(node, n.store)
	l, err := net.Listen("tcp", n.address)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.WaitForHandlers(true), grpc.UnaryInterceptor(n.network))
	proto.RegisterClusterServer(server, node.Service())
	var running sync.WaitGroup
	defer running.Wait()
	defer server.Stop()
	running.Go(func() { _ = server.Serve(l) })
	running.Go(func() { _ = node.Run(ctx) })
	n.node.Store(node)
	err = logs.Run(ctx, func(_ context.Context, dir string, open func(storage.Options) (*storage.Store, error)) (*Guest, error) {
		store, err := open(n.storeOptions(dir))
		if err != nil {
			return nil, err
		}
		guest := node.Guest(store.ID(), store.Head().Epoch, nil)
		rowsOf(guest, store)
		return &Guest{Store: store, Node: guest, Holding: func(context.Context) string { return "" }, Stop: store.Close}, nil
	})
	<-ctx.Done()
	return err
}

func (n *tenant) network(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	from := strings.TrimPrefix(metadata.ValueFromIncomingContext(ctx, "authorization")[0], "Bearer ")
	_, fromCut := n.cut.Load(from)
	if _, toCut := n.cut.Load(n.address); fromCut != toCut {
		return nil, errors.New("no route")
	}
	return next(ctx, request)
}

// all starts every node on an empty disk, and gives each a row.
func (s *site) all() (nodes []*tenant) {
	for _, address := range s.join {
		nodes = append(nodes, s.start(address, s.t.TempDir()))
	}
	for _, n := range nodes {
		require.NoError(s.t, n.accepts().write())
	}
	return nodes
}

func (n *tenant) accepts() *tenant {
	n.t.Helper()
	for deadline := time.Now().Add(patience); n.node.Load() == nil || n.node.Load().Accepting() != nil; time.Sleep(10 * time.Millisecond) {
		if len(n.failure) > 0 {
			require.NoError(n.t, <-n.failure)
		}
		require.True(n.t, time.Now().Before(deadline), "%s takes no writes", n.address)
	}
	return n
}

func (n *tenant) write() error {
	_, err := n.store.Commit(n.t.Context(), storage.Write{Rows: []storage.Rows{{Table: "t", Batch: column.FromRows(column.Row{"a": "b"})}}})
	return err
}

// sees waits until a query through the node is answered. No answer may have another number of rows.
func (n *tenant) sees(rows int) {
	n.t.Helper()
	eventually(n.t, func(c *assert.CollectT) {
		answers, err := n.node.Load().All(n.t.Context(), 0, "rows", nil)
		require.NoError(c, err)
		for _, a := range answers {
			require.NoError(c, a.Err)
		}
		assert.Len(n.t, strings.Join(bodies(answers), ""), rows)
	})
}

// liveLogs returns how many of the bucket's logs are not retired.
func (s *site) liveLogs() int {
	heads, err := bucketlog.Heads(s.t.Context(), s.bucket)
	require.NoError(s.t, err)
	return len(slices.DeleteFunc(heads, func(h bucketlog.Head) bool { return h.Retired }))
}

func TestMostNodesTakeOverFromOneThatIsCutOffAndItRejoins(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	nodes := s.all()
	a, b, c := nodes[0], nodes[1], nodes[2]
	a.sees(3)

	s.cut.Store(c.address, true)
	a.sees(3)
	b.sees(3)
	require.Error(t, c.write())
	require.ErrorContains(t, Deposed(c.store.Err()), "has been taken over by the node at 127.0.0.1:")

	c.stop()
	again := s.start(c.address, c.dir)
	require.Never(t, func() bool { return again.node.Load() != nil }, 3*noteRounds*50*time.Millisecond, 10*time.Millisecond,
		"a node that cannot reach the others took a log")
	require.NoError(t, errors.Join(a.write(), b.write()))

	s.cut.Delete(c.address)
	require.NoError(t, again.accepts().write())
	require.Equal(t, c.store.ID(), again.store.ID())
	for _, n := range []*tenant{a, b, again} {
		n.sees(6)
	}
	require.Equal(t, 3, s.liveLogs())
}

func TestTwoNodesThatLoseSightOfEachOtherKeepTheirLogs(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	nodes := s.all()
	s.cut.Store(nodes[1].address, true)
	require.Never(t, func() bool { return nodes[0].node.Load().Takeovers()+nodes[1].node.Load().Takeovers() > 0 },
		3*noteRounds*50*time.Millisecond, 10*time.Millisecond)
	_, err := nodes[0].node.Load().All(t.Context(), 0, "rows", nil)
	require.ErrorIs(t, err, ErrUnavailable)
	require.NoError(t, errors.Join(nodes[0].write(), nodes[1].write()))
	s.cut.Delete(nodes[1].address)
	nodes[0].sees(4)
}

func TestOneNodeOnAnEmptyDiskAnswersForAWholeCluster(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	for _, n := range s.all() {
		n.stop()
		require.NoError(t, os.RemoveAll(n.dir))
	}
	last := s.start(freeAddress(t), t.TempDir()).accepts()
	last.sees(3)
	require.Equal(t, 3, s.liveLogs())
	_, err := last.node.Load().Forget(t.Context(), last.node.Load().others(last.node.Load().roster())[0].ID)
	require.ErrorContains(t, err, "are in the bucket")
}

func TestADrainedNodeHandsOverAndAnEmptyLogIsRetired(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	nodes := s.all()
	empty := s.start(freeAddress(t), t.TempDir()).accepts()
	require.Equal(t, 3, s.liveLogs())
	for _, n := range []*tenant{empty, nodes[1]} {
		_, err := n.node.Load().Drain(t.Context(), "", false)
		require.NoError(t, err)
		<-n.store.Failed()
	}
	nodes[0].sees(2)
	eventually(t, func(c *assert.CollectT) { require.Len(c, nodes[0].node.Load().Statuses(), 2) })
	require.Equal(t, 2, s.liveLogs())
	nodes[0].sees(2)
}

func TestALoneNodeThatHasLostItsLogDoesNotTakeItBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, 0)
	first := s.start(freeAddress(t), t.TempDir()).accepts()
	require.NoError(t, first.write())
	second := s.start(freeAddress(t), t.TempDir()).accepts()
	second.sees(1)
	require.NoError(t, second.node.Load().logs.Owned(t.Context()))
	require.ErrorContains(t, first.node.Load().logs.Owned(t.Context()), "has been taken over", "it would answer without the new owner's rows")
	require.Error(t, first.write())
	first.stop()
	require.ErrorContains(t, <-s.start(first.address, first.dir).failure, "has been taken over by the node at "+second.address)

	require.NoError(t, second.write())
	second.stop()
	s.start(first.address, first.dir).accepts().sees(2)
}

func TestANodeThatHasLeftPutsNoLogInTheBucket(t *testing.T) {
	s, dir := newSite(t, 1), t.TempDir()
	store, err := storage.Open(s.storeOptions(dir))
	require.NoError(t, err)
	require.NoError(t, store.Close())
	file, err := json.Marshal(saved{Node: store.ID(), Roster: roster{ID: "old"}.with(Member{ID: store.ID(), State: Left})})
	require.NoError(t, err)
	logs := NewLogs(s.bucket, Options{Join: s.join, Load: func() ([]byte, error) { return file, nil }})
	_, err = logs.OpenOwn(t.Context(), s.storeOptions(dir))
	require.ErrorIs(t, err, errLeft)
	require.Zero(t, s.liveLogs())
}
