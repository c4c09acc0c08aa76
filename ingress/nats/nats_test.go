package nats

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/ingress/queue/queuetest"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// broker is a real server with the stream S, whose subject is "events".
type broker struct {
	t       *testing.T
	options server.Options
	server  *server.Server
	conn    *nats.Conn
	js      jetstream.JetStream
}

func startBroker(t *testing.T) *broker {
	t.Parallel()
	b := &broker{t: t, options: server.Options{
		Host: "127.0.0.1", Port: testenv.FreePort(t), JetStream: true, StoreDir: t.TempDir(), NoSigs: true, Username: "u", Password: "secret",
	}}
	b.start()
	t.Cleanup(b.stop)
	b.createStream()
	return b
}

func (b *broker) start() {
	var err error
	b.server, err = server.NewServer(b.options.Clone())
	require.NoError(b.t, err)
	b.server.Start()
	require.True(b.t, b.server.ReadyForConnections(time.Minute))
	b.conn, err = nats.Connect(b.server.ClientURL(), nats.UserInfo("u", "secret"))
	require.NoError(b.t, err)
	b.js, err = jetstream.New(b.conn)
	require.NoError(b.t, err)
}

func (b *broker) stop() {
	b.conn.Close()
	b.server.Shutdown()
	b.server.WaitForShutdown()
}

func (b *broker) createStream() {
	_, err := b.js.CreateStream(b.t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"events"}})
	require.NoError(b.t, err)
}

func (b *broker) publish(ids ...any) {
	for _, id := range ids {
		_, err := b.js.Publish(b.t.Context(), "events", fmt.Appendf(nil, `[{"id":%v}]`, id))
		require.NoError(b.t, err)
	}
}

func (b *broker) consume(n *queuetest.Node) (stop func()) {
	c, err := config.Parse(fmt.Appendf(nil,
		"{tables: {t: {}}, writers: {nats: {host: 'nats://u:secret@127.0.0.1', port: %d, split: [{subject: events, table: t, queueGroup: g}]}}}", b.options.Port))
	require.NoError(b.t, err)
	s, err := New(c.Writers.NATS, c.Writers.NATS.Split[0], n.Pipeline, n.Monitor)
	require.NoError(b.t, err)
	return n.Run(s.Run)
}

func inState(state string) func(queue.Status) bool {
	return func(s queue.Status) bool { return s.State == state }
}

func TestRedeliveriesAddNothingAfterALongOutageAndABadMessageBlocksNone(t *testing.T) {
	b := startBroker(t)
	n := queuetest.NewNode(t)
	b.publish(1, "?", 9007199254740993)
	stop := b.consume(n)
	n.AwaitID(9007199254740993)
	stop()
	require.NoError(t, b.js.DeleteConsumer(t.Context(), "S", "g")) // as if no acknowledgement had arrived
	b.stop()
	b.consume(n)
	n.Await(inState(queue.Retrying))
	require.NotContains(t, n.Monitor.Status().LastError, "secret")
	n.Clock.Advance(48 * time.Hour)
	require.NoError(t, n.Store.Maintain())
	b.start()
	b.publish(3)
	n.AwaitID(3)
	require.Equal(t, []int64{1, 9007199254740993, 3}, n.IDs())
	aside := n.Rows(rejected.Table)
	require.Len(t, aside, 1)
	require.Equal(t, "S/events@2", aside[0]["source_position"])
	n.Await(func(s queue.Status) bool { return s.State == queue.Running && s.Lag == 0 && s.Rows == 3 })
}

func TestAnEarlierMessageThatAnotherNodeGaveUpIsStored(t *testing.T) {
	b := startBroker(t)
	n := queuetest.NewNode(t)
	other, err := b.js.CreateConsumer(t.Context(), "S", jetstream.ConsumerConfig{Durable: "g", AckWait: time.Hour})
	require.NoError(t, err)
	b.publish(1, 2)
	held, err := other.Next()
	require.NoError(t, err)
	b.consume(n)
	n.AwaitID(2)
	require.NoError(t, held.Nak())
	n.AwaitID(1)
	require.Equal(t, []int64{2, 1}, n.IDs())
}

// fetch binds a source to a consumer, and gives it a message to hold.
func (b *broker) fetch(n *queuetest.Node) (s *Source, c *consumer, list []jetstream.Msg) {
	split := config.NATSSplit{Subject: "events", Table: queuetest.Table, QueueGroup: "g"}
	s, err := New(&config.NATS{Host: "unused"}, split, n.Pipeline, n.Monitor)
	require.NoError(b.t, err)
	conn, err := nats.Connect(b.server.ClientURL(), nats.UserInfo("u", "secret"), nats.ReconnectBufSize(-1))
	require.NoError(b.t, err)
	b.t.Cleanup(conn.Close)
	c, err = bind(b.t.Context(), conn, split)
	require.NoError(b.t, err)
	for b.publish(1); len(list) == 0; {
		list, _, err = c.next()
		require.NoError(b.t, err)
	}
	return s, c, list
}

func TestAMessageWhoseLeaseHasExpiredIsNotStored(t *testing.T) {
	n := queuetest.NewNode(t)
	s, c, list := startBroker(t).fetch(n)
	require.NoError(t, c.reply(list, inProgress))
	require.ErrorIs(t, s.store(t.Context(), t.Context(), c, list, time.Now().Add(-c.config.AckWait)), queue.ErrLeaseExpired)
	require.Empty(t, n.IDs())
	lag, err := c.check(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 1, lag)

	c.pushed = make(chan arrival, 2)
	fresh := arrival{list[0], time.Now()}
	c.pushed <- arrival{list[0], fresh.at.Add(-c.config.AckWait)}
	c.pushed <- fresh
	list, since := c.takePushed()
	require.Len(t, list, 1)
	require.Equal(t, fresh.at, since)
}

func TestAnAcknowledgementOutlastsAShortOutage(t *testing.T) {
	b := startBroker(t)
	n := queuetest.NewNode(t)
	s, c, list := b.fetch(n)
	c.config.AckWait = time.Hour
	b.stop()
	stored := make(chan error, 1)
	go func() { stored <- s.store(t.Context(), t.Context(), c, list, time.Now()) }()
	n.Await(func(s queue.Status) bool { return s.Errors > 0 })
	b.restartWithCreated(time.Now())
	require.NoError(t, <-stored)
	info, err := c.info(t.Context())
	require.NoError(t, err)
	require.Zero(t, info.NumAckPending)
	require.Equal(t, []int64{1}, n.IDs())
}

func TestARecreatedStreamIsReadFromItsStart(t *testing.T) {
	b := startBroker(t)
	n := queuetest.NewNode(t)
	b.publish(1, 2)
	b.consume(n)
	n.AwaitID(2)
	time.Sleep(1 << runBits)
	require.NoError(t, b.js.DeleteStream(t.Context(), "S"))
	b.createStream()
	_, err := b.js.CreateOrUpdateConsumer(t.Context(), "S", jetstream.ConsumerConfig{Durable: "g"}) // as another node would
	require.NoError(t, err)
	b.publish(3, 4)
	n.AwaitID(3)
	n.AwaitID(4)
	require.ElementsMatch(t, []int64{1, 2, 3, 4}, n.IDs())
}

// restartWithCreated changes the stream's time of creation, as some versions of the server do by themselves.
func (b *broker) restartWithCreated(created time.Time) {
	b.stop()
	dir := filepath.Join(b.options.StoreDir, "jetstream", "$G", "streams", "S")
	text, err := os.ReadFile(filepath.Join(dir, server.JetStreamMetaFile))
	require.NoError(b.t, err)
	var info server.FileStreamInfo
	require.NoError(b.t, json.Unmarshal(text, &info))
	info.Created = created
	text, err = json.Marshal(info)
	require.NoError(b.t, err)
	key := sha256.Sum256([]byte("S"))
	require.NoError(b.t, os.WriteFile(filepath.Join(dir, server.JetStreamMetaFile), text, 0o600))
	require.NoError(b.t, os.WriteFile(filepath.Join(dir, server.JetStreamMetaFileSum), fmt.Appendf(nil, "%016x", bits.ReverseBytes64(highwayhash.Sum64(text, key[:]))), 0o600))
	b.start()
	stream, err := b.js.Stream(b.t.Context(), "S")
	require.NoError(b.t, err)
	require.True(b.t, created.Equal(stream.CachedInfo().Created))
}

func TestMarksCountAfterTheTimeOfCreationChanges(t *testing.T) {
	b := startBroker(t)
	n := queuetest.NewNode(t)
	for id, shift := range []time.Duration{time.Hour, -time.Hour, 0} {
		b.publish(id + 1)
		stop := b.consume(n)
		n.AwaitID(int64(id + 1))
		stop()
		require.NoError(t, b.js.DeleteConsumer(t.Context(), "S", "g")) // as if no acknowledgement had arrived
		b.restartWithCreated(time.Now().Add(shift))
	}
	require.Equal(t, []int64{1, 2, 3}, n.IDs())
}

func TestMarksOfFormat1CountForTheirOwnMessages(t *testing.T) {
	b := startBroker(t)
	n := queuetest.NewNode(t)
	b.publish(1, 2, 3)
	stream, err := b.js.Stream(t.Context(), "S")
	require.NoError(t, err)
	// They cover the first and third messages, and a fourth that the server has since lost.
	log := fmt.Sprintf("nats/S/%d/g/t/%d", stream.CachedInfo().Created.UnixNano(), n.Store.Table("t").Epoch())
	_, err = n.Store.Commit(t.Context(), storage.Write{Marks: []storage.Mark{
		{Key: log, To: 1}, {Key: log + "/1/slot/0", To: 0b10}, {Key: log + "/1/block/0", To: 0b11000},
		{Key: log + "/newest", To: stream.CachedInfo().State.LastTime.UnixNano()},
	}})
	require.NoError(t, err)
	b.publish(4)
	b.consume(n)
	n.AwaitID(4)
	require.Equal(t, []int64{2, 4}, n.IDs())
}

func TestTheConsumerKeepsWithinALimitOnPendingMessages(t *testing.T) {
	b := startBroker(t)
	b.stop()
	b.options.JetStreamLimits.MaxAckPending = 5000
	b.start()
	_, c, _ := b.fetch(queuetest.NewNode(t))
	require.Equal(t, 4000, c.config.MaxAckPending)
}

func TestSequencesThatTheServerUsesAgainAreStored(t *testing.T) {
	b := startBroker(t)
	n := queuetest.NewNode(t)
	b.publish(1)
	b.stop()
	synced := t.TempDir()
	require.NoError(t, os.CopyFS(synced, os.DirFS(b.options.StoreDir)))
	b.start()
	b.publish(2, 3, 4)
	stop := b.consume(n)
	n.AwaitID(4)
	stop()
	b.stop()
	b.options.StoreDir = synced
	time.Sleep(1 << runBits)
	b.start()
	b.publish(5, 6)
	b.consume(n)
	n.AwaitID(6)
	b.publish(7)
	n.AwaitID(7)
	require.Equal(t, []int64{1, 2, 3, 4, 5, 6, 7}, n.IDs())
}

func TestAReusedSequenceIsStoredAfterALaterMessage(t *testing.T) {
	b := startBroker(t)
	n := queuetest.NewNode(t)
	b.publish(1)
	b.stop()
	synced := t.TempDir()
	require.NoError(t, os.CopyFS(synced, os.DirFS(b.options.StoreDir)))
	b.start()
	b.publish(2)
	stop := b.consume(n)
	n.AwaitID(2)
	stop()
	b.stop()
	b.options.StoreDir = synced
	time.Sleep(1 << runBits)
	b.start()
	b.publish(3, 4)
	other, err := b.js.CreateConsumer(t.Context(), "S", jetstream.ConsumerConfig{
		Durable: "g", AckWait: time.Hour, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: 2,
	})
	require.NoError(t, err)
	held, err := other.Next()
	require.NoError(t, err)
	b.consume(n)
	n.AwaitID(4)
	require.NoError(t, held.Nak())
	n.AwaitID(3)
	require.Equal(t, []int64{1, 2, 4, 3}, n.IDs())
}

func TestASubjectThatSpansStreamsIsRefused(t *testing.T) {
	b := startBroker(t)
	_, err := b.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "T", Subjects: []string{"others"}})
	require.NoError(t, err)
	_, err = bind(t.Context(), b.conn, config.NATSSplit{Subject: "*", QueueGroup: "g"})
	require.ErrorContains(t, err, `spans the streams ["S" "T"]`)
	_, err = bind(t.Context(), b.conn, config.NATSSplit{Subject: "none", QueueGroup: "g"})
	require.ErrorIs(t, err, jetstream.ErrStreamNotFound)
}

func TestTalariasPushConsumerIsTakenOverWhereItStands(t *testing.T) {
	b := startBroker(t)
	n := queuetest.NewNode(t)
	_, err := b.js.CreatePushConsumer(t.Context(), "S", jetstream.ConsumerConfig{Durable: "g", DeliverGroup: "g", DeliverSubject: "inbox", FilterSubject: "events"})
	require.NoError(t, err)
	talaria, err := b.conn.QueueSubscribeSync("inbox", "g")
	require.NoError(t, err)
	b.publish(1)
	m, err := talaria.NextMsg(time.Minute)
	require.NoError(t, err)
	require.NoError(t, talaria.Unsubscribe())
	require.NoError(t, m.AckSync())
	b.publish(2, 3)
	b.consume(n)
	n.AwaitID(3)
	n.Await(func(s queue.Status) bool { return s.Lag == 0 && s.Rows == 2 })
	require.Equal(t, []int64{2, 3}, n.IDs())
}

func TestAConsumerThatCouldLoseMessagesIsRefused(t *testing.T) {
	b := startBroker(t)
	n := queuetest.NewNode(t)
	_, err := b.js.CreateConsumer(t.Context(), "S", jetstream.ConsumerConfig{Durable: "g", AckPolicy: jetstream.AckAllPolicy})
	require.NoError(t, err)
	b.consume(n)
	n.Await(inState(queue.Retrying))
	require.Contains(t, n.Monitor.Status().LastError, "could lose messages")
}

func TestWithABucketRedeliveriesToAnotherNodeAddNothing(t *testing.T) {
	b := startBroker(t)
	first, second := queuetest.NewCluster(t)
	Register(first.Claims)
	Register(second.Claims)
	for i, n := range []*queuetest.Node{first, second, first} {
		b.publish(i)
		stop := b.consume(n)
		n.AwaitID(int64(i))
		stop()
		require.NoError(t, b.js.DeleteConsumer(t.Context(), "S", "g")) // as if no acknowledgement had arrived
	}
	require.Equal(t, []int64{0, 2}, first.IDs())
	require.Equal(t, []int64{1}, second.IDs())
}

func TestMarksCoverExactlyTheStoredMessages(t *testing.T) {
	n, random := queuetest.NewNode(t), rand.New(rand.NewPCG(1, 2))
	open := func() *markSet { return openMarks(n.Store, reader{Table: queuetest.Table}) }
	// Three streams in turn have the same sequences, or ones that take the same slots.
	var all []messageID
	at := time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	for _, first := range []int64{1, 1, ringSlots + 1} {
		at += 1 << runBits
		for seq := range int64(100) {
			at += random.Int64N(int64(time.Millisecond))
			all = append(all, messageID{first + seq, at})
		}
	}
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	stored := all[:len(all)/2]
	for messages := range slices.Chunk(stored, 30) {
		done, err := n.Store.Commit(t.Context(), storage.Write{Marks: open().add(messages, keepMarks, 0)})
		require.NoError(t, err)
		require.False(t, done.Duplicate)
	}
	s := open()
	for i, m := range all {
		require.Equal(t, i < len(stored), s.has(m), m)
	}

	n.Clock.Advance(time.Hour)
	require.NoError(t, n.Store.Maintain())
	s = open()
	for i, m := range all {
		if i >= len(stored) || m.seq > ringSlots { // the ring keeps the latest
			require.Equal(t, i < len(stored), s.has(m), m)
		}
	}
}
