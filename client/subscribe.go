package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/internal/nodes"
	"github.com/hotfootdb/hotfoot/proto"
)

// ErrBehind is wrapped by the error of a subscription whose next rows have expired or been deleted.
var ErrBehind = errors.New("rows were missed")

// AnyNode is the Node of a Subscription that takes whichever node answers first.
const AnyNode = "*"

// learnEvery is how often a subscriber asks for the addresses of a cluster's other nodes.
const learnEvery = 10 * time.Second

// Subscription says which rows to read. It reads one log's: each node of a cluster has a log, with its
// own rows, positions and cursors, so reading all of a table takes a subscription to each. See Client.Logs.
type Subscription struct {
	Table string
	From  Start // by default, the next row to arrive
	// Cursor names a durable position to start from, which only Rows.Ack moves. From places one that is new.
	Cursor string
	// ResetCursor moves an existing cursor to From.
	ResetCursor bool
	// Where admits only rows in which each of these columns has this value, written as text.
	Where map[string]string
	// Once ends the subscription when it has caught up.
	Once bool
	// Node is the id of a node, which is that of its log, or AnyNode. A cluster demands one, so that a part is not taken for the whole.
	Node string
}

// Start is where a subscription starts.
type Start func(*proto.SubscribeRequest)

// Oldest starts at the oldest row that has not expired.
func Oldest() Start {
	return func(r *proto.SubscribeRequest) { r.From = &proto.SubscribeRequest_Oldest{Oldest: true} }
}

// Position starts at a position, such as an earlier Rows.Next.
func Position(position int64) Start {
	return func(r *proto.SubscribeRequest) { r.From = &proto.SubscribeRequest_Position{Position: position} }
}

// Since starts with the rows still held that arrived from a time on. A few earlier ones may come too.
func Since(t time.Time) Start {
	return func(r *proto.SubscribeRequest) { r.From = &proto.SubscribeRequest_Time{Time: t.UnixMicro()} }
}

// Last starts with the n newest rows that match.
func Last(n int64) Start {
	return func(r *proto.SubscribeRequest) { r.From = &proto.SubscribeRequest_Last{Last: n} }
}

// Rows is the next rows of a subscription. It has none when it only reports where the subscription stands, as the first does.
type Rows struct {
	// Events holds values of the types string, int32, int64, bool, float64, time.Time and json.RawMessage. Nulls are left out.
	Events    []Event
	Positions []int64 // one for each event
	Next      int64   // where to resume after these
	Node      string
	Cluster   bool // other nodes may hold other rows of the table

	client        *Client
	table, cursor string
}

// Ack durably moves the subscription's cursor past these rows and all before them.
func (r *Rows) Ack(ctx context.Context) error {
	if r.cursor == "" {
		return errors.New("hotfoot: the subscription has no cursor")
	}
	req := &proto.AcknowledgeRequest{Table: r.table, Cursor: r.cursor, Next: r.Next, Node: r.Node}
	return markBehind(r.client.run(ctx, &call{method: proto.Topics_Acknowledge_FullMethodName, request: req, reply: &proto.AcknowledgeResponse{}, anywhere: true}))
}

// Logs returns the ids of the logs of a cluster with storage.bucket, including those that a node has adopted.
// It returns none if the node that answers has no bucket.
func (c *Client) Logs(ctx context.Context) (ids []string, err error) {
	var reply proto.IdentifyResponse
	err = c.run(ctx, &call{method: proto.Ingress_Identify_FullMethodName, request: &proto.IdentifyRequest{}, reply: &reply})
	for _, l := range reply.Logs {
		ids = append(ids, l.Log)
	}
	return ids, err
}

// learn asks a node where the logs are, in case it or their owners go.
func (c *Client) learn(ctx context.Context, n *nodes.Node) {
	ctx, cancel := context.WithTimeout(ctx, nodes.ConnectTimeout)
	defer cancel()
	if id, err := n.Ask(ctx); err == nil && len(id.Logs) > 0 {
		c.nodes.Learn(id.Logs)
	}
}

// Subscribe yields a table's rows in order of position, until ctx ends or an error, which it yields last.
// If the connection drops, it goes on from the same row on the same node, at any of the client's
// addresses, with none missed or repeated. It gives up when the node has been away for the client's timeout.
// With storage.bucket it follows the node's log to a new owner, even one that Dial was not given.
func (c *Client) Subscribe(ctx context.Context, s Subscription) iter.Seq2[*Rows, error] {
	return func(yield func(*Rows, error) bool) {
		req := &proto.SubscribeRequest{Table: s.Table, Cursor: s.Cursor, ResetCursor: s.ResetCursor, Where: s.Where, Once: s.Once, Node: s.Node, Sparse: true}
		if s.From != nil {
			s.From(req)
		}
		var lost time.Time // when the node was first missed; zero while it answers
		pauses := newPauses()
		var learned time.Time
		each := func(n *nodes.Node, m *proto.SubscribeRows) error {
			events, err := decodeRows(m)
			if err != nil {
				return err
			}
			if m.Cluster && time.Since(learned) > learnEvery {
				c.learn(ctx, n)
				learned = time.Now()
			}
			req = &proto.SubscribeRequest{Table: s.Table, From: &proto.SubscribeRequest_Position{Position: m.Next}, Where: s.Where, Once: s.Once, Node: m.Node, Sparse: true}
			if !yield(&Rows{events, m.Positions, m.Next, m.Node, m.Cluster, c, s.Table, s.Cursor}, nil) {
				return io.EOF
			}
			lost = time.Time{}
			pauses.Reset()
			return nil
		}
		for {
			all, err := c.nodes.List(ctx)
			again := err != nil && !errors.Is(err, ErrClosed)
			for _, n := range (&call{Client: c, anywhere: req.Node != "" && req.Node != AnyNode}).candidates(all) {
				if err = stream(ctx, n, req, each); errors.Is(err, io.EOF) {
					return
				}
				// A call is cancelled if the client has meanwhile let go of a node that owns no log.
				if again = transient(err) && ctx.Err() == nil; !again {
					break
				}
				if proto.IsRefusal(err) {
					c.learn(ctx, n)
				}
				c.nodes.Fail(n)
			}
			if lost = cmp.Or(lost, time.Now()); again && time.Since(lost) < c.timeout && sleep(ctx, pauses.NextBackOff()) {
				continue
			}
			yield(nil, cmp.Or(ctx.Err(), markBehind(err)))
			return
		}
	}
}

// stream passes each message of one call to each, until either gives an error.
func stream(ctx context.Context, n *nodes.Node, req *proto.SubscribeRequest, each func(*nodes.Node, *proto.SubscribeRows) error) error {
	n.Calls.Add(1)
	defer n.Calls.Add(-1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := proto.NewTopicsClient(n.Conn).Subscribe(ctx, req)
	if errors.Is(err, io.EOF) { // from sending the request, so not the end of the rows
		return status.Error(codes.Unavailable, "the connection closed")
	}
	for err == nil {
		var m *proto.SubscribeRows
		if m, err = stream.Recv(); err == nil {
			err = each(n, m)
		}
	}
	return err
}

func markBehind(err error) error {
	if status.Code(err) == codes.OutOfRange {
		return fmt.Errorf("%w: %w", ErrBehind, err)
	}
	return err
}

func decodeRows(m *proto.SubscribeRows) ([]Event, error) {
	events, values := make([]Event, len(m.Positions)), 0
	for _, c := range m.Columns {
		values += len(c.Ints) + len(c.Floats) + len(c.Texts)
	}
	for i := range events {
		events[i] = make(Event, min(values/len(events), 32))
	}
	outside := func(row int32) bool { return row < 0 || int(row) >= len(events) }
	for _, c := range m.Columns {
		value, slots := columnValues(c)
		if want := cmp.Or(len(c.Rows), len(events)); value == nil || slots != want || len(c.Nulls) > 0 && len(c.Nulls) != want || slices.ContainsFunc(c.Rows, outside) {
			return nil, fmt.Errorf("hotfoot: column %q does not hold %d values of a known type", c.Name, want)
		}
		for slot := range slots {
			row := slot
			if len(c.Rows) > 0 {
				row = int(c.Rows[slot])
			}
			if len(c.Nulls) == 0 || !c.Nulls[slot] {
				events[row][c.Name] = value(slot)
			}
		}
	}
	return events, nil
}

func columnValues(c *proto.SubscribeColumn) (value func(row int) any, rows int) {
	switch c.Type {
	case "string":
		return func(i int) any { return string(c.Texts[i]) }, len(c.Texts)
	case "json":
		return func(i int) any { return json.RawMessage(c.Texts[i]) }, len(c.Texts)
	case "float64":
		return func(i int) any { return c.Floats[i] }, len(c.Floats)
	case "int32":
		return func(i int) any { return int32(c.Ints[i]) }, len(c.Ints)
	case "int64":
		return func(i int) any { return c.Ints[i] }, len(c.Ints)
	case "bool":
		return func(i int) any { return c.Ints[i] != 0 }, len(c.Ints)
	case "timestamp":
		return func(i int) any { return time.UnixMicro(c.Ints[i]).UTC() }, len(c.Ints)
	}
	return nil, 0
}
