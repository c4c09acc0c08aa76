package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/hotfootdb/hotfoot/config"
)

const (
	// A batch shares one sync of the log. These bound its memory.
	batchMessages = 2000
	batchBytes    = 4 << 20
	// maxAckPending lets 32 nodes each hold a batch.
	maxAckPending = 32 * batchMessages
	// fillFor is how long a batch may take to fill, and idleFor how long to wait for a first message.
	fillFor, idleFor = 20 * time.Millisecond, 500 * time.Millisecond
	// largeBatch multiplies a batch's size and time when the log is in a bucket, whose commits take longer.
	largeBatch = 8
)

// consumer is a binding to a durable consumer. Ours pull; one that Talaria made pushes.
type consumer struct {
	conn    *nats.Conn
	stream  jetstream.Stream
	name    string    // the stream's
	created time.Time // changes when the stream is made again, and on some servers at other times too
	config  jetstream.ConsumerConfig
	info    func(context.Context) (*jetstream.ConsumerInfo, error)

	pull  jetstream.Consumer
	busy  bool // the last pull gave messages
	large bool // the log is in a bucket

	push   jetstream.ConsumeContext
	pushed chan arrival
}

// arrival is a pushed message, whose lease runs while it waits its turn.
type arrival struct {
	msg jetstream.Msg
	at  time.Time
}

var (
	errRecreated      = errors.New("its time of creation has changed, so it may have been made again; binding to it anew")
	errTooManyPending = &jetstream.APIError{ErrorCode: 10121} // the library has no name for it
)

// bind finds the subject's stream, and makes the consumer if there is none.
func bind(ctx context.Context, conn *nats.Conn, split config.NATSSplit) (*consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	c := &consumer{conn: conn}
	if c.name, err = streamOf(ctx, js, split.Subject); err == nil {
		c.stream, err = js.Stream(ctx, c.name)
	}
	if err != nil {
		return nil, fmt.Errorf("finding the stream of subject %s: %w", split.Subject, err)
	}
	c.created = c.stream.CachedInfo().Created
	if err := c.open(ctx, split); err != nil {
		return nil, fmt.Errorf("consumer %s of stream %s: %w", split.QueueGroup, c.name, err)
	}
	return c, nil
}

// streamOf refuses a wildcard that spans streams, of which the library's own look-up would give just the first.
func streamOf(ctx context.Context, js jetstream.JetStream, subject string) (string, error) {
	var names []string
	listing := js.StreamNames(ctx, jetstream.WithStreamListSubject(subject))
	for name := range listing.Name() {
		names = append(names, name)
	}
	switch {
	case listing.Err() != nil:
		return "", listing.Err()
	case len(names) == 0:
		return "", jetstream.ErrStreamNotFound
	case len(names) > 1:
		return "", fmt.Errorf("it spans the streams %q; give each an entry of its own", names)
	}
	return names[0], nil
}

func (c *consumer) open(ctx context.Context, split config.NATSSplit) (err error) {
	c.pull, err = c.stream.Consumer(ctx, split.QueueGroup)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		c.pull, err = c.create(ctx, split)
	}
	if err == nil {
		c.config, c.info = c.pull.CachedInfo().Config, c.pull.Info
		return c.validate(split)
	} else if !errors.Is(err, jetstream.ErrNotPullConsumer) {
		return err
	}
	push, err := c.stream.PushConsumer(ctx, split.QueueGroup)
	if err != nil {
		return err
	}
	c.config, c.info, c.pushed = push.CachedInfo().Config, push.Info, make(chan arrival, maxAckPending)
	if err := c.validate(split); err != nil {
		return err
	}
	c.push, err = push.Consume(func(m jetstream.Msg) {
		select {
		case c.pushed <- arrival{m, time.Now()}:
		default: // it comes again
		}
	})
	return err
}

// create makes the consumer. The server, the account and the stream may each limit its pending
// messages, and the server tells its own limit to no client, so this asks for fewer until one is granted.
func (c *consumer) create(ctx context.Context, split config.NATSSplit) (jetstream.Consumer, error) {
	for pending := maxAckPending; ; pending /= 2 {
		pull, err := c.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			Durable: split.QueueGroup, FilterSubject: split.Subject, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: pending,
		})
		if pending == 1 || !errors.Is(err, errTooManyPending) {
			return pull, err
		}
	}
}

// validate refuses a consumer that could lose a message, or that is for other ones.
func (c *consumer) validate(split config.NATSSplit) error {
	filters := c.config.FilterSubjects
	if c.config.FilterSubject != "" {
		filters = []string{c.config.FilterSubject}
	} else if len(filters) == 0 {
		filters = c.stream.CachedInfo().Config.Subjects
	}
	switch {
	case c.config.AckPolicy != jetstream.AckExplicitPolicy || c.config.MaxDeliver > 0 || c.config.HeadersOnly:
		return errors.New("it could lose messages: it needs explicit acknowledgements, whole messages and no limit on deliveries")
	case !slices.Equal(filters, []string{split.Subject}):
		return fmt.Errorf("it is for %q, not %s: choose another queueGroup", filters, split.Subject)
	}
	return nil
}

// check returns the messages that wait, or an error if the stream or the consumer is not the one that was bound.
func (c *consumer) check(ctx context.Context) (lag int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := c.stream.Info(ctx)
	if err != nil {
		return 0, fmt.Errorf("stream %s: %w", c.name, err)
	}
	if !stream.Created.Equal(c.created) {
		return 0, fmt.Errorf("stream %s: %w", c.name, errRecreated)
	}
	info, err := c.info(ctx)
	if err != nil {
		return 0, fmt.Errorf("consumer %s of stream %s: %w", c.config.Durable, c.name, err)
	}
	return int64(info.NumPending) + int64(info.NumAckPending), nil
}

// next returns some messages or none, within a second or two, and when the first arrived.
// It lets each pull run to its end, so that no message is left on its way.
func (c *consumer) next() (list []jetstream.Msg, since time.Time, err error) {
	if c.push != nil {
		list, since = c.takePushed()
		return list, since, nil
	}
	count, wait, times := 1, idleFor, 1
	if c.large {
		times = largeBatch
	}
	if c.busy {
		count, wait = capAt(times*batchMessages, c.config.MaxRequestBatch), time.Duration(times)*fillFor
	}
	size := capAt(times*batchBytes+int(c.conn.MaxPayload()), c.config.MaxRequestMaxBytes)
	batch, err := c.pull.Fetch(count, jetstream.FetchMaxWait(capAt(wait, c.config.MaxRequestExpires)), jetstream.FetchMaxBytes(size))
	if err != nil {
		return nil, since, err
	}
	for m := range batch.Messages() {
		if list = append(list, m); len(list) == 1 {
			since = time.Now()
		}
	}
	c.busy = len(list) > 0
	return list, since, batch.Error()
}

// capAt applies a limit for which zero means none.
func capAt[T int | time.Duration](want, limit T) T { return min(want, cmp.Or(limit, want)) }

// takePushed passes over the messages that have waited too long for their lease to be renewed. The server sends those again.
func (c *consumer) takePushed() (list []jetstream.Msg, since time.Time) {
	take := func(a arrival) {
		if time.Since(a.at) < c.config.AckWait/2 {
			if list = append(list, a.msg); len(list) == 1 {
				since = a.at
			}
		}
	}
	select {
	case a := <-c.pushed:
		take(a)
	case <-time.After(idleFor):
	}
	for len(c.pushed) > 0 {
		take(<-c.pushed)
	}
	return list, since
}

func (c *consumer) close() {
	if c.push != nil {
		c.push.Stop()
		for len(c.pushed) > 0 {
			list, _ := c.takePushed()
			nak(list)
		}
	}
}
