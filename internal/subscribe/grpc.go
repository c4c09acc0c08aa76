package subscribe

import (
	"errors"
	"io"
	"iter"
	"slices"

	"google.golang.org/grpc"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/proto"
)

// Subscribe streams a table. It makes or resets the request's cursor before it sends anything.
func (s *Service) Subscribe(req *proto.SubscribeRequest, stream grpc.ServerStreamingServer[proto.SubscribeRows]) error {
	sub, err := s.Open(stream.Context(), req)
	if err != nil {
		return err
	}
	defer sub.Close()
	if sub.cursor != "" {
		if err := sub.service.place(sub.table, sub.cursor, sub.next, func(int64) bool { return req.ResetCursor }); err != nil {
			return err
		}
	}
	for {
		rows, err := sub.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for part := range rows.parts(req.Sparse) {
			if err := stream.Send(sub.service.message(part)); err != nil {
				return err
			}
		}
	}
}

// parts yields r as a subscriber takes it. One that takes no sparse column gets fewer rows at a time, since their nulls take room.
func (r *Rows) parts(sparse bool) iter.Seq[*Rows] {
	return func(yield func(*Rows) bool) {
		if sparse || !slices.ContainsFunc(r.Batch.Columns, func(c column.Column) bool { return c.Sparse }) {
			yield(r)
			return
		}
		step := max(messageBytes/(cellBytes*len(r.Batch.Columns)), 1)
		for from := 0; from < r.Batch.Rows; from += step {
			to := min(from+step, r.Batch.Rows)
			part := &Rows{Batch: *withValues(r.Batch.Slice(from, to)).Dense(), Positions: r.Positions[from:to], Next: r.Next}
			if to < r.Batch.Rows {
				part.Next = r.Positions[to]
			}
			if !yield(part) {
				return
			}
		}
	}
}

func (s *Service) message(rows *Rows) *proto.SubscribeRows {
	m := &proto.SubscribeRows{Node: s.opts.Store.ID(), Cluster: s.opts.Clustered, Next: rows.Next, Positions: rows.Positions}
	for i := range rows.Batch.Columns {
		c := &rows.Batch.Columns[i]
		texts := make([][]byte, len(c.Codes))
		for slot := range texts {
			if !c.IsNull(slot) {
				texts[slot] = c.Bytes(slot)
			}
		}
		m.Columns = append(m.Columns, &proto.SubscribeColumn{
			Name: c.Name, Type: c.Type.String(), Nulls: c.Nulls, Ints: c.Ints, Floats: c.Floats, Texts: texts, Rows: c.At,
		})
	}
	return m
}
