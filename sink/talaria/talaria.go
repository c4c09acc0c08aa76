// Package talaria sends rows to another Hotfoot, or to a Talaria.
//
// A Hotfoot node stores a request once however often it gets its idempotency key, but knows
// nothing of other nodes' keys. So a chunk's node is on disk before the chunk is sent, and a retry
// goes to no other. Package client does the same within one process; this outlasts a crash.
// Nodes that share a bucket do know each other's keys, so there the retry goes to any of them.
// Talaria has neither identities nor keys, and stores a repeat again.
package talaria

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/nodes"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/sink"
)

// patience is how long a chunk waits for the node that may have stored it. It outlasts a
// restart, and a node that has lost its disk does not stop the sink for good.
const patience = 10 * time.Minute

// numbersPerChunk is more than the rows of any chunk, each of which may be a request.
const numbersPerChunk = 1 << 24

// Receiver is a sink.Receiver and sink.Preparer for an endpoint.
type Receiver struct {
	config  config.TalariaSink
	log     *slog.Logger
	nodes   *nodes.Set
	turn    int         // the node that was last tried first
	chosen  *nodes.Node // by Prepare, for Send
	waiting time.Time   // since when this process has been retrying the present chunk
	// Requests are numbered under a name that is new with each process. Saved numbers could go
	// back with a restored data directory, and the node would then take new rows for repeats.
	sender string
	number int64
}

// target is the durable state: where the chunk in hand goes. Between chunks it is empty.
type target struct {
	Endpoint string `json:"endpoint,omitempty"`
	Address  string `json:"address,omitempty"`
	Node     string `json:"node,omitempty"`    // empty for Talaria
	Cluster  string `json:"cluster,omitempty"` // empty unless the node has a bucket
	Repeat   bool   `json:"repeat,omitempty"`  // an earlier attempt may have been stored
	Sender   string `json:"sender,omitempty"`  // empty in an older state, whose requests were keyed by their chunk
	First    int64  `json:"first,omitempty"`   // the number of the chunk's first request
}

// knownTo reports whether a node knows the keys that were sent to t.
func (t target) knownTo(id *proto.IdentifyResponse) bool {
	return id.Node == t.Node || t.Cluster != "" && id.Cluster == t.Cluster
}

func (t target) encode() []byte {
	state, _ := json.Marshal(t) // strings cannot fail
	return state
}

// New returns the receiver that c describes.
func New(c config.TalariaSink, log *slog.Logger) (*Receiver, error) {
	set, err := newNodes(c)
	if err != nil {
		return nil, err
	}
	return &Receiver{config: c, log: log, nodes: set, sender: rand.Text()}, nil
}

// Prepare chooses the next node in turn or, for a chunk in doubt, finds its node again.
func (r *Receiver) Prepare(ctx context.Context, state []byte) ([]byte, error) {
	var last target
	if len(state) > 0 {
		if err := json.Unmarshal(state, &last); err != nil {
			return nil, fmt.Errorf("the saved node: %w", err)
		}
	}
	inDoubt := last.Endpoint == r.config.Endpoint && last.Node != ""
	if !inDoubt || r.waiting.IsZero() {
		r.waiting = time.Now()
	}
	var wanted *target
	if inDoubt && time.Since(r.waiting) < patience {
		wanted = &last
	}
	chosen, node, err := r.find(ctx, wanted)
	switch {
	case err != nil && wanted != nil:
		return nil, fmt.Errorf("waiting for the node that was at %s, which may have stored the chunk: %w", last.Address, err)
	case err != nil:
		return nil, err
	case inDoubt && !last.knownTo(node):
		r.log.Warn("a chunk goes to another node, though the first may have stored it", "first", last.Address, "now", chosen.Address)
		r.waiting = time.Now()
	}
	r.chosen = chosen
	if inDoubt && last.knownTo(node) {
		last.Address, last.Node, last.Repeat = chosen.Address, node.Node, true
		return last.encode(), nil
	}
	r.number += numbersPerChunk
	return target{Endpoint: r.config.Endpoint, Address: chosen.Address, Node: node.Node, Cluster: node.Cluster, Sender: r.sender, First: r.number}.encode(), nil
}

// Send sends the chunk to the prepared node.
func (r *Receiver) Send(ctx context.Context, c sink.Chunk) ([]byte, error) {
	var to target
	if err := json.Unmarshal(c.State, &to); err != nil {
		return nil, fmt.Errorf("the saved node: %w", err)
	}
	for i, request := range r.requests(c.Rows, to.Node == "") {
		key := proto.SequenceKey(to.Sender, to.First+int64(i))
		if to.Sender == "" {
			key = fmt.Sprint(c.Key, "-", i)
		}
		untouched, err := r.call(ctx, to, key, request)
		if err == nil {
			continue
		}
		err = fmt.Errorf("%s: %w", to.Address, err)
		if untouched && i == 0 && !to.Repeat {
			return target{}.encode(), err // any node may have the retry
		}
		return nil, err
	}
	return target{}.encode(), nil
}

// Close closes the connections.
func (r *Receiver) Close() error { return r.nodes.Close() }

// requests encodes rows as one request or, if that is more than may be sent, several.
func (r *Receiver) requests(rows *column.Batch, seconds bool) [][]byte {
	request := encode(rows, r.config.Table, seconds)
	if len(request) <= int(r.config.MaxCallSendMsgSize) || rows.Rows == 1 {
		return [][]byte{request}
	}
	half := rows.Rows / 2
	return append(r.requests(rows.Slice(0, half), seconds), r.requests(rows.Slice(half, rows.Rows), seconds)...)
}

// call makes one request. After an error, untouched says that it certainly stored nothing.
func (r *Receiver) call(ctx context.Context, to target, key string, request []byte) (untouched bool, err error) {
	r.chosen.Calls.Add(1)
	defer r.chosen.Calls.Add(-1)
	ctx, cancel := context.WithTimeout(ctx, r.config.Timeout)
	defer cancel()
	method := proto.Ingress_Ingest_FullMethodName
	if r.config.Table != "" {
		method = proto.Ingress_IngestWithTable_FullMethodName
	}
	var message emptypb.Empty // protobuf writes unknown fields as they are
	message.ProtoReflect().SetUnknown(request)
	var reached peer.Peer // stays empty if the request never left
	ctx = metadata.AppendToOutgoingContext(ctx, proto.IdempotencyKeyHeader, key, proto.NodeHeader, to.Node)
	err = r.chosen.Conn.Invoke(ctx, method, &message, &proto.IngestResponse{}, grpc.Peer(&reached))
	return reached.Addr == nil || proto.IsRefusal(err) || status.Code(err) == codes.InvalidArgument, err
}
