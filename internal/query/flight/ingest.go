package flight

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/zeebo/xxh3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
)

// These are how much of a stream is gathered for one commit. They bound a stream's memory, and make
// small record batches as cheap as large ones.
const (
	groupBytes = 8 << 20
	groupCells = column.MaxCells / 4 // filling in the nulls of a sparse column may take four slots for each value
)

// DoPutCommandStatementIngest appends a stream to a table, in groups of whole record batches. Each
// group is stored whole or not at all, so after a failure the table holds a known first part of the stream.
func (s *sqlServer) DoPutCommandStatementIngest(ctx context.Context, cmd flightsql.StatementIngest, in arrowflight.MessageReader) (int64, error) {
	w, err := s.newWriter(ctx, cmd.GetTable())
	if err != nil {
		return 0, err
	}
	if err := checkIngest(cmd); err != nil {
		return 0, err
	}
	defer func() { ingress.Report(ctx, w.result) }()
	l := load{limit: s.opts.MaxBatchBytes, commit: func(b *column.Batch) error { return w.commit(ctx, b) }}
	if err := l.run(in); err != nil {
		if !w.refused {
			s.opts.Pipeline.Refused(w.request(nil), toStatus(err))
		}
		failure := status.Convert(toStatus(err)).Proto()
		if l.stored > 0 {
			failure.Message += fmt.Sprintf(" (the first %d rows of the stream are stored, and row numbers count from there)", l.stored)
			failure.Details = nil // they may say that nothing was stored
		}
		return l.stored, status.ErrorProto(failure)
	}
	return l.stored, nil
}

func checkIngest(cmd flightsql.StatementIngest) error {
	switch mode := cmd.GetTableDefinitionOptions().GetIfExists(); {
	case mode == flightsql.TableDefinitionOptionsTableExistsOptionFail:
		return status.Errorf(codes.AlreadyExists, `table %s exists, as every table comes from the config; ingest with mode "append"`, cmd.GetTable())
	case mode == flightsql.TableDefinitionOptionsTableExistsOptionReplace:
		return status.Error(codes.InvalidArgument, `a table cannot be replaced; ingest with mode "append"`)
	case cmd.GetTemporary() || len(cmd.GetTransactionId()) > 0 || cmd.GetCatalog() != "" || cmd.GetSchema() != "":
		return status.Error(codes.InvalidArgument, "there are no temporary tables, transactions, or named catalogs or schemas")
	case len(cmd.GetOptions()) > 0:
		return status.Error(codes.InvalidArgument, "ingest takes no options")
	}
	return nil
}

// writer commits the groups of one stream. With an idempotency key each group has
// a mark, so sending the same stream again stores only the groups that are missing.
type writer struct {
	opts       *Options
	table, key string
	groups     int
	result     ingress.Result
	refused    bool // the pipeline has refused a group, and so has counted that
}

func (s *sqlServer) newWriter(ctx context.Context, table string) (*writer, error) {
	if err := s.opts.AllowWrite(ctx, table); err != nil {
		return nil, err
	}
	if _, err := s.opts.Pipeline.Tables([]string{table}); err != nil {
		return nil, ingress.Status(err)
	}
	const maxKeyBytes = 256
	key := strings.Join(metadata.ValueFromIncomingContext(ctx, proto.IdempotencyKeyHeader), ",")
	if len(key) > maxKeyBytes {
		return nil, status.Errorf(codes.InvalidArgument, "the idempotency key is over the limit of %d bytes", maxKeyBytes)
	}
	return &writer{opts: &s.opts, table: table, key: key}, nil
}

func (w *writer) request(b *column.Batch) ingress.Request {
	return ingress.Request{Tables: []string{w.table}, Batch: b, Source: "flight"}
}

func (w *writer) commit(ctx context.Context, b *column.Batch) error {
	for i := range b.Columns {
		b.Columns[i].Vector = w.opts.Distinct(b.Columns[i].Vector)
	}
	r := w.request(b)
	if w.groups++; w.key != "" {
		digest := xxh3.HashSeed(column.AppendBatch(nil, b), xxh3.HashString(w.table))
		r.Marks = []storage.Mark{{Key: fmt.Sprintf("flight:%d:%s", w.groups, w.key), To: 1, Digest: digest, Keep: ingress.KeepKeys}}
		r.Shared = true
	}
	result, err := w.opts.Pipeline.Write(ctx, r)
	w.result.Add(result)
	w.refused = err != nil
	return ingress.Status(err)
}

// load is one stream on its way to a table.
type load struct {
	commit     func(*column.Batch) error
	limit      int
	converters []converter // by field
	group      column.Merger
	schema     *arrow.Schema
	stored     int64
}

func (l *load) run(in arrowflight.MessageReader) error {
	for in.Next() {
		batch, err := l.convert(in.RecordBatch())
		if err != nil {
			return err
		}
		if l.group.Size()+batch.Size() > groupBytes || l.group.Cells()+batch.Cells() > groupCells {
			if err := l.flush(); err != nil {
				return err
			}
		}
		l.group.Add(batch)
	}
	if err := in.Err(); err != nil {
		return err
	}
	return l.flush()
}

// convert returns a batch that shares the record's memory.
func (l *load) convert(record arrow.RecordBatch) (*column.Batch, error) {
	if l.converters == nil {
		l.converters, l.schema = make([]converter, record.NumCols()), record.Schema()
	}
	batch, room := &column.Batch{Rows: int(record.NumRows())}, l.limit
	for i, a := range record.Columns() {
		field := record.Schema().Field(i)
		if field.Type.ID() == arrow.NULL { // it has no type to give a column
			continue
		}
		l.converters[i].limit = room
		v, err := l.converters[i].convert(field, a)
		if err != nil {
			return nil, err
		}
		if v.Len() != batch.Rows {
			return nil, damaged(fmt.Sprintf("column %q has %d of %d rows", field.Name, v.Len(), batch.Rows))
		}
		room -= len(v.Dict.Data)
		c := &column.Column{Name: field.Name, Vector: v}
		if column.MostlyNull(batch.Rows-v.NullCount(), batch.Rows) {
			c = c.WithoutNulls(new(column.Column))
		}
		batch.Columns = append(batch.Columns, *c)
	}
	return batch, nil
}

func (l *load) flush() error {
	if l.group.Rows() == 0 {
		return nil
	}
	b := l.group.Batch()
	for i := range b.Columns {
		c := &b.Columns[i]
		if at := l.schema.FieldIndices(c.Name); len(at) == 1 && c.Type == column.String {
			c.Vector = asNumbers(c.Vector, l.schema.Field(at[0]).Type)
		}
	}
	if err := l.commit(b); err != nil {
		return err
	}
	l.stored += int64(b.Rows)
	l.group.Reset()
	return nil
}
