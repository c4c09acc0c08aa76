package client

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/hotfootdb/hotfoot/proto"
)

// The fields of IngestRequest. In IngestWithTableRequest each is one higher.
const (
	fieldBatch protowire.Number = iota + 1
	fieldORC
	fieldCSV
	fieldURL
	fieldParquet
)

// IngestBatch stores events, all or none. With no events it does nothing.
func (c *Client) IngestBatch(ctx context.Context, events []Event, opts ...CallOption) error {
	if len(events) == 0 {
		return nil
	}
	var b batch
	var cells []cell
	for i, event := range events {
		var err error
		if cells, err = appendCells(cells[:0], event); err != nil {
			return fmt.Errorf("hotfoot: event %d: %w", i, err)
		}
		b.add(cells)
	}
	return c.ingest(ctx, fieldBatch, b.bytes(), newCallOptions(opts))
}

// IngestBatchWithTable is IngestBatch with the option Tables, under the name that Talaria's client gives it.
func (c *Client) IngestBatchWithTable(ctx context.Context, events []Event, tables []string) error {
	return c.IngestBatch(ctx, events, Tables(tables...))
}

// IngestCSV stores the rows of a CSV file that has a header and fits in one request.
func (c *Client) IngestCSV(ctx context.Context, file []byte, opts ...CallOption) error {
	return c.ingest(ctx, fieldCSV, file, newCallOptions(opts))
}

// IngestORC stores the rows of an ORC file that fits in one request.
func (c *Client) IngestORC(ctx context.Context, file []byte, opts ...CallOption) error {
	return c.ingest(ctx, fieldORC, file, newCallOptions(opts))
}

// IngestParquet stores the rows of a Parquet file that fits in one request.
func (c *Client) IngestParquet(ctx context.Context, file []byte, opts ...CallOption) error {
	return c.ingest(ctx, fieldParquet, file, newCallOptions(opts))
}

// IngestURL has a node read a file, which its ingest.allowURLs must permit. A large file is stored
// in chunks, so this call alone may fail part of the way; made again on the same node or, with
// storage.bucket, on any, it resumes. Unless an option says otherwise, it is routed by the URL. Give ctx a deadline that suits the file.
func (c *Client) IngestURL(ctx context.Context, url string, opts ...CallOption) error {
	o := newCallOptions(append([]CallOption{RouteBy(url)}, opts...))
	o.shared = true
	return c.ingest(ctx, fieldURL, []byte(url), o)
}

func (c *Client) ingest(ctx context.Context, field protowire.Number, data []byte, o callOptions) error {
	method := proto.Ingress_Ingest_FullMethodName
	var encoded []byte
	if len(o.tables) > 0 {
		method, field = proto.Ingress_IngestWithTable_FullMethodName, field+1
		for _, table := range o.tables {
			encoded = protowire.AppendString(protowire.AppendTag(encoded, 1, protowire.BytesType), table)
		}
	}
	// Protobuf writes a message's unknown fields as they are, so every attempt sends the same bytes.
	var request emptypb.Empty
	request.ProtoReflect().SetUnknown(appendField(encoded, field, data))
	return c.write(ctx, method, &request, &proto.IngestResponse{}, o)
}
