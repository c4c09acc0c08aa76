package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

const (
	// groupRows is about the row group that engines read best.
	groupRows = 128 << 10
	// groupBytes is the memory at which Write ends a row group. It never holds more than about twice that.
	groupBytes = 32 << 20
	// cellBytes is the most that a cell takes in a vector, apart from its text.
	cellBytes = 9

	createdBy = "hotfoot version 1"
)

var errClosed = errors.New("parquet: the writer is closed")

// encoders holds scratch memory, so that a Writer has none between row groups.
var encoders = sync.Pool{New: func() any { return newEncoder() }}

// Writer writes a Parquet file. The same calls give the same bytes. After an error every call returns it.
type Writer struct {
	w        io.Writer
	schema   column.Schema
	pending  *column.Batch // rows given to Write that are not yet in a group
	scratch  column.Column
	encoder  *encoder // if it is the caller's
	groups   []format.RowGroup
	metadata []format.KeyValue
	fieldIDs []int32
	offset   int64
	err      error
}

// NewWriter starts a file with the columns of s, in that order and under exactly those names.
func NewWriter(w io.Writer, s column.Schema) *Writer {
	return &Writer{w: w, schema: s, pending: column.NewBatch(s)}
}

// Memory is the megabytes that a Writer works in. A pool would lose them between files that are a few collections apart.
type Memory struct{ encoder *encoder }

// Use makes w work in m, which serves one Writer at a time.
func (w *Writer) Use(m *Memory) {
	if m.encoder == nil {
		m.encoder = newEncoder()
	}
	w.encoder = m.encoder
}

// Write copies rows into the file, in row groups of the Writer's choosing.
// The columns of b must have the schema's types, in order, and may be sparse; their names are not looked at.
func (w *Writer) Write(b *column.Batch) error {
	w.check(b)
	step := max(groupBytes*b.Rows/(cellBytes*max(b.Cells(), 1)), 1)
	for from := 0; from < b.Rows && w.err == nil; {
		part := b.Slice(from, min(b.Rows, from+step, from+groupRows-w.pending.Rows))
		from += part.Rows
		if copied, distinct := textBytes(part); copied > groupBytes {
			w.flush()
			w.writeGroups(part, distinct/groupBytes+1)
			continue
		}
		for i := range part.Columns {
			w.pending.Columns[i].Extend(w.pending.Rows, &part.Columns[i], part.Rows, &w.scratch)
		}
		if w.pending.Rows += part.Rows; w.pending.Rows == groupRows || w.pending.Size() >= groupBytes {
			w.flush()
		}
	}
	return w.err
}

// textBytes bounds the text in a copy of b, and the text in its distinct values.
func textBytes(b *column.Batch) (copied, distinct int) {
	for i := range b.Columns {
		v := &b.Columns[i].Vector
		size := len(v.Dict.Data)
		if v.Dict.Len() > v.Len() { // then a copy takes the text row by row
			size = 0
			for _, code := range v.Codes {
				size += len(v.Dict.At(code))
			}
		}
		copied, distinct = copied+size, distinct+min(size, len(v.Dict.Data))
	}
	return copied, distinct
}

// writeGroups writes rows that are too large to copy, as n groups.
func (w *Writer) writeGroups(b *column.Batch, n int) {
	for i := range n {
		w.writeGroup(b.Slice(i*b.Rows/n, (i+1)*b.Rows/n))
	}
}

// WriteGroup writes b, whose columns are as for Write, as one row group, or as none if it has no rows.
// It keeps no reference to b.
func (w *Writer) WriteGroup(b *column.Batch) error {
	w.check(b)
	w.flush()
	w.writeGroup(b)
	return w.err
}

// WriteColumns is WriteGroup for several groups, which end at the given rows. It asks for all the rows of one column at
// a time, so a caller that sorts them need not hold them all, and goes through each column's memory once.
func (w *Writer) WriteColumns(ends []int, next func(col int) *column.Column) error {
	w.flush()
	w.writeColumns(ends, next)
	return w.err
}

// SetMetadata puts a pair among the footer's keys and values, in place of any with the same key.
func (w *Writer) SetMetadata(key, value string) {
	w.metadata = slices.DeleteFunc(w.metadata, func(kv format.KeyValue) bool { return kv.Key == key })
	w.metadata = append(w.metadata, format.KeyValue{Key: key, Value: value})
}

// SetFieldIDs gives each column the id by which Iceberg knows it.
func (w *Writer) SetFieldIDs(ids []int32) { w.fieldIDs = ids }

// Close ends the file. It does not close the underlying writer.
func (w *Writer) Close() error {
	w.flush()
	w.begin()
	meta := format.FileMetaData{Version: 2, CreatedBy: createdBy, KeyValueMetadata: w.metadata, RowGroups: append([]format.RowGroup{}, w.groups...)}
	meta.Schema = append(meta.Schema, format.SchemaElement{Name: "schema", NumChildren: thrift.New(int32(len(w.schema)))})
	for _, f := range w.schema {
		meta.Schema = append(meta.Schema, elementOf(f))
		meta.ColumnOrders = append(meta.ColumnOrders, format.ColumnOrder{Value: &format.TypeDefinedOrder{}})
	}
	for i, id := range w.fieldIDs {
		meta.Schema[i+1].FieldID = id
	}
	for i := range w.groups {
		meta.NumRows += w.groups[i].NumRows
	}
	footer, err := thrift.Marshal(compact, &meta)
	if err != nil {
		return fmt.Errorf("parquet: footer: %w", err)
	}
	w.write(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...))
	if w.err != nil {
		return w.err
	}
	*w = Writer{err: errClosed, pending: &column.Batch{}}
	return nil
}

func (w *Writer) check(b *column.Batch) {
	if w.err == nil && len(b.Columns) != len(w.schema) {
		w.err = fmt.Errorf("parquet: a batch of %d columns for a file of %d", len(b.Columns), len(w.schema))
	}
	for i := 0; i < len(w.schema) && w.err == nil; i++ {
		w.checkColumn(i, &b.Columns[i], b.Rows)
	}
}

func (w *Writer) checkColumn(i int, c *column.Column, slots int) {
	if c.Sparse {
		slots = len(c.At)
	}
	if f := w.schema[i]; c.Type != f.Type || c.Len() != slots {
		w.err = fmt.Errorf("parquet: column %q: got %d rows of %s, want %d of %s", f.Name, c.Len(), c.Type, slots, f.Type)
	}
}

func (w *Writer) flush() {
	w.writeGroup(w.pending)
	w.pending.Rows = 0
	for i := range w.pending.Columns {
		c := &w.pending.Columns[i]
		if cell.Oversized(&c.Vector) { // the bulk may move from column to column
			*c = column.Column{}
		}
		c.Reset(w.schema[i].Type)
		c.Sparse, c.At = false, c.At[:0]
	}
}

func (w *Writer) writeGroup(b *column.Batch) {
	if b.Rows > 0 {
		w.writeColumns([]int{b.Rows}, func(i int) *column.Column { return &b.Columns[i] })
	}
}

func (w *Writer) writeColumns(ends []int, next func(col int) *column.Column) {
	if len(ends) == 0 || w.err != nil {
		return
	}
	e := w.encoder
	if e == nil {
		e = encoders.Get().(*encoder)
		defer encoders.Put(e)
	}
	w.begin()
	groups, starts := make([]format.RowGroup, len(ends)), append([]int{0}, ends...)
	for g := range groups {
		groups[g] = format.RowGroup{NumRows: int64(ends[g] - starts[g]), Ordinal: int16(len(w.groups) + g), Columns: make([]format.ColumnChunk, len(w.schema))}
	}
	offset, later := w.offset, make([][][]byte, len(ends)) // the chunks of the groups that follow the first
	for i := 0; i < len(w.schema) && w.err == nil; i++ {
		c := next(i)
		w.checkColumn(i, c, starts[len(ends)])
		for g := 0; g < len(groups) && w.err == nil; g++ {
			group, rows := &groups[g], c.RowsIn(starts[g], ends[g], &e.at)
			chunk, meta, err := e.encode(&rows, int(group.NumRows))
			if err != nil {
				w.err = fmt.Errorf("parquet: column %q: %w", w.schema[i].Name, err)
			}
			meta.PathInSchema = []string{w.schema[i].Name}
			group.Columns[i].MetaData = meta
			group.TotalByteSize += meta.TotalUncompressedSize
			if group.TotalCompressedSize += meta.TotalCompressedSize; g == 0 {
				w.write(chunk)
			} else {
				later[g] = append(later[g], bytes.Clone(chunk))
			}
		}
	}
	for g := range groups {
		offset = place(&groups[g], offset)
		for _, chunk := range later[g] {
			w.write(chunk)
		}
	}
	w.groups = append(w.groups, groups...)
}

// place says that a group's chunks, each described as if it began the file, lie one after another from offset. It returns their end.
func place(group *format.RowGroup, offset int64) int64 {
	group.FileOffset = offset
	for i := range group.Columns {
		meta := &group.Columns[i].MetaData
		if meta.DataPageOffset > 0 { // it follows a dictionary
			meta.DictionaryPageOffset = offset
		}
		meta.DataPageOffset, offset = meta.DataPageOffset+offset, offset+meta.TotalCompressedSize
	}
	return offset
}

func (w *Writer) begin() {
	if w.offset == 0 {
		w.write([]byte(magic))
	}
}

func (w *Writer) write(b []byte) {
	if w.err == nil {
		_, w.err = w.w.Write(b)
		w.offset += int64(len(b))
	}
}

var physicalTypes = [...]format.Type{
	column.String: format.ByteArray, column.JSON: format.ByteArray, column.Int32: format.Int32, column.Int64: format.Int64,
	column.Timestamp: format.Int64, column.Bool: format.Boolean, column.Float64: format.Double,
}

// elementOf describes a column both by its logical type and by the converted type that older readers know.
func elementOf(f column.Field) format.SchemaElement {
	e := format.SchemaElement{Name: f.Name, Type: thrift.New(physicalTypes[f.Type]), RepetitionType: thrift.New(format.Optional)}
	switch f.Type {
	case column.String:
		e.ConvertedType, e.LogicalType.Value = thrift.New(deprecated.UTF8), &format.StringType{}
	case column.JSON:
		e.ConvertedType, e.LogicalType.Value = thrift.New(deprecated.Json), &format.JsonType{}
	case column.Timestamp:
		e.ConvertedType = thrift.New(deprecated.TimestampMicros)
		e.LogicalType.Value = &format.TimestampType{IsAdjustedToUTC: true, Unit: format.TimeUnit{Value: &format.MicroSeconds{}}}
	}
	return e
}
