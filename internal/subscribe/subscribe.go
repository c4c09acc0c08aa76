// Package subscribe streams a table's rows to subscribers, in order of position.
//
// A subscriber holds nothing that others need. Its cursor is unpinned, so it keeps no row on disk, and
// however many subscribers stall, a fixed number of segments is in memory, which they give up at once.
// The price is that rows can expire ahead of a subscriber, which is then told so: none is ever skipped.
package subscribe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
)

const (
	// MaxSubscriptions bounds the open subscriptions, each of which may hold a message.
	MaxSubscriptions = 256
	// CursorPrefix keeps subscribers' cursors apart from those of sinks and state tables, past or present.
	CursorPrefix = "subscriber:"
	// AnyNode is the node of a request that accepts whichever node answers.
	AnyNode = "*"
)

var cursorName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$`)

// Options is what a Service needs from its node.
type Options struct {
	Store     *storage.Store
	Clustered bool
	Allow     func(ctx context.Context, table string) error // whether the caller may read
	Stopping  <-chan struct{}                               // closing it ends every subscription
	// Hosted returns the service of another log that this node owns, or nil. It may be nil.
	Hosted func(log string) *Service
}

// Service is a log's subscriptions. Its errors are gRPC statuses.
type Service struct {
	proto.UnimplementedTopicsServer
	opts Options
	open atomic.Int64
	// Subscribers that keep up have a lane of their own, so that they never wait for a slow reader.
	near, far lane
	cursors   [64]sync.Mutex // by name: held to read and then move a cursor, which may wait for a bucket
}

// New returns a Service.
func New(opts Options) *Service {
	return &Service{opts: opts}
}

// Subscriptions returns how many are open.
func (s *Service) Subscriptions() int64 { return s.open.Load() }

// of returns the service of the log that a request names, if that is here, or else s.
func (s *Service) of(log string) *Service {
	if s.opts.Hosted == nil {
		return s
	}
	return cmp.Or(s.opts.Hosted(log), s)
}

// table checks what every request names.
func (s *Service) table(ctx context.Context, name, node string) (*storage.Table, error) {
	if name == "" {
		return nil, status.Error(codes.InvalidArgument, "name a table")
	}
	if err := s.opts.Allow(ctx, name); err != nil {
		return nil, err
	}
	switch id := s.opts.Store.ID(); {
	case node == "" && s.opts.Clustered:
		return nil, status.Errorf(codes.FailedPrecondition, "each node of a cluster has its own rows, positions and cursors, so subscribe "+
			"to each: name a node by its id (this one is %s), or %q for whichever answers", id, AnyNode)
	case node != "" && node != AnyNode && node != id:
		return nil, proto.Refuse(fmt.Sprintf("the call is for node %.60q, and this is %s", node, id))
	}
	t := s.opts.Store.Table(name)
	if t == nil {
		return nil, status.Errorf(codes.NotFound, "there is no event table %.100q", name)
	}
	return t, nil
}

// storedName returns the name under which a subscriber's cursor is kept.
func storedName(t *storage.Table, name string) (string, error) {
	switch configured := t.Config().Cursors; {
	case slices.Contains(configured, name) || slices.Contains(configured, CursorPrefix+name):
		return "", status.Errorf(codes.InvalidArgument, "cursor %q belongs to the config: choose another name", name)
	case !cursorName.MatchString(name):
		return "", status.Errorf(codes.InvalidArgument, "a cursor's name is 1 to 100 letters, digits, _, . and -, unlike %.110q", name)
	}
	return CursorPrefix + name, nil
}

// place makes a cursor at position, or moves it there if move says so.
func (s *Service) place(t *storage.Table, stored string, position int64, move func(from int64) bool) error {
	lock := &s.cursors[crc32.ChecksumIEEE([]byte(stored))%uint32(len(s.cursors))]
	lock.Lock()
	defer lock.Unlock()
	c := t.Cursor(stored)
	if c != nil && !move(c.Position()) {
		return nil
	}
	var err error
	if c == nil {
		if c, err = t.UnpinnedCursor(stored, position); err != nil && !stopped(err) {
			return status.Error(codes.ResourceExhausted, err.Error())
		}
	}
	if err == nil && c.Position() != position {
		err = c.Save(position, nil)
	}
	return toStatus(err)
}

// Acknowledge durably moves a cursor forward, or makes it.
func (s *Service) Acknowledge(ctx context.Context, req *proto.AcknowledgeRequest) (*proto.AcknowledgeResponse, error) {
	s = s.of(req.Node)
	t, err := s.table(ctx, req.Table, req.Node)
	if err != nil {
		return nil, err
	}
	stored, err := storedName(t, req.Cursor)
	if err != nil {
		return nil, err
	}
	if err := checkPosition(t, req.Next); err != nil {
		return nil, err
	}
	if now := t.Snapshot(); req.Next < now.Oldest && t.Cursor(stored) == nil {
		return nil, behind(t, req.Next)
	}
	return &proto.AcknowledgeResponse{}, s.place(t, stored, req.Next, func(from int64) bool { return from < req.Next })
}

func checkPosition(t *storage.Table, position int64) error {
	if end := t.Snapshot().To; position < 0 || position > end {
		return status.Errorf(codes.InvalidArgument, "position %d is outside table %s, which on this node ends at %d", position, t.Name(), end)
	}
	return nil
}

func behind(t *storage.Table, position int64) error {
	return status.Errorf(codes.OutOfRange, "the subscriber has fallen behind: rows %d to %d of table %s have expired or been deleted; "+
		"to go on without them, start from the oldest row and reset any cursor", position, t.Snapshot().From-1, t.Name())
}

var errStopping = status.Error(codes.Unavailable, "the server is stopping")

func stopped(err error) bool {
	return errors.Is(err, storage.ErrClosed) || errors.Is(err, storage.ErrUnreachable) || errors.Is(err, storage.ErrFailed)
}

func toStatus(err error) error {
	switch _, is := status.FromError(err); {
	case is:
		return err
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	case stopped(err), errors.Is(err, storage.ErrCast): // a column was retyped under the scan, and the next will do
		return status.Error(codes.Unavailable, err.Error())
	case errors.Is(err, storage.ErrNoTable):
		return status.Error(codes.NotFound, err.Error())
	case errors.Is(err, storage.ErrGone):
		return status.Error(codes.OutOfRange, err.Error())
	case errors.Is(err, storage.ErrCorrupt):
		return status.Error(codes.DataLoss, err.Error())
	}
	return status.Error(codes.Internal, err.Error())
}
