package subscribe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	protobuf "google.golang.org/protobuf/proto"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

type fixture struct {
	*Service
	t        *testing.T
	clock    *storage.ManualClock
	store    *storage.Store
	events   *storage.Table
	stopping chan struct{}
	failover *ingress.Failover
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, clock: storage.NewManualClock(time.Unix(1e9, 0)), stopping: make(chan struct{})}
	f.store = storagetest.OpenWith(t, storage.Options{Dir: "/data", FS: vfs.NewMem(), Clock: f.clock, Tables: []storage.TableConfig{
		{Name: "events", HashBy: "kind", SortBy: "n", TTL: time.Hour}, {Name: "sunk", Cursors: []string{"lake"}}, {Name: "secret"},
	}})
	f.events = f.store.Table("events")
	f.Service = New(Options{Store: f.store, Stopping: f.stopping, Allow: func(_ context.Context, table string) error {
		if table == "secret" {
			return status.Error(codes.PermissionDenied, "not for you")
		}
		return nil
	}})
	return f
}

// add commits rows whose n is their position, and whose kinds make a segment's order another.
func (f *fixture) add(n int) {
	rows, first := make([]column.Row, n), f.events.Snapshot().To
	for i := range rows {
		at := first + int64(i)
		rows[i] = column.Row{"n": at, "kind": []string{"c", "b", "a"}[at%3], "even": at%2 == 0}
	}
	storagetest.Add(f.t, f.store, "events", rows...)
}

func (f *fixture) seal() { require.NoError(f.t, f.store.Flush()) }

func (f *fixture) serve(address string) (*grpc.Server, string) {
	l, err := net.Listen("tcp", address)
	require.NoError(f.t, err)
	server := grpc.NewServer()
	proto.RegisterTopicsServer(server, f.Service)
	(&ingress.Service{Pipeline: &ingress.Pipeline{Store: f.store}, Failover: f.failover}).Register(server)
	go func() { _ = server.Serve(l) }()
	f.t.Cleanup(server.Stop)
	return server, l.Addr().String()
}

func (f *fixture) dial(addresses ...string) *client.Client {
	if addresses == nil {
		_, address := f.serve("127.0.0.1:0")
		addresses = []string{address}
	}
	c, err := client.Dial(strings.Join(addresses, ","))
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = c.Close() })
	return c
}

// read returns the positions of the rows now held, and the last message.
func (f *fixture) read(c *client.Client, s client.Subscription) (positions []int64, last *client.Rows, _ error) {
	if s.Once = true; s.Table == "" {
		s.Table = "events"
	}
	for rows, err := range c.Subscribe(f.t.Context(), s) {
		if err != nil {
			return positions, last, err
		}
		for i, event := range rows.Events {
			if event["n"] != rows.Positions[i] {
				f.t.Fatalf("row %v is at position %d", event, rows.Positions[i])
			}
		}
		positions, last = append(positions, rows.Positions...), rows
	}
	return positions, last, nil
}

func (f *fixture) expect(c *client.Client, s client.Subscription, want []int64) *client.Rows {
	f.t.Helper()
	got, last, err := f.read(c, s)
	require.NoError(f.t, err)
	require.Equal(f.t, want, got)
	return last
}

func span(from, to int64) (positions []int64) {
	for ; from < to; from++ {
		positions = append(positions, from)
	}
	return positions
}

func TestStartsWhereAskedAndKeepsOrderAcrossSegments(t *testing.T) {
	f := newFixture(t)
	c := f.dial()
	f.add(5000)
	f.seal()
	f.clock.Advance(time.Minute)
	f.add(50)
	f.seal()
	f.add(50)
	f.expect(c, client.Subscription{From: client.Oldest()}, span(0, 5100))
	f.expect(c, client.Subscription{From: client.Position(4990)}, span(4990, 5100))
	f.expect(c, client.Subscription{From: client.Since(f.clock.Now())}, span(5000, 5100))
	f.expect(c, client.Subscription{From: client.Last(3)}, span(5097, 5100))
	f.expect(c, client.Subscription{From: client.Last(math.MaxInt64)}, span(0, 5100))
	f.expect(c, client.Subscription{}, nil)
	f.expect(c, client.Subscription{From: client.Last(3), Where: map[string]string{"KIND": "c", "even": "true"}}, []int64{5082, 5088, 5094})
	f.expect(c, client.Subscription{From: client.Last(9), Where: map[string]string{"n": "0.70e1"}}, []int64{7})
	last := f.expect(c, client.Subscription{From: client.Last(9), Where: map[string]string{"n": "7"}}, []int64{7})
	require.EqualValues(t, 5100, last.Next, "rows that the filter passed over are progress too")
	f.expect(c, client.Subscription{From: client.Oldest(), Where: map[string]string{"kind": "none"}}, nil)
}

func TestEveryTypeComesBackExactly(t *testing.T) {
	f := newFixture(t)
	want := []column.Row{
		{"s": "a\x00é", "i": int32(math.MinInt32), "l": int64(math.MaxInt64), "b": true, "f": math.Inf(-1),
			"t": time.UnixMicro(-1).UTC(), "j": json.RawMessage(`{"n":9007199254740993}`)},
		{"s": "", "i": int32(0), "l": int64(0), "b": false, "f": 0.1, "t": time.UnixMicro(0).UTC(), "j": json.RawMessage(`[]`)},
		{"other": "the rest are null"},
	}
	storagetest.Add(t, f.store, "events", want...)
	f.seal()
	storagetest.Add(t, f.store, "events", want...)
	var got []column.Row
	for rows, err := range f.dial().Subscribe(t.Context(), client.Subscription{Table: "events", From: client.Oldest(), Once: true}) {
		require.NoError(t, err)
		got = append(got, rows.Events...)
	}
	require.Equal(t, append(want, want...), got)
}

func TestOnlyAnAcknowledgementMovesACursor(t *testing.T) {
	f := newFixture(t)
	c := f.dial()
	f.add(10)
	f.expect(c, client.Subscription{Cursor: "mine"}, nil)
	f.add(10)
	early := f.expect(c, client.Subscription{Cursor: "mine", From: client.Oldest()}, span(10, 20))
	f.add(10)
	require.NoError(t, f.expect(c, client.Subscription{Cursor: "mine"}, span(10, 30)).Ack(t.Context()))
	require.NoError(t, early.Ack(t.Context()))
	f.expect(c, client.Subscription{Cursor: "mine"}, nil)
	f.expect(c, client.Subscription{Cursor: "mine", ResetCursor: true, From: client.Position(5)}, span(5, 30))
	f.expect(c, client.Subscription{Cursor: "mine"}, span(5, 30))
}

func TestAnAbandonedSubscriberHoldsNoRowsAndIsToldWhatItMissed(t *testing.T) {
	f := newFixture(t)
	c := f.dial()
	f.expect(c, client.Subscription{Cursor: "gone"}, nil)
	stalled, err := f.Open(t.Context(), &proto.SubscribeRequest{Table: "events"})
	require.NoError(t, err)
	defer stalled.Close()
	_, err = stalled.Next()
	require.NoError(t, err)
	f.add(10)
	f.seal()
	f.clock.Advance(2 * time.Hour)
	require.NoError(t, f.store.Maintain())
	require.EqualValues(t, 10, f.events.Snapshot().Oldest)
	f.add(2)

	_, err = stalled.Next()
	require.ErrorContains(t, err, "rows 0 to 9 of table events have expired")
	for _, s := range []client.Subscription{{Cursor: "gone"}, {From: client.Position(9)}} {
		_, _, err = f.read(c, s)
		require.ErrorIs(t, err, client.ErrBehind)
	}
	f.expect(c, client.Subscription{Cursor: "gone", ResetCursor: true, From: client.Oldest()}, span(10, 12))
}

func TestRefusals(t *testing.T) {
	f := newFixture(t)
	c := f.dial()
	f.add(1)
	for want, s := range map[string]client.Subscription{
		"not for you":           {Table: "secret"},
		"no event table":        {Table: "nope"},
		"belongs to the config": {Table: "sunk", Cursor: "lake"},
		"a cursor's name":       {Cursor: "a b"},
		"ends at 1":             {From: client.Position(2)},
		"no column":             {Where: map[string]string{"typo": "1"}},
		"cursor to reset":       {ResetCursor: true},
	} {
		_, _, err := f.read(c, s)
		require.ErrorContains(t, err, want)
	}
	for want, req := range map[string]*proto.AcknowledgeRequest{
		"not for you":           {Table: "secret", Cursor: "x"},
		"belongs to the config": {Table: "sunk", Cursor: "lake"},
		"ends at 1":             {Table: "events", Cursor: "x", Next: 2},
		"is for node":           {Table: "events", Cursor: "x", Node: "another"},
	} {
		_, err := f.Acknowledge(t.Context(), req)
		require.ErrorContains(t, err, want)
	}
	require.Empty(t, f.events.Cursors())
}

func TestAClusterSubscriptionStaysOnOneNodeThroughDroppedConnections(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	f.opts.Clustered, other.opts.Clustered = true, true
	other.add(100)
	server, address := f.serve("127.0.0.1:0")
	_, otherAddress := other.serve("127.0.0.1:0")
	c := f.dial(address, otherAddress)
	_, _, err := f.read(c, client.Subscription{})
	require.ErrorContains(t, err, "each node of a cluster has its own rows")

	var got []int64
	for rows, err := range c.Subscribe(t.Context(), client.Subscription{Table: "events", Cursor: "c", Node: f.store.ID()}) {
		require.NoError(t, err)
		require.True(t, rows.Cluster)
		require.NoError(t, rows.Ack(t.Context()))
		if got = append(got, rows.Positions...); len(got) == 15 {
			break
		}
		if rows.Next == f.events.Snapshot().To {
			server.Stop()
			f.add(5)
			server, _ = f.serve(address)
		}
	}
	require.Equal(t, span(0, 15), got)
	require.Empty(t, other.events.Cursors())
}

func TestASubscriptionFollowsItsLogToAnOwnerThatTheClientWasNotGiven(t *testing.T) {
	lost, heir := newFixture(t), newFixture(t)
	var adopted atomic.Pointer[Service]
	heir.opts.Hosted = func(log string) *Service {
		if log == lost.store.ID() {
			return adopted.Load()
		}
		return nil
	}
	heir.add(3)
	_, heirs := heir.serve("127.0.0.1:0")
	lost.opts.Clustered, lost.failover = true, &ingress.Failover{Name: "c", Owners: func() []*proto.LogOwner {
		return []*proto.LogOwner{{Log: heir.store.ID(), Address: heirs}}
	}}
	server, address := lost.serve("127.0.0.1:0")
	lost.add(5)
	var positions []int64
	for rows, err := range lost.dial(address).Subscribe(t.Context(), client.Subscription{Table: "events", From: client.Oldest(), Cursor: "c", Node: client.AnyNode}) {
		require.NoError(t, err)
		require.Equal(t, lost.store.ID(), rows.Node)
		if positions = append(positions, rows.Positions...); len(rows.Positions) > 0 && len(positions) == 5 {
			server.Stop()
			lost.add(5)
			time.AfterFunc(100*time.Millisecond, func() { adopted.Store(lost.Service) })
		}
		if require.NoError(t, rows.Ack(t.Context())); len(positions) >= 10 {
			break
		}
	}
	require.Equal(t, []int64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, positions)
	require.EqualValues(t, 10, lost.events.Cursor(CursorPrefix+"c").Position())
	require.Nil(t, heir.events.Cursor(CursorPrefix+"c"))
}

func TestTheClientsTimeoutCountsFromTheDropAndNotFromTheLastRow(t *testing.T) {
	const timeout = 200 * time.Millisecond
	f := newFixture(t)
	server, address := f.serve("127.0.0.1:0")
	c, err := client.Dial(address, client.WithTimeout(timeout))
	require.NoError(t, err)
	defer c.Close()
	dropped := make(chan time.Time, 1)
	for _, err := range c.Subscribe(t.Context(), client.Subscription{Table: "events"}) {
		if err != nil {
			require.GreaterOrEqual(t, time.Since(<-dropped), timeout)
			return
		}
		time.AfterFunc(2*timeout, func() {
			dropped <- time.Now()
			server.Stop()
		})
	}
	t.Fatal("the subscription ended with no error")
}

func TestShutdownEndsAWaitingSubscription(t *testing.T) {
	f := newFixture(t)
	sub, err := f.Open(t.Context(), &proto.SubscribeRequest{Table: "events"})
	require.NoError(t, err)
	_, err = sub.Next()
	require.NoError(t, err)
	go close(f.stopping)
	_, err = sub.Next()
	require.Equal(t, codes.Unavailable, status.Code(err))
	sub.Close()
	require.Zero(t, f.Subscriptions())
}

func TestStalledReadersGiveUpTheirScannersAndGoOnLater(t *testing.T) {
	f := newFixture(t)
	const total = nearRows + 100
	rows := make([]column.Row, total)
	for i := range rows {
		rows[i] = column.Row{"text": strings.Repeat("x", 600)}
	}
	rows[total-1] = column.Row{"text": strings.Repeat("y", 2*messageBytes)}
	storagetest.Add(t, f.store, "events", rows...)
	f.seal()

	got := map[*Subscription][]int64{}
	next := func(sub *Subscription) bool {
		rows, err := sub.Next()
		if errors.Is(err, io.EOF) {
			return false
		}
		require.NoError(t, err)
		require.True(t, rows.Batch.Rows == 1 || protobuf.Size(f.message(rows)) <= messageBytes)
		got[sub] = append(got[sub], rows.Positions...)
		return true
	}
	for range scanners + 1 {
		sub, err := f.Open(t.Context(), &proto.SubscribeRequest{Table: "events", From: &proto.SubscribeRequest_Oldest{Oldest: true}, Once: true})
		require.NoError(t, err)
		defer sub.Close()
		require.True(t, next(sub), "where it starts")
		require.True(t, next(sub), "its first rows")
	}
	for sub := range got {
		for next(sub) {
			require.LessOrEqual(t, len(got[sub]), total)
		}
		require.Equal(t, span(0, total), got[sub])
	}
}

func (f *fixture) open(req *proto.SubscribeRequest) *Subscription {
	req.Table, req.From = "events", &proto.SubscribeRequest_Oldest{Oldest: true}
	sub, err := f.Open(f.t.Context(), req)
	require.NoError(f.t, err)
	f.t.Cleanup(sub.Close)
	_, err = sub.Next() // where it starts
	require.NoError(f.t, err)
	return sub
}

// stall has n subscribers take one message each, and returns a function that waits for those.
func (f *fixture) stall(n int) (wait func() []*Rows) {
	var all sync.WaitGroup
	messages := make([]*Rows, n)
	for i := range messages {
		sub := f.open(&proto.SubscribeRequest{})
		all.Go(func() {
			var err error
			messages[i], err = sub.Next()
			assert.NoError(f.t, err)
		})
	}
	return func() []*Rows {
		all.Wait()
		return messages
	}
}

func TestHundredStalledSubscribersDoNotHoldUpAHealthyOne(t *testing.T) {
	f := newFixture(t)
	const total = nearRows + 100
	rows := make([]column.Row, total)
	for i := range rows {
		rows[i] = column.Row{"n": int64(i), "text": strings.Repeat("x", 600)}
	}
	storagetest.Add(t, f.store, "events", rows...)
	f.seal()
	started, wait := time.Now(), f.stall(100)
	f.expect(f.dial(), client.Subscription{From: client.Oldest()}, span(0, total))
	wait()
	require.Less(t, time.Since(started), 100/scanners*maxTurn/3, "they must not have a whole turn each")
}

func TestSubscribersOfASparseTableHoldLittleMemory(t *testing.T) {
	const columns, total, subscribers = 1990, nearRows + 100, 20
	f := newFixture(t)
	var sparse column.Merger
	for i := range total {
		sparse.Add(column.FromRows(column.Row{"n": int64(i), fmt.Sprint("a", i%(columns/2)): int64(i), fmt.Sprint("b", i%(columns/2)): "text"}))
	}
	_, err := f.store.Commit(t.Context(), storage.Write{Rows: []storage.Rows{{Table: "events", Batch: sparse.Batch()}}})
	require.NoError(t, err)
	f.seal()
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before, messages := heap(), f.stall(subscribers)()
	require.Less(t, heap()-before, int64(scanners*32<<20+subscribers*2*messageBytes))
	for _, m := range messages {
		require.Equal(t, column.Row{"n": int64(100), "a100": int64(100), "b100": "text"}, m.Batch.Row(100))
	}
	require.LessOrEqual(t, protobuf.Size(f.message(messages[0])), messageBytes)

	var dense []column.Row
	for part := range messages[0].parts(false) {
		m := f.message(part)
		require.LessOrEqual(t, protobuf.Size(m), messageBytes)
		require.False(t, slices.ContainsFunc(m.Columns, func(c *proto.SubscribeColumn) bool { return len(c.Rows) > 0 }))
		dense = append(dense, part.Batch.ToRows()...)
		require.EqualValues(t, len(dense), m.Next)
	}
	require.Equal(t, messages[0].Batch.ToRows(), dense)
	for rows, err := range f.dial().Subscribe(t.Context(), client.Subscription{Table: "events", From: client.Oldest(), Where: map[string]string{"a7": "1002"}, Once: true}) {
		require.NoError(t, err)
		for _, event := range rows.Events {
			dense = []column.Row{event}
		}
	}
	require.Equal(t, []column.Row{{"n": int64(1002), "a7": int64(1002), "b7": "text"}}, dense)
}

func TestLastMatchesAreFoundHoweverOld(t *testing.T) {
	f := newFixture(t)
	for _, rows := range []int{1, searchRows, 1} {
		b := column.NewBatch(column.Schema{{Name: "rare", Type: column.Bool}})
		b.Rows, b.Columns[0].Ints = rows, make([]int64, rows)
		b.Columns[0].Ints[0] = 1
		_, err := f.store.Commit(t.Context(), storage.Write{Rows: []storage.Rows{{Table: "events", Batch: b}}})
		require.NoError(t, err)
	}
	for last, want := range map[int64]int64{1: searchRows + 1, 3: 0, 9: 0} {
		sub, err := f.Open(t.Context(), &proto.SubscribeRequest{Table: "events", Where: map[string]string{"rare": "true"}, From: &proto.SubscribeRequest_Last{Last: last}})
		require.NoError(t, err)
		require.Equal(t, want, sub.next)
		sub.Close()
	}
}

func TestFilterFindsAValueInASibling(t *testing.T) {
	f := newFixture(t)
	storagetest.Add(t, f.store, "events",
		column.Row{"n": int64(0), "level": int64(30), "host": "a"}, column.Row{"n": int64(1), "level__string": "info", "host__json": json.RawMessage(`[1]`)})
	f.seal()
	c := f.dial()
	f.expect(c, client.Subscription{From: client.Oldest(), Where: map[string]string{"level": "30"}}, []int64{0})
	f.expect(c, client.Subscription{From: client.Oldest(), Where: map[string]string{"host": "[1]"}}, []int64{1})
	f.expect(c, client.Subscription{From: client.Last(1), Where: map[string]string{"level": "info"}}, []int64{1})
}

func TestSubscriptionsAreLimited(t *testing.T) {
	f := newFixture(t)
	for range MaxSubscriptions {
		sub, err := f.Open(t.Context(), &proto.SubscribeRequest{Table: "events"})
		require.NoError(t, err)
		defer sub.Close()
	}
	_, err := f.Open(t.Context(), &proto.SubscribeRequest{Table: "events"})
	require.Equal(t, codes.ResourceExhausted, status.Code(err))
}

func TestParseQuery(t *testing.T) {
	req, err := ParseQuery("t", "from=10m&where=a%3Db%3Dc&where=d%3D&follow=false", time.Unix(1000, 0))
	require.NoError(t, err)
	require.Equal(t, []any{int64(400e6), map[string]string{"a": "b=c", "d": ""}, true}, []any{req.GetTime(), req.Where, req.Once})
	for _, query := range []string{"from=x", "last=-1", "last=1&from=1", "last=1&last=2", "where=a", "where=a=1&where=a=2", "follow=no", "limit=1", "%"} {
		_, err := ParseQuery("t", query, time.Now())
		require.Error(t, err, query)
	}
}

func FuzzParseQuery(f *testing.F) {
	for _, seed := range []string{"from=oldest", "from=2026-01-02T15:04:05Z&cursor=c", "from=5m&node=*", "last=3&where=a=b&follow=false"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		if req, err := ParseQuery("t", query, time.Unix(0, 0)); err == nil {
			require.GreaterOrEqual(t, req.GetLast(), int64(0))
			require.Equal(t, "t", req.Table)
		}
	})
}
