package ingress_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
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

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/claim/claimtest"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/bucketlog/buckettest"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// member is a node of a cluster with a bucket. Its log goes on answering the others when its port does not, as if adopted.
type member struct {
	*node
	log    *claimtest.Log
	behind atomic.Bool // its state has events to take
}

func (m *member) Follows() bool { return true }

func (m *member) Await(context.Context) error {
	if m.behind.Load() {
		return errors.New("state is behind")
	}
	return nil
}

func join(t *testing.T, c *claimtest.Cluster) *member { return joinAs(c, start(t)) }

func joinAs(c *claimtest.Cluster, n *node) *member {
	m := &member{node: n}
	m.log = c.Join(m.Pipeline.Store)
	m.Pipeline.Claims = m.log.Claims
	m.Failover = &ingress.Failover{
		Store: m.Pipeline.Store, Cluster: m.log, Name: "test", Owners: func() []*proto.LogOwner { return nil }, State: func() ingress.State { return m },
	}
	m.Failover.Register()
	return m
}

func (m *member) post(key, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, "/v1/events/log", strings.NewReader(body))
	r.Header.Set("Idempotency-Key", key)
	return m.serve(r)
}

func ids(members ...*member) (all []int64) {
	for _, m := range members {
		for _, row := range m.rows("log") {
			all = append(all, row["id"].(int64))
		}
	}
	return all
}

func TestAKeySentToEveryNodeAtOnceIsStoredOnceWhileNodesJoin(t *testing.T) {
	var c claimtest.Cluster
	members := []*member{join(t, &c)}
	var want []int64
	var sending sync.WaitGroup
	for round := range int64(4) {
		members = append(members, join(t, &c))
		for id := range 10 * (round + 1) { // the earlier keys again, and ten more
			if id >= 10*round {
				want = append(want, id)
			}
			for _, m := range members {
				sending.Go(func() {
					w := m.post(fmt.Sprint("\xff", id), fmt.Sprintf(`{"id":%d}`, id))
					assert.Equal(t, http.StatusOK, w.Code, w.Body)
				})
			}
		}
	}
	sending.Wait()
	require.ElementsMatch(t, want, ids(members...))

	last := join(t, &c)
	require.Equal(t, http.StatusConflict, last.post("\xff1", `{"id":100}`).Code)
	require.Equal(t, http.StatusOK, last.post("\xfe1", `{"id":101}`).Code, "another key, though JSON would spell it the same")
	members[0].log.Down.Store(true)
	refused := last.post("new", `{"id":102}`)
	require.Equal(t, http.StatusServiceUnavailable, refused.Code)
	require.NotContains(t, refused.Body.String(), "outcome")
	require.Contains(t, last.post("\xfe1", `{"id":101}`).Body.String(), `"duplicate":true`, "its own log knows this one")
	require.Equal(t, http.StatusOK, last.post("", `{"id":103}`).Code)
	require.Equal(t, []int64{101, 103}, ids(last))
}

func TestAKeyInDoubtIsKeptFromOtherNodesUntilItsOutcomeIsKnown(t *testing.T) {
	t.Parallel() // it waits for the store to give up on its bucket
	var cut atomic.Bool
	n := start(t)
	n.Pipeline.Store = storagetest.OpenWith(t, storage.Options{
		Dir: "/data", FS: vfs.NewMem(), Tables: []storage.TableConfig{table("log", "event")}, Owner: "a",
		Bucket: buckettest.New().Through(func(_ context.Context, _, _ string, serve func() error) error {
			if err := serve(); !cut.Load() {
				return err
			}
			return errors.New("the reply was lost")
		}),
	})
	var c claimtest.Cluster
	cutOff, other := joinAs(&c, n), join(t, &c)
	cut.Store(true)
	defer cut.Store(false)
	for i, key := range []string{"in doubt", "refused"} {
		w := cutOff.post(key, fmt.Sprintf(`{"id":%d}`, i))
		require.Equal(t, http.StatusServiceUnavailable, w.Code)
		require.Equal(t, key == "in doubt", strings.Contains(w.Body.String(), `"outcome":"unknown"`), w.Body)
	}
	require.Equal(t, http.StatusOK, other.post("refused", `{"id":1}`).Code)
	time.AfterFunc(200*time.Millisecond, func() { cut.Store(false) })
	require.Eventually(t, func() bool { return other.post("in doubt", `{"id":0}`).Code == http.StatusOK }, time.Minute, time.Millisecond)
	require.Equal(t, []int64{0}, ids(cutOff))
	require.Equal(t, []int64{1}, ids(other))
}

func TestNumberedKeysAreKnownOnEveryNode(t *testing.T) {
	var c claimtest.Cluster
	members := []*member{join(t, &c), join(t, &c)}
	for i, n := range []int64{1, 1, 2, 3, 3, 2, 4} {
		require.Equal(t, http.StatusOK, members[i%2].post(proto.SequenceKey("s", n), fmt.Sprintf(`{"id":%d}`, n)).Code)
	}
	require.ElementsMatch(t, []int64{1, 2, 3, 4}, ids(members...))
}

type invoke = func() error

// dial returns a client whose calls all pass through a function.
func dial(t *testing.T, members []*member, through func(m *member, method string, call invoke) error) *client.Client {
	byAddress, addresses := map[string]*member{}, []string{}
	for _, m := range members {
		byAddress["passthrough:///"+m.conn.Target()], addresses = m, append(addresses, m.conn.Target())
	}
	c, err := client.Dial(strings.Join(addresses, ","), client.WithDialOptions(grpc.WithUnaryInterceptor(
		func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			return through(byAddress[conn.Target()], method, func() error { return next(context.WithoutCancel(ctx), method, request, reply, conn, opts...) })
		})))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

var failing = computer(func(*column.Batch) (*column.Batch, error) { return nil, errLost })

var errLost = status.Error(codes.Unavailable, "the connection broke")

func TestTheClientGoesOnWithoutANodeThatNeverAnswers(t *testing.T) {
	for _, key := range []string{"", "own"} {
		for _, arrives := range []string{"in time", "late"} {
			t.Run(key+"/"+arrives, func(t *testing.T) {
				var cluster claimtest.Cluster
				members := []*member{join(t, &cluster), join(t, &cluster)}
				var dead *member
				var first invoke
				c := dial(t, members, func(m *member, method string, call invoke) error {
					if dead == nil && method == proto.Ingress_Ingest_FullMethodName {
						if dead, first = m, call; arrives == "late" {
							m.Pipeline.Computer = failing // it gets there, and is not stored
						}
						require.Equal(t, arrives == "late", call() != nil)
						m.Pipeline.Computer = nil
						m.log.Down.Store(true)
						time.AfterFunc(100*time.Millisecond, func() { m.log.Down.Store(false) })
					}
					if m == dead {
						return errLost
					}
					return call()
				})
				require.NoError(t, c.IngestBatch(t.Context(), []client.Event{{"id": 1}}, client.IdempotencyKey(key)))
				require.Equal(t, arrives == "late", len(ids(dead)) == 0)
				_ = first() // it may be refused, or taken for a repeat
				require.Equal(t, []int64{1}, ids(members...))
			})
		}
	}
}

func TestSettleTakesOnlyTheClientsKeysAndNeedsABucket(t *testing.T) {
	m := join(t, new(claimtest.Cluster))
	_, err := m.stub.Settle(t.Context(), &proto.SettleRequest{Log: m.Pipeline.Store.ID(), Key: "own"})
	requireStatus(t, err, codes.InvalidArgument, proto.OnceKeyPrefix)
	retired := &proto.SettleRequest{Log: "retired", Key: proto.OnceKeyPrefix + "1"}
	reply, err := m.stub.Settle(t.Context(), retired)
	require.NoError(t, err)
	require.False(t, reply.Stored)
	_, err = start(t).stub.Settle(t.Context(), retired)
	requireStatus(t, err, codes.FailedPrecondition, "storage.bucket")
}

func TestARoutedKeyMovesOnlyOnceStateHasItsEarlierEvents(t *testing.T) {
	var cluster claimtest.Cluster
	members := []*member{join(t, &cluster), join(t, &cluster)}
	var dead *member
	c := dial(t, members, func(m *member, _ string, call invoke) error {
		if m == dead {
			return errLost
		}
		return call()
	})
	send := func(id int) error { return c.IngestBatch(t.Context(), []client.Event{{"id": id}}, client.RouteBy("k")) }
	require.NoError(t, send(1))
	if dead = members[0]; len(ids(dead)) == 0 {
		dead = members[1]
	}
	dead.behind.Store(true)
	time.AfterFunc(200*time.Millisecond, func() {
		assert.Equal(t, []int64{1}, ids(members...))
		dead.behind.Store(false)
	})
	require.NoError(t, send(2))
	require.False(t, dead.behind.Load())
	dead.log.Down.Store(true)
	require.NoError(t, send(3), "it waits only when the key moves")
	require.Equal(t, []int64{1}, ids(dead))
}

func TestAProducerKeepsMuchInFlightForABucket(t *testing.T) {
	const events = 20_000
	for routeBy, wantCalls := range map[string]int64{"": 20, "event": 3} {
		m := join(t, new(claimtest.Cluster))
		var calls atomic.Int64
		var answer sync.RWMutex
		c := dial(t, []*member{m}, func(_ *member, method string, call invoke) error {
			if method == proto.Ingress_Ingest_FullMethodName {
				calls.Add(1)
				answer.RLock()
				defer answer.RUnlock()
			}
			return call()
		})
		require.NoError(t, c.IngestBatch(t.Context(), []client.Event{{"id": 0}}))
		calls.Store(0)
		answer.Lock()
		p := c.NewProducer(client.ProducerConfig{RouteBy: routeBy, Linger: time.Hour})
		for id := range events {
			require.NoError(t, p.Send(t.Context(), client.Event{"id": 1 << 20 * id}))
		}
		if routeBy == "" {
			require.Eventually(t, func() bool { return calls.Load() == wantCalls }, time.Minute, time.Millisecond, "all at once")
		}
		answer.Unlock()
		require.NoError(t, p.Close(t.Context()))
		require.Equal(t, wantCalls, calls.Load(), "an ordered batch grows to half of what the node takes")
		require.Len(t, ids(m), events+1)
	}
}
