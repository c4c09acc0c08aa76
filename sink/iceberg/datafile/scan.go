package datafile

import (
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/hotfootdb/hotfoot/column"
)

const (
	// A window is the rows that are tested and returned together. Each cell takes a slot there, null or not.
	windowRows, windowCells = 128 << 10, 2 << 20
	// fewRows is how many times more rows than are wanted a group must have, for them to be decoded on their own.
	fewRows = 256
)

// allRows and zeros are read-only.
var (
	allRows = column.Sequence(nil, windowRows)
	zeros   [windowRows]uint32
)

// Field is a column of the table's schema. In files, a JSON field may be plain text and an Int64 field 32 bits wide.
type Field struct {
	ID   int
	Type column.Type
}

// Source says which fields hold a column's values.
type Source struct {
	Fields []Field
	// Make returns the column in a type, given the same rows of each field. A field that is
	// null in all of them has no Type. If Make is nil there is one field, whose values must convert.
	Make func(to column.Type, fields []column.Vector, rows int) (column.Vector, error)
}

// Scan says which rows of a file to read, and how.
type Scan struct {
	Columns column.Schema
	// Sources has the columns of the result, the filter and Where, by the names that those use. Any other column is null.
	Sources map[string]Source
	// Filter is applied row by row, and Where then narrows in place the rows that are left, as in storage.Scan.
	Filter column.Filter
	Where  func(read func(column.Field) (column.Vector, error), rows []int32) ([]int32, error)
	// Deleted lists in ascending order the rows that are left out. Rows are counted from the start of the file.
	Deleted []int64
	// From and To choose the row groups that start between them, so that several scans can share a file. A To of zero is its end.
	From, To int64
	// Row is a result of Scanner.Rest, or zero.
	Row int64
	// Keep puts the columns that are decoded in the cache. It is for a scan so small that they may still be there for the next.
	Keep bool
}

// Scanner reads the rows of a Scan, in the file's order.
type Scanner struct {
	file *File
	scan Scan

	group    int
	from, to int   // the window, among the rows of the group
	bytes    int64 // of the values decoded since Work
	rows     int64 // looked at since then
	*buffers
}

// buffers is a Scanner's memory, which the next inherits.
type buffers struct {
	batch    column.Batch
	selected []int32                // the window's rows that are in the batch
	chunks   map[int]*column.Column // the group's columns that have been decoded
	columns  pool[column.Column]    // in use until the next group
	vectors  pool[column.Vector]    // in use until the next window; they may share the dictionaries of columns
	picked   pool[column.Vector]    // likewise, but their memory is all their own
	nulls    [column.JSON + 1]column.Vector
}

type pool[T any] struct {
	items []*T
	used  int
}

func (p *pool[T]) get() *T {
	if p.used == len(p.items) {
		p.items = append(p.items, new(T))
	}
	p.used++
	return p.items[p.used-1]
}

var bufferPool = sync.Pool{New: func() any { return &buffers{chunks: map[int]*column.Column{}} }}

// Scan returns a Scanner, which the caller closes.
func (f *File) Scan(q Scan) *Scanner {
	if q.To == 0 {
		q.To = math.MaxInt64
	}
	s := &Scanner{file: f, scan: q, group: -1, buffers: bufferPool.Get().(*buffers)}
	s.selected = s.selected[:0]
	return s
}

// Close releases the Scanner's memory.
func (s *Scanner) Close() {
	if s.buffers != nil {
		clear(s.batch.Columns)
		bufferPool.Put(s.buffers)
		s.buffers = nil
	}
}

// Next returns the next rows, or io.EOF. A batch is read-only, valid until the next call, and may be empty.
func (s *Scanner) Next() (*column.Batch, error) {
	s.selected = s.selected[:0]
	if s.group < 0 || s.to == s.file.Rows(s.group) {
		if ok, err := s.nextGroup(); err != nil {
			return nil, s.file.explain(err)
		} else if !ok {
			return nil, io.EOF
		}
	}
	s.from, s.to = s.to, min(s.to+max(min(windowRows, windowCells/max(len(s.scan.Columns), 1)), 1), s.file.Rows(s.group))
	s.scan.Row, s.rows = s.file.starts[s.group]+int64(s.to), s.rows+int64(s.to-s.from)
	if err := s.fill(); err != nil {
		return nil, s.file.explain(err)
	}
	return &s.batch, nil
}

// Row returns the place in the file of one of the last batch's rows.
func (s *Scanner) Row(i int) int64 {
	return s.file.starts[s.group] + int64(s.from) + int64(s.selected[i])
}

// Rest returns the Scan.Row from which to go on once the first used rows of the last batch are consumed.
func (s *Scanner) Rest(used int) int64 {
	if used < len(s.selected) {
		return s.Row(used)
	}
	return s.scan.Row
}

// Work returns the rows looked at, and the bytes of the values decoded, since it was last called.
func (s *Scanner) Work() (rows, bytes int64) {
	rows, bytes, s.rows, s.bytes = s.rows, s.bytes, 0, 0
	return rows, bytes
}

// nextGroup moves to the next group that the statistics do not rule out.
func (s *Scanner) nextGroup() (bool, error) {
	for starts := s.file.starts; s.group+1 < s.file.Groups() && starts[s.group+1] < s.scan.To; {
		s.group++
		s.to = s.file.Rows(s.group)
		wanted := starts[s.group] >= s.scan.From && starts[s.group+1] > max(s.scan.Row, starts[s.group])
		for i := 0; wanted && i < len(s.scan.Filter); i++ {
			stats, err := s.stats(&s.scan.Filter[i])
			if err != nil {
				return false, err
			}
			wanted = s.scan.Filter[i].MayMatch(stats)
		}
		if wanted {
			clear(s.chunks)
			s.to, s.columns.used = int(max(s.scan.Row-starts[s.group], 0)), 0
			return true, nil
		}
	}
	return false, nil
}

// stats describes a domain's column in the current group.
func (s *Scanner) stats(d *column.Domain) (_ column.Stats, err error) {
	stats := s.scan.Sources[d.Column].Stats(d.Type, func(f Field) column.Stats {
		col, failure := s.file.Column(f.ID)
		if failure != nil {
			err = failure
		}
		if col < 0 {
			return column.Stats{Nulls: true}
		}
		return s.file.Stats(s.group, col)
	})
	return stats, err
}

// Stats describes some rows of the column, as a type, given the statistics of its fields in those rows.
func (src Source) Stats(as column.Type, of func(Field) column.Stats) column.Stats {
	if src.Make == nil && len(src.Fields) == 1 {
		s := of(src.Fields[0])
		if s.Type != as && (!s.Type.IsInteger() || !as.IsInteger()) {
			s.Bounded = false
		}
		s.Type = as
		return s
	}
	return column.Stats{Type: as, Nulls: true, Values: slices.ContainsFunc(src.Fields, func(f Field) bool { return of(f).Values })}
}

// fill selects the window's rows and builds the batch. It decodes the other columns only once some row has passed the filter.
func (s *Scanner) fill() error {
	s.vectors.used, s.picked.used = 0, 0
	if err := s.choose(); err != nil {
		return err
	}
	n, rows := len(s.scan.Columns), s.selected
	if len(rows) == s.to-s.from {
		rows = nil
	}
	s.batch.Rows, s.batch.Columns = len(s.selected), slices.Grow(s.batch.Columns[:0], n)[:n]
	for i, f := range s.scan.Columns {
		s.batch.Columns[i] = column.Column{Name: f.Name, Vector: column.Vector{Type: f.Type}}
		if s.batch.Rows > 0 {
			v, err := s.read(f, rows)
			if err != nil {
				return err
			}
			s.batch.Columns[i].Vector = v
		}
	}
	return nil
}

func (s *Scanner) choose() (err error) {
	s.selected = append(s.selected[:0], allRows[:s.to-s.from]...)
	first := s.file.starts[s.group] + int64(s.from)
	if at, _ := slices.BinarySearch(s.scan.Deleted, first); at < len(s.scan.Deleted) && s.scan.Deleted[at] < s.scan.Row {
		deleted := s.scan.Deleted[at:]
		s.selected = slices.DeleteFunc(s.selected, func(row int32) bool {
			gone := len(deleted) > 0 && deleted[0] == first+int64(row)
			if gone {
				deleted = deleted[1:]
			}
			return gone
		})
	}
	for i := 0; i < len(s.scan.Filter) && len(s.selected) > 0; i++ {
		d := &s.scan.Filter[i]
		if stats, _ := s.stats(d); d.Covers(stats) { // nextGroup has had any error
			continue
		}
		v, err := s.read(column.Field{Name: d.Column, Type: d.Type}, nil)
		if err != nil {
			return err
		}
		s.selected = d.Select(&v, s.selected)
	}
	if s.scan.Where != nil && len(s.selected) > 0 {
		s.selected, err = s.scan.Where(func(f column.Field) (column.Vector, error) { return s.read(f, nil) }, s.selected)
	}
	return err
}

// read returns a column of some rows of the window or, if they are nil, of all.
func (s *Scanner) read(f column.Field, rows []int32) (column.Vector, error) {
	n, src := len(rows), s.scan.Sources[f.Name]
	if rows == nil {
		n = s.to - s.from
	}
	fields, empty := make([]column.Vector, len(src.Fields)), true
	for i, field := range src.Fields {
		v, err := s.field(field, rows, n)
		if err != nil {
			return v, err
		}
		fields[i], empty = v, empty && v.Type == 0
	}
	switch {
	case empty:
		nulls := &s.nulls[f.Type]
		nulls.Type = f.Type
		nulls.AppendNulls(n - nulls.Len())
		return nulls.Slice(0, n), nil
	case src.Make != nil:
		return src.Make(f.Type, fields, n)
	}
	v, ok := convert(fields[0], f.Type)
	if !ok {
		return v, fmt.Errorf("column %q has a %s value that does not convert to %s", f.Name, fields[0].Type, f.Type)
	}
	return v, nil
}

// convert is column.Convert, with no copy where a 32-bit column was stored in 64, as all are.
func convert(v column.Vector, to column.Type) (_ column.Vector, ok bool) {
	if v.Type == column.Int64 && to == column.Int32 {
		var high int64
		for _, x := range v.Ints {
			high |= x - int64(int32(x))
		}
		v.Type = to
		return v, high == 0
	}
	out, bad := column.Convert(&v, to)
	return out, len(bad) == 0
}

// field returns n rows of a field as read does, with no Type if the group has no value for it.
func (s *Scanner) field(f Field, rows []int32, n int) (v column.Vector, err error) {
	col, err := s.file.Column(f.ID)
	if col < 0 {
		return v, err
	}
	stats := s.file.Stats(s.group, col)
	switch c := s.decoded(col); {
	case !stats.Values:
		return v, nil
	case !stats.Nulls && stats.Bounded && stats.Type.IsText() && stats.Min.Compare(stats.Max) == 0: // as the hash key often is
		v = column.Vector{Type: stats.Type, Codes: zeros[:n:n], Dict: column.Dict{Offsets: []uint32{0, uint32(len(stats.Min.Bytes))}, Data: stats.Min.Bytes}}
	case c == nil && rows != nil && n <= (s.to-s.from)/fewRows && s.file.Own():
		among, picked := make([]int32, n), s.picked.get()
		for i, row := range rows {
			among[i] = row + int32(s.from)
		}
		err = s.file.ReadRows(s.file.reader, s.group, col, among, picked)
		v, s.bytes = picked.Slice(0, picked.Len()), s.bytes+int64(picked.Size())
	default:
		if c == nil {
			if c, err = s.decode(col); err != nil {
				return v, err
			}
		}
		if v = c.Window(s.from, s.to, s.vectors.get()); rows != nil {
			taken := s.vectors.get()
			v.TakeInto(taken, rows)
			v = *taken
		}
	}
	if f.Type == column.JSON && v.Type == column.String && s.file.Own() { // another engine's text may be anything
		v.Type = column.JSON
	}
	return v, err
}

func (s *Scanner) chunkKey(col int) key {
	return key{s.file.path, s.file.reader.size, firstChunk - int64(s.group*len(s.file.Schema())+col)}
}

// decoded returns a column of the current group if the Scanner or the cache has it, and otherwise nil.
func (s *Scanner) decoded(col int) *column.Column {
	if s.chunks[col] == nil {
		if c, ok := s.file.reader.cache.get(s.chunkKey(col)).(*column.Column); ok {
			s.chunks[col], s.bytes = c, s.bytes+int64(c.Size())
		}
	}
	return s.chunks[col]
}

func (s *Scanner) decode(col int) (*column.Column, error) {
	c := s.columns.get()
	if err := s.file.Read(s.file.reader, s.group, col, c); err != nil {
		return nil, err
	}
	if s.chunks[col], s.bytes = c, s.bytes+int64(c.Size()); s.scan.Keep {
		kept := &column.Column{Sparse: c.Sparse, At: slices.Clone(c.At), Vector: column.Vector{
			Type: c.Type, Nulls: slices.Clone(c.Nulls), Ints: slices.Clone(c.Ints), Floats: slices.Clone(c.Floats), Codes: slices.Clone(c.Codes),
			Dict: column.Dict{Offsets: slices.Clone(c.Dict.Offsets), Data: slices.Clone(c.Dict.Data)},
		}}
		s.file.reader.cache.put(s.chunkKey(col), kept, kept.Size()+4*len(kept.At))
	}
	return c, nil
}
