package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotfootdb/hotfoot/internal/nodes"
)

// ProducerConfig sets up a Producer. The zero value is a good one.
type ProducerConfig struct {
	// Tables is as the call option of that name.
	Tables []string
	// RouteBy names a column. Events with one value in it go to one node, as with the call
	// option, and are stored in the order of Send. Without it, batches may overtake each other.
	RouteBy string
	// BatchEvents is the most events in a batch. The default is 1,000. A batch also ends at 1 MiB.
	// With storage.bucket and RouteBy, the default is instead to let a batch that waits its turn grow to 8 MiB.
	BatchEvents int
	// Linger is how long a batch that is not full waits for more. The default is 20 ms.
	Linger time.Duration
	// BufferBytes is how much may be waiting to be stored before Send blocks. The default is 32 MiB.
	BufferBytes int
	// OnError is given the events of each batch that has failed for good, perhaps on several goroutines at
	// once. It must not call the Producer. Without it, Send fails from then until Flush has reported the loss.
	OnError func(events []Event, err error)
	// OnReport is as the call option of that name, for each batch. It is called as OnError is.
	OnReport func(Report)
}

const (
	maxBatchBytes = 1 << 20
	// unorderedCalls is how many batches are sent at once when their order does not matter.
	unorderedCalls = 4
	// A bucket takes up to half a second to acknowledge, so more must be on its way: many batches or, where only one may be, a large one.
	bucketCalls, bucketBatchBytes = 128, 8 << 20
)

// Producer gathers events into batches and stores them in the background. An event is on
// disk only once a later Flush or Close has returned nil. It is safe for concurrent use.
type Producer struct {
	client *Client
	config ProducerConfig
	grows  bool            // with a bucket, batches may be large
	ctx    context.Context // ends when Close gives up
	cancel context.CancelFunc

	mu       sync.Mutex
	all      []*nodes.Node    // by which the pending batches were routed
	lanes    map[string]*lane // by the owner's address, or one under ""
	pending  map[*pendingBatch]bool
	buffered int
	room     chan struct{} // closed and replaced when buffered falls
	failed   int           // events, since the last Flush
	err      error         // the first of their errors, and the first whose outcome is unknown
	flushing int           // calls of Flush in progress
	closed   bool
}

// lane is the batches bound for one node, or for any. The last takes events until it is full or sent.
type lane struct {
	address string
	queue   []*pendingBatch
	calls   int
}

// pendingBatch is a batch on its way.
type pendingBatch struct {
	batch
	lane     *lane
	routeKey *string
	route    *route
	due      bool
	timer    *time.Timer
	done     chan struct{}
}

// NewProducer returns a producer, which must be closed.
func (c *Client) NewProducer(config ProducerConfig) *Producer {
	grows := config.RouteBy != "" && config.BatchEvents <= 0
	config.BatchEvents = cmp.Or(max(config.BatchEvents, 0), 1000)
	config.Linger = cmp.Or(config.Linger, 20*time.Millisecond)
	config.BufferBytes = cmp.Or(max(config.BufferBytes, 0), 32<<20)
	ctx, cancel := context.WithCancel(context.Background())
	return &Producer{
		client: c, config: config, grows: grows, ctx: ctx, cancel: cancel,
		lanes: map[string]*lane{}, pending: map[*pendingBatch]bool{}, room: make(chan struct{}),
	}
}

// Send queues a copy of an event, waiting while the buffer is full. After an error, the event is not queued.
func (p *Producer) Send(ctx context.Context, event Event) error {
	var room [24]cell
	cells, err := appendCells(room[:0], event)
	if err != nil {
		return fmt.Errorf("hotfoot: %w", err)
	}
	r, routeKey, err := p.route(ctx, cells)
	if err != nil {
		return err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for (p.buffered >= p.config.BufferBytes || p.overtakes(r)) && !p.closed {
		room := p.room
		p.endLinger()
		p.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
		}
		p.mu.Lock()
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	if p.closed {
		return ErrClosed
	}
	if p.err != nil && p.config.OnError == nil {
		return p.loss()
	}
	p.all = r.all
	b := p.open(r, routeKey)
	before := b.size()
	b.add(cells)
	p.buffered += b.size() - before
	p.sendReady(b.lane)
	return nil
}

// route finds the lane of an event. One with no value in the column counts as having the empty key.
func (p *Producer) route(ctx context.Context, cells []cell) (_ route, key *string, err error) {
	if p.config.RouteBy == "" {
		return route{}, nil, nil
	}
	key = new(string)
	if i := slices.IndexFunc(cells, func(c cell) bool { return strings.EqualFold(c.name, p.config.RouteBy) }); i >= 0 {
		*key = cells[i].routeKey()
	}
	all, err := p.client.nodes.List(ctx)
	if err != nil {
		return route{}, nil, err
	}
	return routeOf(all, *key), key, nil
}

// overtakes reports whether the addresses have changed, so that an event's key may have earlier ones in another lane.
// Only with a bucket is it of use to wait for those.
func (p *Producer) overtakes(r route) bool {
	return len(p.pending) > 0 && p.client.bucket.Load() != nil && !nodes.Same(p.all, r.all)
}

func (p *Producer) full(b *pendingBatch) bool {
	if node := p.client.bucket.Load(); node != nil && p.grows {
		return b.size() >= min(bucketBatchBytes, int(node.MaxRequestBytes/2))
	}
	return b.rows >= p.config.BatchEvents || b.size() >= maxBatchBytes
}

// open returns the batch that takes a lane's next event.
func (p *Producer) open(r route, routeKey *string) *pendingBatch {
	l := p.lanes[r.owner]
	if l == nil {
		l = &lane{address: r.owner}
		p.lanes[r.owner] = l
	}
	if n := len(l.queue); n > 0 && !p.full(l.queue[n-1]) {
		return l.queue[n-1]
	}
	b := &pendingBatch{lane: l, routeKey: routeKey, done: make(chan struct{})}
	if routeKey != nil {
		b.route = new(r)
	}
	b.timer = time.AfterFunc(p.config.Linger, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		b.due = true
		p.sendReady(l)
	})
	l.queue, p.pending[b] = append(l.queue, b), true
	return b
}

// sendReady sends those of a lane's batches that are ready and may go.
func (p *Producer) sendReady(l *lane) {
	calls := unorderedCalls
	if p.config.RouteBy != "" {
		calls = 1
	} else if p.client.bucket.Load() != nil {
		calls = bucketCalls
	}
	for l.calls < calls && len(l.queue) > 0 && (l.queue[0].due || p.full(l.queue[0])) {
		b := l.queue[0]
		b.timer.Stop()
		l.queue, l.calls = slices.Delete(l.queue, 0, 1), l.calls+1
		go p.store(b)
	}
}

// endLinger ends the lingering of every batch.
func (p *Producer) endLinger() {
	for b := range p.pending {
		b.due = true
	}
	for _, l := range p.lanes {
		p.sendReady(l)
	}
}

func (p *Producer) store(b *pendingBatch) {
	err := p.client.ingest(p.ctx, fieldBatch, b.bytes(), callOptions{tables: p.config.Tables, routeKey: b.routeKey, route: b.route, onReport: p.config.OnReport})
	if err != nil && p.config.OnError != nil {
		p.config.OnError(b.decode(), err)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.failed += b.rows
		if p.err == nil || errors.Is(err, ErrOutcomeUnknown) && !errors.Is(p.err, ErrOutcomeUnknown) {
			p.err = errors.Join(p.err, err)
		}
	}
	p.buffered -= b.size()
	close(p.room)
	p.room = make(chan struct{})
	delete(p.pending, b)
	close(b.done)
	b.lane.calls--
	if p.sendReady(b.lane); b.lane.calls == 0 && len(b.lane.queue) == 0 {
		delete(p.lanes, b.lane.address)
	}
}

func (p *Producer) loss() error {
	return fmt.Errorf("hotfoot: %d events were not acknowledged: %w", p.failed, p.err)
}

// Flush waits for every event sent so far. It reports those that have failed since the last Flush that did.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	p.endLinger()
	pending := slices.Collect(maps.Keys(p.pending))
	p.flushing++
	p.mu.Unlock()

	var err error
	for i := 0; i < len(pending) && err == nil; i++ {
		select {
		case <-pending[i].done:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.flushing--; err != nil || p.err == nil {
		return err
	}
	err = p.loss()
	if p.flushing == 0 { // else the others must hear of it too
		p.failed, p.err = 0, nil
	}
	return err
}

// Close refuses further events and flushes. If ctx ends first, the events still waiting fail.
func (p *Producer) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	defer p.cancel()
	defer context.AfterFunc(ctx, p.cancel)()
	return p.Flush(context.WithoutCancel(ctx))
}
