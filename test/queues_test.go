//go:build integration

package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/cloud"
)

// queueFeed is a queue of rows with rising ids.
type queueFeed struct {
	writers string // the config
	env     []string
	rows    int               // in a message
	send    func(body []byte) // one message
	pause   time.Duration     // between messages
	drained func() bool       // the queue has no more to deliver
	forget  func()            // has the queue deliver everything again, as if no acknowledgement had arrived
	sent    int64
}

// The feeds. With soon, a message that a dead node held comes back within seconds.

func kafkaFeed(t *testing.T, _ bool) *queueFeed {
	c, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(4, "events"))
	require.NoError(t, err)
	t.Cleanup(c.Close)
	producer, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.DefaultProduceTopic("events"),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerLinger(0))
	require.NoError(t, err)
	t.Cleanup(producer.Close)
	return &queueFeed{
		writers: fmt.Sprintf("kafka: {brokers: [%q], topics: [{topic: events, table: eventlog}]}", c.ListenAddrs()[0]), rows: 20, pause: 3 * time.Millisecond,
		send: func(body []byte) {
			require.NoError(t, producer.ProduceSync(t.Context(), kgo.SliceRecord(body)).FirstErr())
		},
		drained: func() bool { return true }, // the last poll's commit is made at the stop
		forget: func() { // from now on, and at each rebalance
			c.ControlKey(int16(kmsg.OffsetFetch), func(r kmsg.Request) (kmsg.Response, error, bool) {
				c.KeepControl()
				request := r.(*kmsg.OffsetFetchRequest)
				response := request.ResponseKind().(*kmsg.OffsetFetchResponse)
				group := kmsg.OffsetFetchResponseGroup{Group: request.Groups[0].Group}
				for _, asked := range request.Groups[0].Topics {
					topic := kmsg.OffsetFetchResponseGroupTopic{Topic: asked.Topic, TopicID: asked.TopicID}
					for _, partition := range asked.Partitions {
						topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{Partition: partition, Offset: -1, LeaderEpoch: -1})
					}
					group.Topics = append(group.Topics, topic)
				}
				response.Groups = append(response.Groups, group)
				return response, nil, true
			})
		},
	}
}

func natsFeed(t *testing.T, soon bool) *queueFeed {
	port := testenv.FreePort(t)
	s, err := natsserver.NewServer(&natsserver.Options{Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	require.True(t, s.ReadyForConnections(time.Minute))
	conn, err := nats.Connect(s.ClientURL())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"events"}})
	require.NoError(t, err)
	if soon {
		_, err = stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "g", AckWait: time.Second})
		require.NoError(t, err)
	}
	return &queueFeed{
		writers: fmt.Sprintf("nats: {host: 'nats://127.0.0.1', port: %d, split: [{subject: events, table: eventlog, queueGroup: g}]}", port),
		rows:    20, pause: 3 * time.Millisecond,
		send: func(body []byte) {
			_, err := js.Publish(t.Context(), "events", body)
			require.NoError(t, err)
		},
		drained: func() bool {
			c, err := stream.Consumer(t.Context(), "g")
			return err == nil && c.CachedInfo().NumPending == 0 && c.CachedInfo().NumAckPending == 0
		},
		forget: func() { require.NoError(t, stream.DeleteConsumer(t.Context(), "g")) },
	}
}

func sqsFeed(t *testing.T, soon bool) *queueFeed {
	minio, moto := cloud.StartMinIO(t), cloud.StartSQS(t)
	bucket, q, files := minio.NewBucket("files"), moto.NewQueue("files", nil), 0
	key := func(file int) string { return fmt.Sprintf("day=1/file %d.json", file) }
	visibility := map[bool]int{true: 2, false: 10}[soon]
	return &queueFeed{
		writers: fmt.Sprintf("s3sqs: {queue: %q, waitTimeout: 1, visibilityTimeout: %d}", q.URL, visibility), env: append(minio.Env, moto.Env...),
		rows: 70_000, pause: 300 * time.Millisecond, // a file is three chunks
		send: func(body []byte) {
			files++
			bucket.Put(key(files), body)
			q.Announce("files", key(files))
		},
		drained: func() bool { return q.Len() == 0 },
		forget: func() {
			for file := range files {
				q.Announce("files", key(file+1))
			}
		},
	}
}

func forEachQueue(t *testing.T, soon bool, test func(*testing.T, *queueFeed)) {
	for name, start := range map[string]func(*testing.T, bool) *queueFeed{"kafka": kafkaFeed, "nats": natsFeed, "s3sqs": sqsFeed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t, soon))
		})
	}
}

func (f *queueFeed) node(t *testing.T) *testenv.Node {
	n := testenv.NewNode(t).Configure("writers: {" + f.writers + "}")
	n.Env = f.env
	return n.Start()
}

func (f *queueFeed) publish(messages int) {
	for range messages {
		var body []byte
		for range f.rows {
			body = fmt.Appendf(body, `{"id":%d}`, f.sent)
			f.sent++
		}
		f.send(body)
	}
}

// flowUntilBusy publishes until a node has stored something new, and so is likely to be in the middle of more.
func (f *queueFeed) flowUntilBusy(t *testing.T, n *testenv.Node) {
	const mostRows = 280_000
	before, from, due := sourceStatus(t, n).Rows, f.sent, time.Now()
	for deadline := due.Add(2 * time.Minute); sourceStatus(t, n).Rows == before; time.Sleep(3 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "%+v", sourceStatus(t, n))
		if time.Now().After(due) {
			f.publish(max(200/f.rows, 1))
			if due = time.Now().Add(10 * f.pause); f.sent-from > mostRows {
				due = due.Add(time.Second)
			}
		}
	}
}

func sourceStatus(t *testing.T, n *testenv.Node) queue.Status {
	var status struct{ Sources []queue.Status }
	getJSON(t, n, "/v1/status", &status)
	require.Len(t, status.Sources, 1)
	return status.Sources[0]
}

func countRows(t *testing.T, n *testenv.Node, table string) int {
	c := dialThrift(n)
	defer c.Close()
	count, err := c.Count(t.Context(), table, []string{}, nil)
	require.NoError(t, err)
	return count
}

// requireEachRowOnce drains the queue, stops the nodes and reads their directories.
func (f *queueFeed) requireEachRowOnce(t *testing.T, nodes ...*testenv.Node) {
	nodes[0].Await(t, func() error {
		time.Sleep(100 * time.Millisecond)
		count := 0
		for _, n := range nodes {
			count += countRows(t, n, "eventlog")
		}
		if int64(count) < f.sent || !f.drained() {
			return fmt.Errorf("%d of %d rows: %+v", count, f.sent, sourceStatus(t, nodes[0]))
		}
		return nil
	})
	times := make([]int, f.sent)
	for _, n := range nodes {
		n.Stop()
		store, err := storage.Open(storage.Options{Dir: n.DataDir()})
		require.NoError(t, err)
		now := store.Stored("eventlog").Snapshot()
		scanner := store.Stored("eventlog").Scan(storage.Scan{From: now.From, To: now.To, Columns: now.Schema})
		for b, err := scanner.Next(); err == nil; b, err = scanner.Next() { // a failure shows as missing rows
			for _, id := range b.Column("id").Ints {
				times[id]++
			}
		}
		scanner.Close()
		require.NoError(t, store.Close())
	}
	if id := slices.IndexFunc(times, func(n int) bool { return n != 1 }); id >= 0 {
		t.Fatalf("row %d of %d is there %d times", id, f.sent, times[id])
	}
}

func TestQueuesLoseAndDoubleNothingAcrossKills(t *testing.T) {
	forEachQueue(t, true, func(t *testing.T, f *queueFeed) {
		n := f.node(t)
		for range 8 {
			f.flowUntilBusy(t, n)
			n.Kill()
			f.publish(1)
			n.Start()
		}
		f.requireEachRowOnce(t, n)
	})
}

func TestQueuesLoseAndDoubleNothingAcrossRollingRestarts(t *testing.T) {
	forEachQueue(t, false, func(t *testing.T, f *queueFeed) {
		nodes := []*testenv.Node{f.node(t), f.node(t)}
		for i := range 4 {
			n := nodes[i%2]
			f.flowUntilBusy(t, n)
			n.Stop()
			f.publish(1)
			n.Start()
		}
		f.requireEachRowOnce(t, nodes...)
	})
}

func TestASourceThatIsDownIsShownAndTheServerServes(t *testing.T) {
	closed := testenv.Addr(testenv.FreePort(t))
	n := testenv.StartNode(t, fmt.Sprintf("writers: {nats: {host: 'nats://u:secret@%s', split: [{subject: s, table: eventlog, queueGroup: g}]}}", closed))
	n.Await(t, func() error {
		if s := sourceStatus(t, n); s.State != queue.Retrying || s.Errors == 0 {
			return fmt.Errorf("%+v", s)
		}
		return nil
	})
	post(t, n, "/v1/events/eventlog", `{"id":1}`)
	require.NotContains(t, sourceStatus(t, n).LastError+n.Output(), "secret")
	n.Stop()
}

func TestRejectedIsReadWithSQLAndReplayedOnceMended(t *testing.T) {
	f := kafkaFeed(t, true)
	config := func(typ string) string {
		return fmt.Sprintf(`{writers: {%s}, tables: {eventlog: {onBadRow: quarantine, schema: {id: int64, v: %s}}}, auth: {tokens: [
			{name: admin, token: %s, scopes: [admin]}, {name: reader, token: %s, scopes: [read], tables: [eventlog]}]}}`, f.writers, typ, adminToken, readerToken)
	}
	n := testenv.NewNode(t).Configure(config("int32"))
	n.Env = []string{"HOTFOOT_TOKEN=" + adminToken}
	n.Start()
	f.send([]byte(`{"id":1,"v":5000000000}`))
	f.send([]byte("no JSON"))
	file := writeFile(t, t.TempDir(), "f.csv", "id,v\n2,2\n3,6000000000\n")
	require.Contains(t, n.Run("ingest", "--table", "eventlog", file), "1 of them set aside")
	n.Await(t, func() error {
		if count := countRows(t, n, "rejected"); count < 3 {
			return fmt.Errorf("%d are set aside", count)
		}
		return nil
	})
	require.Contains(t, n.Run("sql", "--format", "csv", "select source, table_name, body from rejected"), "kafka,eventlog,no JSON")
	n.Fail("sql", "--token", readerToken, "select * from rejected")
	require.Contains(t, n.Fail("rejected", "list", "--token", readerToken), `not for table "rejected"`)

	n.Kill()
	n.Configure(config("int64")).Start()
	for _, want := range []string{"Replayed 2, with 2 rows", "Replayed 0"} {
		out := n.Fail("rejected", "replay")
		require.Contains(t, out, want)
		require.Contains(t, out, "JSON line 1")
		require.Equal(t, []string{"v", "5000000000", "2", "6000000000"}, strings.Fields(n.Run("sql", "--format", "csv", "select v from eventlog order by id")))
	}
	n.Fail("rejected", "dismiss")
	require.Contains(t, n.Fail("rejected", "dismiss", "12"), "only 0 of 1 ids were found")
	require.Equal(t, "Dismissed 1\n", n.Run("rejected", "dismiss", "--all"))
	require.Zero(t, countRows(t, n, "rejected"))
}
