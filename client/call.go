package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	protobuf "google.golang.org/protobuf/proto"

	"github.com/hotfootdb/hotfoot/internal/nodes"
	"github.com/hotfootdb/hotfoot/proto"
)

// repeatFor is how long after sending a write it may be sent again. A node remembers a key for ten minutes.
const repeatFor = 8 * time.Minute

// newPauses returns the pauses between attempts, which grow to two seconds at most.
func newPauses() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, MaxInterval: 1500 * time.Millisecond, Multiplier: 2, RandomizationFactor: 1.0 / 3}
}

// sleep waits, and reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// CallOption changes one call.
type CallOption func(*callOptions)

type callOptions struct {
	tables         []string
	routeKey       *string
	route          *route // of a producer's batch, whose events have many keys
	idempotencyKey string
	shared         bool // with a bucket, any node knows a repeat of the call whatever its key
	onReport       func(Report)
}

func newCallOptions(opts []CallOption) (o callOptions) {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// Tables stores the rows in each of the named tables, in all or in none. Without it, they go to the
// server's only event table or, if it has several, each row goes to those whose hash column it has.
func Tables(names ...string) CallOption {
	return func(o *callOptions) { o.tables = append(o.tables, names...) }
}

// RouteBy sends the call to the node that owns a key, so that one node sees all of the key's events,
// in order. While that node is down or draining, the next one stands in for it. With storage.bucket,
// state tables keep the order even then: the call waits until they have taken the key's earlier events.
func RouteBy(key string) CallOption { return func(o *callOptions) { o.routeKey = &key } }

// IdempotencyKey names the call, in place of the random key that covers the client's own retries. A
// later call with the same key and rows, even from another process, is a no-op for ten minutes on the
// same node or, with storage.bucket, on any. Unless RouteBy says otherwise, the call is routed by this key. After ErrOutcomeUnknown, this
// Client sends the key to no node that would not know it for eight minutes, so the call can safely be made again.
func IdempotencyKey(key string) CallOption { return func(o *callOptions) { o.idempotencyKey = key } }

// call is one unary method call, across all its attempts.
type call struct {
	*Client
	method         string
	request, reply protobuf.Message
	routeKey       *string
	route          *route // if nil, that of routeKey
	ordered        bool   // the call has events that must not overtake their keys' earlier ones
	anywhere       bool   // the call is for one log, whose owner may be none of the client's nodes
	key            string // the idempotency key; empty for a read
	doubt          *unansweredWrite
	onReport       func(Report) // may be nil
}

// unansweredWrite is an attempt that may or may not have been stored. Without a bucket, only the node that got it may get another.
type unansweredWrite struct {
	name, address, id string
	cluster           string // empty without a bucket
	sent              time.Time
}

func newOnceKey() string { return proto.OnceKeyPrefix + rand.Text() }

// write calls a unary method that changes something, at most once.
func (c *Client) write(ctx context.Context, method string, request, reply protobuf.Message, o callOptions) error {
	call := &call{method: method, request: request, reply: reply, routeKey: o.routeKey, route: o.route, key: o.idempotencyKey, onReport: o.onReport}
	_, events := reply.(*proto.IngestResponse)
	call.ordered = events && !o.shared && o.routeKey != nil
	switch {
	case call.key == "" && events && !o.shared:
		call.key = newOnceKey()
		return c.run(ctx, call)
	case call.key == "":
		call.key = rand.Text()
		return c.run(ctx, call)
	case strings.HasPrefix(call.key, proto.OnceKeyPrefix):
		return fmt.Errorf("hotfoot: an idempotency key may not start with %s", proto.OnceKeyPrefix)
	}
	call.routeKey = cmp.Or(call.routeKey, &call.key)
	if earlier, ok := c.unanswered.Load(call.key); ok {
		call.doubt = earlier.(*unansweredWrite)
	}
	err := c.run(ctx, call)
	if key, d := call.key, call.doubt; d != nil && d.id != "" {
		if _, known := c.unanswered.LoadOrStore(key, d); !known {
			time.AfterFunc(repeatFor-time.Since(d.sent), func() { c.unanswered.Delete(key) })
		}
	}
	return err
}

// run makes attempts, with growing pauses, until one settles the call or time is up.
func (c *Client) run(ctx context.Context, call *call) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	call.Client = c
	var last error
	for pauses := newPauses(); ; {
		again, err := call.round(ctx)
		if err == nil {
			return nil
		}
		if status.Code(err) == codes.DeadlineExceeded && last != nil {
			err = last // which says why the time ran out
		}
		if last = err; again && sleep(ctx, pauses.NextBackOff()) {
			continue
		}
		if ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
			err = fmt.Errorf("%w: %w", ctx.Err(), err)
		}
		if call.doubt != nil {
			return fmt.Errorf("%w: the node at %s may have stored the request: %w", ErrOutcomeUnknown, call.doubt.address, err)
		}
		return err
	}
}

// round tries each node that may have the call, and reports whether another round might do better.
func (c *call) round(ctx context.Context) (again bool, err error) {
	all, err := c.nodes.List(ctx)
	if err != nil {
		return !errors.Is(err, ErrClosed), err
	}
	switch {
	case c.doubt == nil:
	case time.Since(c.doubt.sent) > repeatFor:
		return false, fmt.Errorf("it has not answered for %s", repeatFor)
	case c.doubt.cluster == "":
		return c.repeat(ctx, all)
	case strings.HasPrefix(c.key, proto.OnceKeyPrefix):
		if stored, err := c.settle(ctx, all); stored || err != nil {
			return transient(err), err
		}
		c.doubt, c.key = nil, newOnceKey()
	}
	if c.ordered && c.route == nil {
		c.route = new(routeOf(all, *c.routeKey))
		defer func() { c.route = nil }()
	}
	for _, n := range c.candidates(all) {
		before := c.doubt
		if again, err = c.attempt(ctx, n); !again || c.doubt != before || ctx.Err() != nil {
			break
		}
	}
	return again, err
}

// candidates returns the nodes in the order in which to try them.
func (c *call) candidates(all []*nodes.Node) []*nodes.Node {
	switch {
	case c.anywhere:
		return nodes.From(append(nodes.Order(all, nil), c.nodes.Learned()...), 0)
	case c.routeKey == nil && c.bucket.Load() != nil:
		return nodes.Idlest(all)
	}
	return nodes.Order(all, c.routeKey)
}

var errOtherNode = status.Error(codes.Unavailable, "another node now answers at its address")

// settle asks any node of the cluster whether the log that is in doubt has the write. If it has not, it never will.
func (c *call) settle(ctx context.Context, all []*nodes.Node) (stored bool, err error) {
	for _, n := range nodes.Idlest(all) {
		var id *proto.IdentifyResponse
		var reply *proto.SettleResponse
		n.Calls.Add(1)
		if id, err = n.Identify(ctx); err == nil && id.Cluster != c.doubt.cluster {
			err = errOtherNode
		} else if err == nil {
			only := metadata.AppendToOutgoingContext(ctx, proto.NodeHeader, id.Node)
			reply, err = proto.NewIngressClient(n.Conn).Settle(only, &proto.SettleRequest{Log: c.doubt.id, Key: c.key})
		}
		if n.Calls.Add(-1); !transient(err) || ctx.Err() != nil {
			return reply.GetStored(), err
		} else if proto.IsRefusal(err) { // most likely the log has no owner yet, which is no fault of this node's
			n.Forget()
		} else {
			c.nodes.Fail(n)
		}
	}
	return false, err
}

// repeat looks for the node that is in doubt: at its old address, then at the others, in case it has moved.
func (c *call) repeat(ctx context.Context, all []*nodes.Node) (again bool, err error) {
	// A connection of its own does not wait out the shared one's back-off and, through
	// a load balancer, has a new chance of reaching the right node.
	own, err := c.nodes.Connect(c.doubt.name, c.doubt.address)
	if err != nil {
		return false, err
	}
	defer own.Conn.Close()
	if again, err = c.attempt(ctx, own); !again {
		return false, err
	}
	for _, n := range all {
		if n.Address == own.Address {
			continue
		}
		if id, _ := n.Identify(ctx); id.GetNode() == c.doubt.id { // one that does not answer is asked again next round
			return c.attempt(ctx, n)
		}
	}
	return true, err
}

// attempt sends the call to one node.
func (c *call) attempt(ctx context.Context, n *nodes.Node) (again bool, err error) {
	n.Calls.Add(1)
	defer n.Calls.Add(-1)
	defer func() {
		if again && ctx.Err() == nil {
			c.nodes.Fail(n)
		}
	}()
	id, err := n.Identify(ctx)
	if err != nil {
		return transient(err), err
	}
	if d := c.doubt; d != nil && id.Node != d.id && (d.cluster == "" || id.Cluster != d.cluster) {
		return true, errOtherNode
	}
	sendCtx := ctx
	if c.key != "" {
		sendCtx = metadata.AppendToOutgoingContext(ctx, proto.IdempotencyKeyHeader, c.key, proto.NodeHeader, id.Node)
	}
	if id.Cluster == "" {
		c.bucket.Store(nil)
	} else if c.bucket.Store(id); c.route != nil {
		if err := c.order.await(ctx, *c.route, n, id.Node); err != nil {
			return transient(err), err
		}
	}
	var reached peer.Peer          // stays empty if the request never left
	started := time.Now().Round(0) // by the wall clock, which goes on while this machine sleeps
	var trailer metadata.MD
	err = n.Conn.Invoke(sendCtx, c.method, c.request, c.reply, grpc.Peer(&reached), grpc.Trailer(&trailer))
	if report, ok := readReport(trailer); ok && c.onReport != nil {
		c.onReport(report)
	}
	switch {
	case err == nil || rejected(err):
		return false, err
	case c.key == "" || reached.Addr == nil || proto.IsRefusal(err):
		return transient(err), err
	}
	if c.doubt == nil {
		c.doubt = &unansweredWrite{name: n.Name, address: n.Address, id: id.Node, cluster: id.Cluster, sent: started}
	}
	return transient(err) && id.Node != "", err // Talaria, which has no id, would store a repeat
}

// transient reports whether err may pass by itself.
func transient(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled
}

// rejected reports whether err is the server's verdict that the request cannot be carried out.
func rejected(err error) bool {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.PermissionDenied, codes.Unauthenticated,
		codes.ResourceExhausted, codes.FailedPrecondition, codes.Aborted, codes.OutOfRange, codes.Unimplemented:
		return true
	default:
		return false
	}
}
