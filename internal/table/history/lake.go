package history

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/internal/table/codec"
	"github.com/hotfootdb/hotfoot/internal/table/pushdown"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/sink/iceberg/datafile"
)

// Few parts keep an engine's overhead low, and enough keep its cores busy. Opening a file costs about as much as reading fileRows.
const (
	someParts, maxParts               = 32, 4096
	leastPartRows, mostPartRows       = 128 << 10, 4 << 20
	fileRows                    int64 = 8 << 10
)

// A query keeps its decoded columns if the cache has cacheBytesPerCell for each of their cells, and so room for several such queries.
const cacheBytesPerCell = 64

// maxBucketValues bounds the values of a condition that are hashed to find their partitions.
const maxBucketValues = 1000

// lakeTable is the rows of a lake, as a table.Table. It plans from one version, and reads the parts of any.
type lakeTable struct {
	sink
	version *iceberg.Version // nil if there is none
	info    table.Info
	moves   []place
	planned sync.Map // the id of each file that a plan has named to its *iceberg.File
}

// part is some files of one version. It has been through a client, so it holds no path: a file's id is only compared with those of the version's files.
type part struct {
	ref   string
	moves []place
	files []slice
	keep  bool // as in datafile.Scan
}

// slice is the row groups of a file that start between two rows. A to of zero is its end.
type slice struct{ manifest, file, from, to int64 }

func fileID(f *iceberg.File) int64     { return int64(xxh3.HashString(f.Path)) }
func manifestID(f *iceberg.File) int64 { return int64(xxh3.HashString(f.Manifest)) }

func (p part) encode() []byte {
	dst := codec.AppendInt(codec.AppendBool(codec.AppendBytes(nil, p.ref), p.keep), len(p.moves))
	for _, m := range p.moves {
		dst = codec.AppendBytes(codec.AppendInt(codec.AppendBytes(codec.AppendInt(dst, m.field), m.home.Name), int(m.home.Type)), m.sibling)
	}
	dst = codec.AppendInt(dst, len(p.files))
	for _, s := range p.files {
		dst = codec.AppendInt(codec.AppendInt(codec.AppendInt(codec.AppendInt(dst, s.manifest), s.file), s.from), s.to)
	}
	return dst
}

func decodePart(data []byte) (part, error) {
	d := codec.NewDecoder(data)
	p := part{ref: d.Text(), keep: d.Bool()}
	for n := d.Count(); n > 0 && d.Check(n <= table.MaxColumns && !d.Failed()); n-- {
		m := place{field: int(d.Int()), home: column.Field{Name: d.Text(), Type: column.Type(d.Int())}, sibling: d.Text()}
		d.Check(m.home.Type.Valid() && m.home.Name != "" && !strings.EqualFold(m.home.Name, m.sibling))
		p.moves = append(p.moves, m)
	}
	for n := d.Count(); n > 0 && !d.Failed(); n-- {
		p.files = append(p.files, slice{d.Int(), d.Int(), d.Int(), d.Int()})
	}
	return p, d.End()
}

func (t *lakeTable) Info() table.Info { return t.info }

func (t *lakeTable) Freeze(context.Context) (table.Table, func(), error) { return t, func() {}, nil }

// mayMatch reports whether the statistics of a file, or of a group of files, leave room for rows that a filter admits.
func mayMatch(f *iceberg.File, sources map[string]datafile.Source, filter column.Filter) bool {
	for i := range filter {
		d := &filter[i]
		if !d.MayMatch(sources[d.Column].Stats(d.Type, func(field datafile.Field) column.Stats { return f.Stats(field.ID) })) {
			return false
		}
	}
	return true
}

// files returns those that may match a filter, in order of their greatest sort key.
func (t *lakeTable) files(ctx context.Context, filter column.Filter) ([]*iceberg.File, error) {
	if t.version == nil {
		return nil, nil
	}
	from := sources(t.version.Fields, t.moves, t.config.Zone(), table.Query{Columns: column.Schema{{Name: t.info.SortBy}}, Filter: filter})
	var buckets []func(*iceberg.File) bool
	for _, d := range filter {
		// A column that is made of one field of its own kind has that field's values.
		src := from[d.Column]
		if points, ok := d.Points(maxBucketValues); ok && src.Make == nil && len(src.Fields) == 1 && (src.Fields[0].Type == d.Type || src.Fields[0].Type.IsInteger() && d.Type.IsInteger()) {
			if test := t.version.InBuckets(src.Fields[0].ID, points); test != nil {
				buckets = append(buckets, test)
			}
		}
	}
	files, err := t.version.Files(ctx, func(f *iceberg.File) bool {
		return mayMatch(f, from, filter) && !slices.ContainsFunc(buckets, func(holds func(*iceberg.File) bool) bool { return !holds(f) })
	})
	if err != nil {
		return nil, t.unreadable(err)
	}
	for _, f := range files {
		if err := f.Readable(); err != nil {
			return nil, fmt.Errorf("the history of table %s cannot be read: %w", t.info.Name, err)
		}
	}
	if key := from[t.info.SortBy].Fields; len(key) > 0 {
		id := key[len(key)-1].ID
		slices.SortStableFunc(files, func(a, b *iceberg.File) int { return a.Stats(id).Max.Compare(b.Stats(id).Max) })
	}
	return files, nil
}

func (t *lakeTable) Plan(ctx context.Context, q table.Query) ([][]byte, error) {
	files, err := t.files(ctx, q.Filter)
	return t.divide(files, q.Columns), err
}

// divide shares files among parts of about equal work.
func (t *lakeTable) divide(files []*iceberg.File, columns column.Schema) (parts [][]byte) {
	var total, size int64
	for _, f := range files {
		total += max(f.Rows, fileRows)
	}
	target := max(min(total/someParts, mostPartRows), leastPartRows, total/maxParts)
	keep := total*int64(len(columns)) <= t.cache.Limit()/cacheBytesPerCell
	var pending []slice
	flush := func() {
		if len(pending) > 0 {
			parts = append(parts, part{t.version.Ref, t.moves, pending, keep}.encode())
		}
		pending, size = pending[:0], 0
	}
	for _, f := range files {
		s := slice{manifest: manifestID(f), file: fileID(f)}
		t.planned.Store(s.file, f)
		for ; f.Rows-s.from >= 2*target; s.from += target {
			pending = append(pending, slice{s.manifest, s.file, s.from, s.from + target})
			flush()
		}
		if pending, size = append(pending, s), size+max(f.Rows-s.from, fileRows); size >= target {
			flush()
		}
	}
	flush()
	return parts
}

// pieces is a table.Planner.
func (t *lakeTable) pieces(ctx context.Context, scan pushdown.Scan) (pieces []table.Piece, _ error) {
	files, err := t.files(ctx, scan.Start().Filter())
	if err != nil {
		return nil, err
	}
	if scan.Counted(0) != nil { // the metadata has the answer, except where rows have been deleted
		var rows int64
		files = slices.DeleteFunc(files, func(f *iceberg.File) bool {
			if len(f.Deletes) == 0 {
				rows += f.Rows
			}
			return len(f.Deletes) == 0
		})
		pieces = append(pieces, table.Piece{Page: column.AppendBatch(nil, scan.Counted(rows))})
	}
	for _, part := range t.divide(files, scan.Uses()) {
		pieces = append(pieces, table.Paged(ctx, t, scan, part))
	}
	return pieces, nil
}

func (t *lakeTable) Read(ctx context.Context, q table.Query, data, rest []byte) (table.Reader, error) {
	p, err := decodePart(data)
	if err != nil {
		return nil, err
	}
	r := &reader{ctx: ctx, table: t, slices: p.files, scan: datafile.Scan{Columns: q.Columns, Filter: q.Filter, Where: q.Where, Keep: p.keep}}
	if len(rest) > 0 {
		d := codec.NewDecoder(rest)
		r.at, r.scan.Row = int(d.Int()), d.Int()
		if d.Check(r.at >= 0 && r.at <= len(p.files) && r.scan.Row >= 0); d.End() != nil {
			return nil, codec.ErrMalformed
		}
	}
	version := t.version
	if version == nil {
		if version, err = t.lake.At(ctx, p.ref); err != nil {
			return nil, t.unreadable(err)
		}
	}
	r.scan.Sources = sources(version.Fields, p.moves, t.config.Zone(), q)
	if t.version == nil {
		err = t.find(ctx, version, r)
	}
	return r, err
}

// find looks up the files of a part that was planned elsewhere.
func (t *lakeTable) find(ctx context.Context, v *iceberg.Version, r *reader) error {
	wanted := map[int64]bool{}
	for _, s := range r.slices[r.at:] {
		wanted[s.manifest], wanted[s.file] = true, true
	}
	files, err := v.Files(ctx, func(f *iceberg.File) bool {
		if f.Path == "" { // a group of files
			return wanted[manifestID(f)]
		}
		return wanted[fileID(f)]
	})
	for _, f := range files {
		t.planned.Store(fileID(f), f)
	}
	return t.unreadable(err)
}

// reader reads a part.
type reader struct {
	ctx     context.Context
	table   *lakeTable
	slices  []slice
	at      int           // among slices
	scan    datafile.Scan // with the row at which that slice is to start
	scanner *datafile.Scanner
	observe func(rows, bytes int64)
}

// Observe has f told of the work for each batch.
func (r *reader) Observe(f func(rows, bytes int64)) { r.observe = f }

func (r *reader) Next() (b *column.Batch, err error) {
	if r.at == len(r.slices) {
		return nil, io.EOF
	}
	if r.scanner == nil {
		if err := r.open(r.slices[r.at]); err != nil {
			return nil, err
		}
	}
	if r.scanner != nil {
		b, err = r.scanner.Next()
		if r.observe != nil {
			r.observe(r.scanner.Work())
		}
		if err != io.EOF { //nolint:errorlint // a wrapped io.EOF is a file cut short
			return b, err
		}
	}
	r.Close()
	r.at, r.scan.Row = r.at+1, 0
	return column.NewBatch(r.scan.Columns), nil // a caller with a deadline gets a turn between files
}

// open starts on a slice, unless the filter has since narrowed to rule its file out.
func (r *reader) open(s slice) error {
	found, ok := r.table.planned.Load(s.file)
	if !ok {
		return codec.ErrMalformed
	}
	f, q := found.(*iceberg.File), r.scan
	if err := f.Readable(); err != nil || !mayMatch(f, q.Sources, q.Filter) {
		return err
	}
	deleted, err := f.DeletedRows(r.file)
	if err != nil {
		return err
	}
	file, err := r.file(f)
	if err == nil {
		q.From, q.To, q.Deleted = s.from, s.to, deleted
		r.scanner = file.Scan(q)
	}
	return err
}

func (r *reader) file(f *iceberg.File) (*datafile.File, error) {
	var store datafile.Store = r.table.sink
	if strings.HasPrefix(f.Path, "file:") {
		store = datafile.OnDisk{Store: store}
	}
	file, err := r.table.cache.Open(r.ctx, store, f.Path, f.Size)
	if err == nil && file.Len() != f.Rows {
		err = fmt.Errorf("%s has %d rows, and the table's metadata says %d", f.Path, file.Len(), f.Rows)
	}
	return file, err
}

func (r *reader) Rest(used int) []byte {
	row := r.scan.Row
	if r.scanner != nil {
		row = r.scanner.Rest(used)
	}
	return codec.AppendInt(codec.AppendInt(nil, r.at), row)
}

func (r *reader) Close() {
	if r.scanner != nil {
		r.scanner.Close()
		r.scanner = nil
	}
}
