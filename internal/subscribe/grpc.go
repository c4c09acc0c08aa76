package subscribe

import (
	"errors"
	"io"

	"google.golang.org/grpc"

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
		if err == nil {
			err = stream.Send(sub.service.message(rows))
		}
		if err != nil {
			return err
		}
	}
}

func (s *Service) message(rows *Rows) *proto.SubscribeRows {
	m := &proto.SubscribeRows{Node: s.opts.Store.ID(), Cluster: s.opts.Clustered, Next: rows.Next, Positions: rows.Positions}
	for i := range rows.Batch.Columns {
		c := &rows.Batch.Columns[i]
		texts := make([][]byte, len(c.Codes))
		for row := range texts {
			texts[row] = c.Bytes(row)
		}
		m.Columns = append(m.Columns, &proto.SubscribeColumn{
			Name: c.Name, Type: c.Type.String(), Nulls: c.Nulls, Ints: c.Ints, Floats: c.Floats, Texts: texts,
		})
	}
	return m
}
