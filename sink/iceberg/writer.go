package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/parquet"
)

const (
	// sortBytes is how much is sorted in memory, and so bounds a file.
	sortBytes = 128 << 20
	// A row group ends at whichever of these it reaches first.
	groupRows  = 128 << 10
	groupBytes = 32 << 20
	// fullMark is in the name of a file that had most of sortBytes to itself, so that merging would gain nothing however small it is.
	fullMark = "-full"
	// An upload gets callTimeout, and a second more for every slowestRate bytes.
	slowestRate = 128 << 10
)

// writer turns rows into sorted data files of a version, one for each partition, and uploads them.
type writer struct {
	v       *Version
	pending *buffer // nil while there are no rows
	files   []ice.DataFile
	used    map[int]bool // the fields that the files have
}

// key names a field in a batch. Names will not do, since other engines may tell letter case apart.
func key(f Field) string { return strconv.Itoa(f.ID) }

func (f Field) fileType() column.Type {
	if f.Type == column.JSON {
		return column.String
	}
	return f.Type
}

// add takes rows whose columns are named by key, in their fields' fileType. It derives TimeName itself.
func (w *writer) add(ctx context.Context, b *column.Batch) error {
	if w.pending == nil {
		w.pending = w.v.lake.takeBuffer()
	}
	if w.pending.add(b); w.pending.size < sortBytes {
		return nil
	}
	return w.flush(ctx, true)
}

// flush writes the pending rows.
func (w *writer) flush(ctx context.Context, full bool) error {
	pending := w.pending
	if w.pending = nil; pending == nil || pending.rows == 0 {
		return nil
	}
	defer w.v.lake.spareBuffer(pending)
	defer pending.reset()
	b, rowBytes := pending.batch(), 1+pending.size/pending.rows
	fields, columns := w.arrange(b)
	values := func(f Field) *column.Vector {
		if i := slices.Index(fields, f); i >= 0 {
			return new(columns[i].Window(0, b.Rows, new(column.Vector)))
		}
		nulls := &column.Vector{Type: f.fileType()}
		nulls.AppendNulls(b.Rows)
		return nulls
	}
	parts, of, err := w.v.divide(b.Rows, values)
	if err != nil {
		return err
	}
	keys, orderID := []*column.Vector{{Type: column.Int64, Ints: of}}, w.v.meta.DefaultSortOrder()
	for _, by := range w.v.meta.SortOrder().Fields() {
		f := w.v.field(by.SourceID())
		if f.Type == 0 || !by.Transform.Equals(ice.IdentityTransform{}) || by.Direction != table.SortASC || by.NullOrder != table.NullsFirst {
			orderID = table.UnsortedSortOrderID // another engine has set it
			break
		}
		keys = append(keys, values(f))
	}
	var order []int32
	if !isSorted(b.Rows, keys) {
		order = column.Order(b.Rows, keys...)
		column.ReorderSparse(columns, order)
	}

	uploads, failed := errgroup.WithContext(ctx)
	uploads.SetLimit(requestsAtOnce)
	f := fileEncoder{out: &pending.file, fields: fields, columns: columns, order: order, step: min(groupRows, 1+groupBytes/rowBytes)}
	for _, p := range parts {
		if f.from, f.to = f.to, f.to+p.rows; p.rows == 0 {
			continue
		}
		uri := w.v.folder("data") + "/" + newName(w.v.UUID)
		if full && 2*p.rows > b.Rows {
			uri += fullMark
		}
		uri += ".parquet"
		data, entry, err := f.encode(uri, p)
		if err = cmp.Or(err, failed.Err()); err != nil {
			return cmp.Or(uploads.Wait(), err)
		}
		w.files = append(w.files, entry.SortOrderID(orderID).Build())
		uploads.Go(func() error {
			ctx, cancel := context.WithTimeout(failed, callTimeout+time.Duration(len(data)/slowestRate)*time.Second)
			defer cancel()
			return w.v.lake.store.create(ctx, uri, data)
		})
	}
	return uploads.Wait()
}

// arrange returns the fields that some rows have, in the table's order, and their columns.
func (w *writer) arrange(b *column.Batch) (fields []Field, columns []column.Column) {
	byKey := make(map[string]column.Column, len(b.Columns))
	for _, c := range b.Columns {
		byKey[c.Name] = c
	}
	if own := w.v.Own(TimeName); own.ID != 0 {
		byKey[key(own)] = column.Column{Vector: w.v.eventTimes(b, own)}
	}
	if w.used == nil {
		w.used = map[int]bool{}
	}
	for _, f := range w.v.Fields {
		if c, ok := byKey[key(f)]; ok {
			fields, columns, w.used[f.ID] = append(fields, f), append(columns, c), true
		}
	}
	return fields, columns
}

// fits reports whether a later version still has every field of the files.
func (w *writer) fits(v *Version) bool {
	found := 0
	for _, f := range v.Fields {
		if w.used[f.ID] {
			found++
		}
	}
	return found == len(w.used)
}

// fileEncoder encodes the rows from one place in an order up to another. Sparse columns are in that order already.
type fileEncoder struct {
	fields   []Field
	columns  []column.Column
	order    []int32 // nil if the rows are sorted
	out      *bytes.Buffer
	from, to int
	step     int // the rows in a group
}

// encode returns a file and its entry. The file leaves out the sparse columns that have no value in it.
func (f *fileEncoder) encode(uri string, p partition) ([]byte, *ice.DataFileBuilder, error) {
	var schema column.Schema
	var ids []int32
	var present []*column.Column
	for i, field := range f.fields {
		if c := &f.columns[i]; !c.Sparse || hasRows(c.At, f.from, f.to) {
			schema, ids, present = append(schema, column.Field{Name: field.Name, Type: field.fileType()}), append(ids, int32(field.ID)), append(present, c)
		}
	}
	out := f.out
	out.Reset()
	w, nulls := parquet.NewWriter(out, schema), map[int]int64{}
	w.SetFieldIDs(ids)
	group := column.Batch{Columns: make([]column.Column, len(present))}
	var offsets []int64
	for from := f.from; from < f.to; from += group.Rows {
		group.Rows = min(f.step, f.to-from)
		for i, c := range present {
			if dst := &group.Columns[i]; c.Sparse || f.order == nil {
				*dst = c.Rows(from, from+group.Rows)
			} else {
				c.TakeInto(&dst.Vector, f.order[from:from+group.Rows])
			}
			nulls[int(ids[i])] += int64(group.Rows - group.Columns[i].Len() + group.Columns[i].NullCount())
		}
		offsets = append(offsets, int64(max(out.Len(), len("PAR1"))))
		if err := w.WriteGroup(&group); err != nil {
			return nil, nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, nil, err
	}
	footer, err := parquet.OpenFile(bytes.NewReader(out.Bytes()), int64(out.Len()))
	if err != nil {
		return nil, nil, err
	}
	stats := map[int]column.Stats{}
	for i, id := range ids {
		for g := range footer.Groups() {
			stats[int(id)] = footer.Stats(g, i).Union(stats[int(id)])
		}
	}
	entry, err := ice.NewDataFileBuilder(p.spec, ice.EntryContentData, uri, ice.ParquetFile, p.values, nil, nil, int64(p.rows), int64(out.Len()))
	if err != nil {
		return nil, nil, err
	}
	entryStats(entry, int64(p.rows), stats, nulls)
	return bytes.Clone(out.Bytes()), entry.SplitOffsets(offsets), nil
}

func hasRows(at []int32, from, to int) bool {
	i, _ := slices.BinarySearch(at, int32(from))
	return i < len(at) && int(at[i]) < to
}
