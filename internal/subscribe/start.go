package subscribe

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
)

// searchRows is how many rows are searched in one turn for the last that match a filter.
const searchRows = 1 << 20

// Open starts a subscription, which lasts until ctx ends and which the caller must Close.
// It changes nothing: a cursor that does not exist is not made.
func (s *Service) Open(ctx context.Context, req *proto.SubscribeRequest) (*Subscription, error) {
	s = s.of(req.Node)
	t, err := s.table(ctx, req.Table, req.Node)
	if err != nil {
		return nil, err
	}
	if s.open.Add(1) > MaxSubscriptions {
		s.open.Add(-1)
		return nil, status.Errorf(codes.ResourceExhausted, "this node is at its limit of %d subscriptions", MaxSubscriptions)
	}
	sub := &Subscription{service: s, table: t, where: req.Where, end: math.MaxInt64}
	sub.ctx, sub.cancel = context.WithCancelCause(ctx)
	go func() {
		select {
		case <-s.opts.Stopping:
			sub.cancel(errStopping)
		case <-sub.ctx.Done():
		}
	}()
	if err := sub.start(req); err != nil {
		err = sub.explain(err)
		sub.Close()
		return nil, err
	}
	return sub, nil
}

func (s *Subscription) start(req *proto.SubscribeRequest) (err error) {
	for name := range s.where {
		if now := s.table.Snapshot(); now.To > 0 && len(now.Schema.Family(name)) == 0 {
			return status.Errorf(codes.InvalidArgument, "table %s has no column %.100q", req.Table, name)
		}
	}
	var cursor *storage.Cursor
	if req.Cursor != "" {
		if s.cursor, err = storedName(s.table, req.Cursor); err != nil {
			return err
		}
		cursor = s.table.Cursor(s.cursor)
	} else if req.ResetCursor {
		return status.Error(codes.InvalidArgument, "name the cursor to reset")
	}
	if cursor != nil && !req.ResetCursor {
		s.next = cursor.Position()
	} else if s.next, err = s.position(req); err != nil {
		return err
	}
	now := s.table.Snapshot()
	if req.Once {
		s.end = now.To
	}
	if s.next < now.From {
		return storage.ErrGone
	}
	return nil
}

func (s *Subscription) position(req *proto.SubscribeRequest) (int64, error) {
	now := s.table.Snapshot()
	switch from := req.From.(type) {
	case *proto.SubscribeRequest_Oldest:
		if from.Oldest {
			return now.From, nil
		}
	case *proto.SubscribeRequest_Position:
		return from.Position, checkPosition(s.table, from.Position)
	case *proto.SubscribeRequest_Time:
		return max(s.table.PositionAt(time.UnixMicro(from.Time)), now.From), nil
	case *proto.SubscribeRequest_Last:
		switch {
		case from.Last < 0:
			return 0, status.Error(codes.InvalidArgument, "the number of last rows is negative")
		case from.Last == 0:
			return now.To, nil
		case len(s.where) == 0:
			first := max(now.To-from.Last, now.From)
			parts, err := s.table.Parts(storage.Scan{From: first, To: now.To})
			if rows, ok := storage.CountRows(parts); err != nil || ok && rows == now.To-first { // none of them is deleted
				return first, err
			}
		}
		return s.lastMatches(now, from.Last)
	}
	return now.To, nil
}

// lastMatches returns the position from which n rows match, or all do if there are fewer. It searches back from the end.
func (s *Subscription) lastMatches(now storage.Snapshot, n int64) (int64, error) {
	filtered := slices.DeleteFunc(slices.Clone(now.Schema), func(f column.Field) bool { return !s.where.names(f.Name) })
	first := now.To
	for to := now.To; n > 0 && to > now.From; to -= searchRows {
		found, err := s.matches(s.where.scan(max(to-searchRows, now.From), to, filtered))
		if err != nil {
			return 0, err
		}
		if taken := min(int64(len(found)), n); taken > 0 {
			slices.Sort(found)
			first, n = found[int64(len(found))-taken], n-taken
		}
	}
	return first, nil
}

// matches returns the positions of a scan's rows that the filter admits, in any order.
func (s *Subscription) matches(q storage.Scan) (found []int64, err error) {
	left, err := s.service.far.enter(s.ctx)
	if err != nil {
		return nil, err
	}
	defer s.service.far.leave(left)
	scanner := s.table.Scan(q)
	defer scanner.Close()
	for s.ctx.Err() == nil {
		b, err := scanner.Next()
		if errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, err
		}
		for _, row := range s.where.choose(b) {
			found = append(found, b.Columns[0].Ints[row])
		}
	}
	return nil, s.ctx.Err()
}
