package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/ingress/queue/queuetest"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

const topic = "events"

// brokers is a fake cluster with a topic of one partition.
type brokers struct {
	*kfake.Cluster
	t *testing.T
}

func startBrokers(t *testing.T, opts ...kfake.Opt) brokers {
	t.Parallel()
	c, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1), kfake.SeedTopics(1, topic))...)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return brokers{c, t}
}

func (b brokers) client(opts ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(opts, kgo.SeedBrokers(b.ListenAddrs()...), kgo.DefaultProduceTopic(topic))...)
	require.NoError(b.t, err)
	b.t.Cleanup(c.Close)
	return c
}

func (b brokers) produce(c *kgo.Client, ids ...any) {
	for _, id := range ids {
		require.NoError(b.t, c.ProduceSync(b.t.Context(), kgo.StringRecord(fmt.Sprintf(`{"id":%v}`, id))).FirstErr())
	}
}

func (b brokers) request(r kmsg.Request) {
	_, err := b.client().Request(b.t.Context(), r)
	require.NoError(b.t, err)
}

func (b brokers) recreate() {
	b.request(&kmsg.DeleteTopicsRequest{TopicNames: []string{topic}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new(topic)}}})
	b.request(&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: 1}}})
}

// forgetGroup leaves the group as far behind as a crash ever could.
func (b brokers) forgetGroup() { b.request(&kmsg.DeleteGroupsRequest{Groups: []string{"g"}}) }

func (b brokers) consume(n *queuetest.Node, more ...string) (stop func()) {
	c, err := config.Parse(fmt.Appendf(nil, "{tables: {t: {}}, writers: {kafka: {brokers: [%q], group: g, topics: [{topic: %s, table: t}], %s}}}",
		b.ListenAddrs()[0], topic, strings.Join(more, "")))
	require.NoError(b.t, err)
	s, err := New(c.Writers.Kafka, n.Pipeline, n.Monitor)
	require.NoError(b.t, err)
	return n.Run(s.Run)
}

func failedWith(text string) func(queue.Status) bool {
	return func(s queue.Status) bool { return strings.Contains(s.LastError, text) }
}

func TestRecordsReadAgainAddNothingAndABadOneBlocksNone(t *testing.T) {
	b := startBrokers(t)
	n := queuetest.NewNode(t)
	b.produce(b.client(), 1, "?", 2)
	stop := b.consume(n)
	n.AwaitID(2)
	stop()
	b.forgetGroup()
	b.produce(b.client(), 3)
	b.consume(n)
	n.AwaitID(3)
	require.Equal(t, []int64{1, 2, 3}, n.IDs())
	aside := n.Rows(rejected.Table)
	require.Len(t, aside, 1)
	require.Equal(t, []any{"kafka", "events/0@1", `{"id":?}`}, []any{aside[0]["source"], aside[0]["source_position"], aside[0]["body"]})
	n.Await(func(s queue.Status) bool { return s.Rows == 3 && s.Rejected == 1 && s.Lag == 0 && s.Errors == 0 })
}

func TestWithABucketRecordsReadAgainByAnotherNodeAddNothing(t *testing.T) {
	b := startBrokers(t)
	first, second := queuetest.NewCluster(t)
	for i, n := range []*queuetest.Node{first, second, first} {
		b.produce(b.client(), i)
		stop := b.consume(n)
		n.AwaitID(int64(i))
		stop()
		b.forgetGroup()
	}
	require.Equal(t, []int64{0, 2}, first.IDs())
	require.Equal(t, []int64{1}, second.IDs())
}

func TestADrainingNodeHandsOverAndTakesBack(t *testing.T) {
	b := startBrokers(t)
	first, second, producer := queuetest.NewNode(t), queuetest.NewNode(t), b.client()
	b.consume(first)
	b.produce(producer, 1)
	first.AwaitID(1)
	first.Draining.Store(true)
	first.Await(func(s queue.Status) bool { return s.State == queue.Paused })
	b.produce(producer, 2)
	stop := b.consume(second)
	second.AwaitID(2)
	first.Draining.Store(false)
	stop()
	b.produce(producer, 3)
	first.AwaitID(3)
	require.Equal(t, []int64{1, 3}, first.IDs())
	require.Equal(t, []int64{2}, second.IDs())
}

func TestACommitThatFailsIsMadeBeforeMoreIsStored(t *testing.T) {
	b := startBrokers(t)
	var failing atomic.Bool
	failing.Store(true)
	b.ControlKey(int16(kmsg.OffsetCommit), func(r kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		asked := r.(*kmsg.OffsetCommitRequest).Topics[0]
		response := r.ResponseKind().(*kmsg.OffsetCommitResponse)
		response.Topics = []kmsg.OffsetCommitResponseTopic{{
			Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: kerr.GroupAuthorizationFailed.Code}},
		}}
		return response, nil, failing.Load()
	})
	first, second := queuetest.NewNode(t), queuetest.NewNode(t)
	b.produce(b.client(), 1)
	stop := b.consume(first)
	first.Await(failedWith("committing"))
	b.produce(b.client(), 2)
	seen := first.Monitor.Status().Errors
	first.Await(func(s queue.Status) bool { return s.Errors > seen })
	require.Equal(t, []int64{1}, first.IDs())
	failing.Store(false)
	stop()
	b.produce(b.client(), 3)
	b.consume(second)
	second.AwaitID(3)
	require.Equal(t, []int64{1, 2, 3}, append(first.IDs(), second.IDs()...))
}

func TestANodeThatIsCutOffFromItsGroupStoresNothing(t *testing.T) {
	b := startBrokers(t)
	var cut atomic.Bool
	b.ControlKey(int16(kmsg.Heartbeat), func(kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		return nil, errors.New("cut off"), cut.Load()
	})
	n := queuetest.NewNode(t)
	b.produce(b.client(), 1)
	b.consume(n)
	n.AwaitID(1)
	cut.Store(true)
	b.produce(b.client(), 2)
	n.Await(func(s queue.Status) bool { return s.Rows > 1 || s.Errors > 0 })
	require.Equal(t, []int64{1}, n.IDs())
	cut.Store(false)
	n.AwaitID(2)
	require.Equal(t, []int64{1, 2}, n.IDs())
}

func TestARecreatedTopicIsReadFromItsStart(t *testing.T) {
	b := startBrokers(t)
	n := queuetest.NewNode(t)
	b.produce(b.client(), 1, 2)
	b.consume(n)
	n.AwaitID(2)
	b.recreate()
	b.produce(b.client(), 3, 4, 5)
	n.AwaitID(5)
	require.Equal(t, []int64{1, 2, 3, 4, 5}, n.IDs())
}

func TestARecreatedTopicIsReadFromItsStartOnBrokersWithoutTopicIDs(t *testing.T) {
	b := startBrokers(t, kfake.MaxVersions(kversion.V2_7_0()))
	n := queuetest.NewNode(t)
	for _, ids := range [][]any{{1, 2}, {3, 4, 5}, {6}} { // a longer log, then a shorter
		b.produce(b.client(), ids...)
		stop := b.consume(n)
		n.AwaitID(int64(ids[len(ids)-1].(int)))
		stop()
		b.recreate()
		b.forgetGroup()
	}
	require.Equal(t, []int64{1, 2, 3, 4, 5, 6}, n.IDs())
}

func TestWithABucketARecreatedTopicIsReadOnceWhicheverNodeNotices(t *testing.T) {
	b := startBrokers(t, kfake.MaxVersions(kversion.V2_7_0()))
	first, second := queuetest.NewCluster(t)
	read := func(n *queuetest.Node, ids ...any) {
		b.produce(b.client(), ids...)
		stop := b.consume(n)
		n.AwaitID(int64(ids[len(ids)-1].(int)))
		stop()
		b.forgetGroup()
	}
	read(first, 1, 2)
	b.recreate()
	read(second, 3, 4, 5)
	read(first, 6)
	require.Equal(t, []int64{1, 2, 6}, first.IDs())
	require.Equal(t, []int64{3, 4, 5}, second.IDs())
}

// A new leader's high watermark may start below the old one's. Until it has caught up, the leader lists no offsets (KIP-207).
func TestAHighWatermarkThatFallsForAMomentDoublesNothing(t *testing.T) {
	b := startBrokers(t)
	n, producer := queuetest.NewNode(t), b.client()
	b.produce(producer, 1, 2)
	stop := b.consume(n)
	n.AwaitID(2)
	stop()
	b.forgetGroup()

	metadata, err := (&kmsg.MetadataRequest{}).RequestWith(t.Context(), producer)
	require.NoError(t, err)
	fetch, asked := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	asked.PartitionMaxBytes = 1 // gives just the first record
	fetch.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: metadata.Topics[0].TopicID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	behind, err := fetch.RequestWith(t.Context(), producer)
	require.NoError(t, err)
	behind.Topics[0].Partitions[0].HighWatermark, behind.Topics[0].Partitions[0].LastStableOffset = 1, 1
	var fallen atomic.Bool
	b.ControlKey(int16(kmsg.Fetch), func(r kmsg.Request) (kmsg.Response, error, bool) {
		topics := r.(*kmsg.FetchRequest).Topics
		fallen.Store(len(topics) > 0 && topics[0].Partitions[0].FetchOffset == 0) // not the last fetch of the member that left
		return behind, nil, fallen.Load()
	})
	b.ControlKey(int16(kmsg.ListOffsets), func(r kmsg.Request) (kmsg.Response, error, bool) {
		response := r.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{ErrorCode: kerr.OffsetNotAvailable.Code}}}}
		return response, nil, fallen.Load()
	})
	b.produce(producer, 3)
	b.consume(n)
	n.AwaitID(3)
	require.True(t, fallen.Load())
	require.Equal(t, []int64{1, 2, 3}, n.IDs())
	require.Zero(t, n.Monitor.Status().Errors)
}

func TestOnlyCommittedTransactionsAreStored(t *testing.T) {
	b := startBrokers(t)
	n, producer := queuetest.NewNode(t), b.client(kgo.TransactionalID("x"))
	b.consume(n)
	for id, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit} {
		require.NoError(t, producer.BeginTransaction())
		b.produce(producer, id)
		require.NoError(t, producer.EndTransaction(t.Context(), end))
	}
	n.AwaitID(2)
	n.Await(func(s queue.Status) bool { return s.Lag == 0 })
	require.Equal(t, []int64{0, 2}, n.IDs())
	require.Empty(t, n.Rows(rejected.Table))
}

func TestRecordsDeletedUnreadAreReported(t *testing.T) {
	b := startBrokers(t)
	n := queuetest.NewNode(t)
	b.produce(b.client(), 0)
	stop := b.consume(n)
	n.AwaitID(0)
	stop()
	b.produce(b.client(), 1, 2, 3)
	b.request(&kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 3}}}}})
	b.consume(n)
	n.AwaitID(3)
	n.Await(failedWith("events/0: offsets 1 to 2 are out of range"))
}

func TestSASLLogsInAndAWrongPasswordIsShownWithoutItself(t *testing.T) {
	b := startBrokers(t, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "u", "right-secret"))
	good, bad := queuetest.NewNode(t), queuetest.NewNode(t)
	b.consume(good, "sasl: {mechanism: scram-sha-512, user: u, password: right-secret}")
	b.consume(bad, "sasl: {mechanism: scram-sha-512, user: u, password: wrong-secret}")
	good.Await(func(s queue.Status) bool { return s.State == queue.Running })
	bad.Await(func(s queue.Status) bool { return s.State == queue.Retrying })
	require.NotContains(t, bad.Monitor.Status().LastError, "secret")
}

func TestMutualTLSCarriesRecordsAndEachSideRefusesAStranger(t *testing.T) {
	ca := testenv.NewCA(t)
	server, client := ca.Issue("broker"), ca.Issue("hotfoot")
	pair, err := tls.LoadX509KeyPair(server.Cert, server.Key)
	require.NoError(t, err)
	b := startBrokers(t, kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ca.Client().RootCAs,
	}))
	b.produce(b.client(kgo.DialTLSConfig(ca.Client(client))), 1)

	const keys = "tls: {ca: %q, cert: %q, key: %q}"
	for setting, refusal := range map[string]string{
		fmt.Sprintf(keys, testenv.NewCA(t).File, client.Cert, client.Key): "unknown authority",
		fmt.Sprintf(keys, ca.File, "", ""):                                "reaching the brokers",
		"":                                                                "reaching the brokers",
	} {
		n := queuetest.NewNode(t)
		b.consume(n, setting)
		defer func() {
			n.Await(failedWith(refusal))
			require.Empty(t, n.IDs())
		}()
	}
	n := queuetest.NewNode(t)
	b.consume(n, fmt.Sprintf(keys, ca.File, client.Cert, client.Key))
	n.AwaitID(1)
}
