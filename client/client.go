// Package client sends events to Hotfoot, subscribes to its tables, and reads and changes its state.
//
// A Client spreads calls over every address of a name and retries them without ever storing a row
// twice. A call that returns nil is on a node's disk or, with storage.bucket, in the bucket. One that returns
// an error stored nothing, unless the error is ErrOutcomeUnknown. No call is ever stored in part.
//
// A Producer gathers single events into batches and sends them in the background.
//
// The client also works with Talaria, where it repeats only calls that were never sent.
package client

import (
	"crypto/tls"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/keepalive"

	"github.com/hotfootdb/hotfoot/internal/nodes"
	"github.com/hotfootdb/hotfoot/proto"
)

var (
	// ErrOutcomeUnknown is wrapped by the error of a call that may or may not have been stored: it
	// was sent, and the node that got it gave no answer in time. Sending it again may double its rows.
	ErrOutcomeUnknown = errors.New("hotfoot: the outcome is unknown")
	// ErrClosed is the error of a Client or Producer that has been closed.
	ErrClosed = nodes.ErrClosed
)

// DefaultTimeout is how long a call goes on, retries included, if its context has no deadline.
// It outlasts a node's restart.
const DefaultTimeout = time.Minute

// maxReplyBytes lets the server's own limit be the one that counts.
const maxReplyBytes = 1 << 30

// Client is a connection to a node or a cluster. It is safe for concurrent use.
type Client struct {
	nodes      *nodes.Set
	timeout    time.Duration
	unanswered sync.Map // a caller's idempotency key to its *unansweredWrite
	order      order
	bucket     atomic.Pointer[proto.IdentifyResponse] // the last node to be written to, if it has a bucket
}

// Option changes how a Client connects.
type Option func(*options)

type options struct {
	timeout time.Duration
	dial    []grpc.DialOption
}

// WithTimeout replaces DefaultTimeout.
func WithTimeout(d time.Duration) Option { return func(o *options) { o.timeout = d } }

// WithTLS connects over TLS. A nil config trusts the system's authorities. The certificate
// must be for the name given to Dial, not for the address that it resolves to.
func WithTLS(config *tls.Config) Option {
	return WithDialOptions(grpc.WithTransportCredentials(credentials.NewTLS(config)))
}

// WithToken sends a bearer token with every call. Without WithTLS, it crosses the network in the clear.
func WithToken(token string) Option {
	return WithDialOptions(grpc.WithPerRPCCredentials(nodes.Bearer(token)))
}

// WithGzip compresses requests, which saves bandwidth and costs CPU at both ends. Talaria cannot read them.
func WithGzip() Option {
	return WithDialOptions(grpc.WithDefaultCallOptions(grpc.UseCompressor(gzip.Name)))
}

// WithDialOptions adds gRPC options, such as interceptors, to the connection to each address.
// They must not repeat calls.
func WithDialOptions(dial ...grpc.DialOption) Option {
	return func(o *options) { o.dial = append(o.dial, dial...) }
}

// Dial returns a client for a target: "host:port", or several of them with commas between. The
// port is 8080 if left out. Every address of each host is a node, and is looked up again as calls
// go on. Dial does not wait for a connection, so it fails only for a target that is not well formed.
func Dial(target string, opts ...Option) (*Client, error) {
	o := options{timeout: DefaultTimeout, dial: []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
		// Notice soon that a node has vanished, and soon that it is back.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 15 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 2 * time.Second},
			MinConnectTimeout: nodes.ConnectTimeout,
		}),
	}}
	for _, opt := range opts {
		opt(&o)
	}
	set, err := nodes.New(target, nodes.Options{Dial: o.dial, AvoidFor: time.Second})
	if err != nil {
		return nil, err
	}
	return &Client{nodes: set, timeout: o.timeout}, nil
}

// Close closes the connections, which ends any calls in progress. Close each Producer first.
func (c *Client) Close() error { return c.nodes.Close() }
