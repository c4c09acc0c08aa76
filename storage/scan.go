package storage

import (
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/hotfootdb/hotfoot/column"
)

// Scanner reads the rows of a Scan. It is not safe for concurrent use.
type Scanner struct {
	table   *Table   // what it reads: a table,
	only    *Segment // or else this one segment
	cache   *Cache
	scan    Scan // what is left after the last batch; its Row counts rows and nothing else
	level   int  // of the segment whose rows it counts
	part    part
	window  window // of the last batch
	observe func(rows, bytes int64)
	bytes   int64 // of the values decoded for that window
	*scanBuffers
}

// part is a segment or memtable, read in windows of rows.
type part interface {
	// next finds the next window for q and moves q past it. It returns false at the end of the part.
	next(q *Scan) (w window, ok bool, err error)
	// stats describes a column in the current window.
	stats(name string) column.Stats
	// read returns a column of the current window, with no Type if the part lacks it. It may use the memory of scratch.
	read(name string, scratch *column.Vector) (column.Vector, error)
	// sparse returns a column of the current window if the part holds it sparse, or has no value for it. It then has no Type.
	sparse(name string) (c column.Column, ok bool, err error)
	// take returns some rows of such a column, in the memory of dst, if it has a cheaper way to them than read.
	take(name string, rows []int32, dst *column.Vector) (v column.Vector, ok bool, err error)
	close()
}

// window is rows that are decoded together.
type window struct {
	before Scan // the scan that starts with this window
	rows   int
	sorted bool // its rows are in a segment's order, so progress is counted in Scan.Row and not Scan.From
	mixed  bool // some of its rows may lie outside the scan's positions

	positions []int64 // of its rows, if they are in that order and some between them are deleted
}

// scanBuffers is a Scanner's memory, which the next Scanner inherits. Each scratch vector
// serves one purpose, so memory that is shared with a memtable is never written.
type scanBuffers struct {
	batch    column.Batch
	selected []int32 // the window's rows that are in the batch: part of allRows or of kept
	kept     []int32
	decoded  map[string]column.Vector
	scratch  []*column.Vector // the first len(decoded) are in use
	taken    []column.Vector
	nulls    [column.JSON + 1]column.Vector
	segments segmentBuffers
}

// allRows and zeros are read-only, and as long as any window.
var (
	allRows = column.Sequence(nil, maxGroupRows)
	zeros   [maxGroupRows]uint32
)

var scanBufferPool = sync.Pool{New: func() any { return &scanBuffers{decoded: map[string]column.Vector{}} }}

// Scan returns a Scanner, which the caller must Close.
func (t *Table) Scan(q Scan) *Scanner {
	s := t.store.cache.Scan(nil, q)
	s.table = t
	return s
}

// Scan returns a Scanner, which the caller must Close, of the rows of q that are in one segment.
func (c *Cache) Scan(seg *Segment, q Scan) *Scanner {
	level := q.Row >> levelShift
	q.Row -= level << levelShift
	return &Scanner{only: seg, cache: c, scan: q, level: level, window: window{before: q}, scanBuffers: scanBufferPool.Get().(*scanBuffers)}
}

// Narrow replaces the filter, for the rows that are still to come, with one that admits no more than it did.
func (s *Scanner) Narrow(filter column.Filter) { s.scan.Filter = filter }

// Observe has f told of the work for each batch: the rows looked at, and the bytes of the values decoded. It may be nil.
func (s *Scanner) Observe(f func(rows, bytes int64)) { s.observe = f }

// decodedBytes estimates the bytes of v's values. Its dictionary may hold those of many more rows.
func decodedBytes(v *column.Vector) int64 {
	return 8*int64(len(v.Ints)+len(v.Floats)) + int64(len(v.Codes))*int64(len(v.Dict.Data))/int64(max(v.Dict.Len(), 1))
}

// Next returns the next rows, or io.EOF. A batch is read-only and valid until the next call or Close.
// It may be empty, so that a caller with a deadline gets a turn however few rows match.
// If rows expire and are deleted before they are read, the error is ErrGone.
func (s *Scanner) Next() (*column.Batch, error) {
	b, err := s.next()
	if s.table == nil {
		return b, doubt(err)
	} else if isMissing(err) {
		if _, _, _, gone := s.table.locate(new(s.scan), s.level); gone != nil {
			return nil, gone
		}
	}
	return b, err
}

func (s *Scanner) next() (*column.Batch, error) {
	for s.scan.From < s.scan.To {
		if s.part == nil {
			if err := s.openPart(); err != nil {
				return nil, err
			}
			continue
		}
		rest := s.scan
		w, ok, err := s.part.next(&rest)
		if ok && err == nil {
			s.window, s.bytes = w, 0
			if err = s.fill(); s.observe != nil {
				s.observe(int64(w.rows), s.bytes)
			}
		}
		if err != nil {
			return nil, err
		}
		if s.scan = rest; ok {
			return &s.batch, nil
		}
		s.part.close()
		s.part = nil
	}
	s.selected = s.selected[:0]
	return nil, io.EOF
}

// Rest returns the scan that is left once the first used rows of the last batch are consumed.
// It is finished when its From has reached its To.
func (s *Scanner) Rest(used int) Scan {
	rest := s.scan
	switch {
	case used >= len(s.selected):
	case s.window.sorted:
		rest = s.window.before
		rest.Row += int(s.selected[used])
	case s.window.positions != nil:
		rest = s.window.before
		rest.From = s.window.positions[s.selected[used]]
	default:
		rest = s.window.before
		rest.From += int64(s.selected[used])
	}
	rest.Row = placeIn(s.level, rest.Row)
	return rest
}

// Close releases the Scanner's file and memory.
func (s *Scanner) Close() {
	if s.part != nil {
		s.part.close()
	}
	if s.scanBuffers != nil {
		clear(s.decoded)
		clear(s.batch.Columns)
		s.selected = nil
		scanBufferPool.Put(s.scanBuffers)
	}
	s.part, s.scanBuffers = nil, nil
}

func (s *Scanner) locate() (seg *Segment, rows *frame, from int64, err error) {
	switch {
	case s.table != nil:
		return s.table.locate(&s.scan, s.level)
	case s.scan.From < s.only.To:
		return s.only, nil, s.only.From, nil
	}
	return nil, nil, s.scan.To, nil
}

func (s *Scanner) openPart() error {
	seg, rows, from, err := s.locate()
	if err != nil {
		return err
	}
	s.scan.From = min(max(s.scan.From, from), s.scan.To)
	switch {
	case s.scan.From == s.scan.To:
	case seg == nil:
		s.part = newFramePart(rows, from, len(s.scan.Columns))
	case !seg.mayMatch(s.scan.Filter):
		s.scan.From, s.scan.Row = min(seg.To, s.scan.To), 0
	default:
		p, err := s.cache.newSegmentPart(seg, &s.scan, &s.segments)
		if err != nil {
			return err
		}
		s.level = seg.Level
		if !s.scan.Ordered {
			s.part = p
			return nil
		}
		defer p.close()
		loaded, err := p.load(s.scan)
		if err != nil {
			return err
		}
		s.part = loaded
	}
	return nil
}

// fill selects the window's rows and builds the batch.
func (s *Scanner) fill() error {
	clear(s.decoded)
	if err := s.choose(); err != nil {
		return err
	}
	n := len(s.scan.Columns)
	s.batch.Rows, s.batch.Columns = len(s.selected), slices.Grow(s.batch.Columns[:0], n)[:n]
	s.taken = append(s.taken, make([]column.Vector, max(n-len(s.taken), 0))...)
	for i, f := range s.scan.Columns {
		if s.scan.Sparse && len(s.selected) > 0 {
			if ok, err := s.outputSparse(f, &s.batch.Columns[i]); err != nil {
				return err
			} else if ok {
				continue
			}
		}
		v, err := s.output(f, &s.taken[i])
		if err != nil {
			return err
		}
		s.batch.Columns[i] = column.Column{Name: f.Name, Vector: v}
	}
	return nil
}

// choose narrows the window to the scan's positions and filter, reading only the columns that statistics leave in doubt.
func (s *Scanner) choose() error {
	filter := s.scan.Filter
	if s.window.mixed {
		filter = append(column.Filter{positionDomain(s.window.before)}, filter...)
	}
	var doubtful []*column.Domain
	for i := range filter {
		d := &filter[i]
		stats := comparableTo(s.part.stats(d.Column), d.Type)
		if !d.MayMatch(stats) {
			s.selected = s.selected[:0]
			return nil
		}
		if stats.Values && stats.Type != d.Type || !d.Covers(stats) {
			doubtful = append(doubtful, d)
		}
	}
	s.selected, s.kept = allRows[:s.window.rows], slices.Grow(s.kept[:0], s.window.rows)
	for _, d := range doubtful {
		if _, err := s.column(d.Column); err != nil {
			return err
		}
		v, err := s.cast(column.Field{Name: d.Column, Type: d.Type})
		if err != nil {
			continue // a value is not of the domain's type, which then admits every row
		}
		if s.selected = d.SelectInto(s.kept, &v, s.selected); len(s.selected) == 0 {
			return nil
		}
	}
	if s.scan.Where == nil {
		return nil
	}
	rows, err := s.scan.Where(s.cast, append(s.kept, s.selected...))
	s.selected = rows
	return err
}

// cast returns a column of the whole window in some type. It is an error if a selected row does not convert.
func (s *Scanner) cast(f column.Field) (column.Vector, error) {
	v, err := s.column(f.Name)
	if err != nil || v.Type == 0 {
		return s.nullVector(f.Type, s.window.rows), err
	}
	cast, lossy := column.Convert(&v, f.Type)
	for _, row := range lossy {
		if _, selected := slices.BinarySearch(s.selected, row); selected {
			return cast, s.castError(f, v.Type)
		}
	}
	return cast, nil
}

func (s *Scanner) castError(f column.Field, stored column.Type) error {
	err := fmt.Errorf("column %q: %w: a stored %s value does not convert to %s", f.Name, ErrCast, stored, f.Type)
	if s.table != nil {
		return fmt.Errorf("table %s, %w", s.table.name, err)
	}
	return err
}

func positionDomain(q Scan) column.Domain {
	return column.Domain{Column: column.PositionName, Type: column.Int64, Ranges: []column.Range{{
		Low:  column.Bound{Value: column.Scalar{Int: q.From}, Bounded: true, Inclusive: true},
		High: column.Bound{Value: column.Scalar{Int: q.To}, Bounded: true},
	}}}
}

// column reads a column of the window once, for the filter and the result alike.
func (s *Scanner) column(name string) (column.Vector, error) {
	if v, ok := s.decoded[name]; ok {
		return v, nil
	}
	if len(s.scratch) == len(s.decoded) {
		s.scratch = append(s.scratch, new(column.Vector))
	}
	v, err := s.part.read(name, s.scratch[len(s.decoded)])
	if err == nil {
		s.decoded[name], s.bytes = v, s.bytes+decodedBytes(&v)
	}
	return v, err
}

// output returns the selected rows of a column in the type that the scan asks for.
func (s *Scanner) output(f column.Field, taken *column.Vector) (column.Vector, error) {
	if len(s.selected) == 0 {
		return column.Vector{Type: f.Type}, nil
	}
	v, err := s.selection(f.Name, taken)
	if err != nil || v.Type == 0 {
		return s.nullVector(f.Type, len(s.selected)), err
	}
	cast, lossy := column.Convert(&v, f.Type)
	if len(lossy) > 0 {
		return cast, s.castError(f, v.Type)
	}
	return cast, nil
}

// outputSparse is output for a column that is sparse in the part, and reports whether it is.
func (s *Scanner) outputSparse(f column.Field, out *column.Column) (bool, error) {
	c, ok, err := s.part.sparse(f.Name)
	if !ok || err != nil {
		return false, err
	}
	if *out = (column.Column{Name: f.Name, Vector: column.Vector{Type: f.Type}, Sparse: true}); c.Len() == 0 {
		return true, nil
	}
	if len(s.selected) < s.window.rows {
		c = (&column.Batch{Rows: s.window.rows, Columns: []column.Column{c}}).Take(s.selected).Columns[0]
	}
	cast, lossy := column.Convert(&c.Vector, f.Type)
	if out.Vector, out.At, s.bytes = cast, c.At, s.bytes+decodedBytes(&c.Vector); len(lossy) > 0 {
		return false, s.castError(f, c.Type)
	}
	return true, nil
}

// selection returns the selected rows of a column as they are stored, with no Type if the part lacks it.
func (s *Scanner) selection(name string, taken *column.Vector) (column.Vector, error) {
	if _, decoded := s.decoded[name]; !decoded && len(s.selected) < s.window.rows {
		if v, ok, err := s.part.take(name, s.selected, taken); ok || err != nil {
			s.bytes += decodedBytes(&v)
			return v, err
		}
	}
	v, err := s.column(name)
	if err != nil || v.Type == 0 {
		return v, err
	}
	if first, n := int(s.selected[0]), len(s.selected); int(s.selected[n-1]) == first+n-1 {
		return v.Slice(first, first+n), nil
	}
	v.TakeInto(taken, s.selected)
	return *taken, nil
}

// nullVector returns n nulls. All the columns of one type that a window lacks share them.
func (s *Scanner) nullVector(t column.Type, n int) column.Vector {
	v := &s.nulls[t]
	v.Type = t
	v.AppendNulls(n - v.Len())
	return v.Slice(0, n)
}
