package storage

import (
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/hotfootdb/hotfoot/column"
)

// fewRows is how many times more rows than are wanted a group must have, for them to be decoded on their own.
const fewRows = 64

// segmentPart reads a segment a row group at a time, in several windows if the scan is wide.
type segmentPart struct {
	seg    *Segment
	cache  *Cache
	reader segmentReader
	*footer
	*segmentBuffers

	groups     []int                  // those still to be read
	reordered  bool                   // they are not in the file's order
	group      int                    // the current one
	start, end int                    // its rows
	decoded    map[int]*column.Column // those of its columns that have been decoded whole
	cached     map[int]*packed        // those that the cache was asked for; nil if it lacks one
	used       int                    // how many of the buffers in chunks are in use
	from, to   int                    // the current window, counted from start
}

// segmentBuffers is the memory that one segmentPart leaves to the next.
type segmentBuffers struct {
	blocks []byte
	chunks []*column.Column
}

// newSegmentPart prepares to read the row groups that bloom filters do not rule out for q.
func (c *Cache) newSegmentPart(seg *Segment, q *Scan, buffers *segmentBuffers) (*segmentPart, error) {
	p := &segmentPart{
		seg: seg, cache: c, reader: segmentReader{fs: c.fs, seg: seg, blocks: buffers.blocks[:0]}, segmentBuffers: buffers,
		decoded: map[int]*column.Column{}, cached: map[int]*packed{},
	}
	var ruledOut []bool
	var err error
	if !q.Ordered {
		ruledOut, err = p.reader.probe(lookupsOf(q.Filter))
	}
	if err == nil && (ruledOut == nil || slices.Contains(ruledOut, false)) {
		p.footer, err = c.footer(&p.reader)
	}
	if err != nil {
		p.close()
		return nil, p.reader.explain(err)
	}
	if p.footer == nil {
		return p, nil
	}
	for group := range p.file.Groups() {
		if ruledOut == nil || !ruledOut[group] {
			p.groups = append(p.groups, group)
		}
	}
	if col, ok := p.index.find(q.Best.Column); ok && !q.Ordered {
		p.reordered = true
		slices.SortStableFunc(p.groups, func(a, b int) int { return q.Best.compare(p.groupStats(a, col), p.groupStats(b, col)) })
	}
	return p, nil
}

// compare puts first the rows that may have the better value. Those with no bounds may have any.
func (o Order) compare(a, b column.Stats) int {
	switch {
	case a.Bounded && !b.Bounded:
		return 1
	case b.Bounded && !a.Bounded:
		return -1
	case o.Descending:
		return b.Max.Compare(a.Max)
	}
	return a.Min.Compare(b.Min)
}

func (p *segmentPart) next(q *Scan) (window, bool, error) {
	mixed := q.From > p.seg.From || q.To < p.seg.To
	filter := q.Filter
	if mixed {
		filter = append(column.Filter{positionDomain(*q)}, filter...)
	}
	excludes := func(d column.Domain) bool { return !d.MayMatch(comparableTo(p.stats(d.Column), d.Type)) }
	for p.end <= q.Row || slices.ContainsFunc(filter, excludes) {
		if !p.nextGroup() {
			q.From, q.Row = min(p.seg.To, q.To), 0
			return window{}, false, nil
		}
		if p.reordered {
			q.Row = p.start
		}
	}
	q.Row = max(q.Row, p.start)
	p.from = q.Row - p.start
	p.to = min(p.from+windowRows(len(q.Columns)), p.end-p.start)
	w := window{before: *q, rows: p.to - p.from, sorted: true, mixed: mixed}
	q.Row += w.rows
	return w, true, nil
}

func (p *segmentPart) nextGroup() bool {
	if len(p.groups) == 0 {
		return false
	}
	p.group, p.groups = p.groups[0], p.groups[1:]
	p.start, p.end, p.used = p.starts[p.group], p.starts[p.group+1], 0
	clear(p.decoded)
	clear(p.cached)
	return true
}

func (p *segmentPart) stats(name string) column.Stats {
	if i, ok := p.index.find(name); ok {
		return p.groupStats(p.group, i)
	}
	return column.Stats{Nulls: true}
}

func (p *segmentPart) read(name string, scratch *column.Vector) (column.Vector, error) {
	col, ok := p.index.find(name)
	if !ok {
		return column.Vector{}, nil
	}
	if v, ok := p.constant(col, p.to-p.from); ok {
		return v, nil
	}
	cached, err := p.fromCache(col)
	if err != nil {
		return column.Vector{}, err
	} else if cached != nil {
		return cached.read(p.from, p.to, nil, scratch), nil
	}
	c, err := p.chunk(col)
	if err != nil {
		return column.Vector{}, err
	}
	return c.Window(p.from, p.to, scratch), nil
}

func (p *segmentPart) sparse(name string) (column.Column, bool, error) {
	col, ok := p.index.find(name)
	if !ok {
		return column.Column{}, true, nil
	}
	if s := p.groupStats(p.group, col); !s.Values || !s.Nulls {
		return column.Column{}, !s.Values, nil
	}
	var c *column.Column
	cached, err := p.fromCache(col)
	if cached != nil {
		c = &cached.Column
	} else if err == nil {
		c, err = p.chunk(col)
	}
	if err != nil || !c.Sparse {
		return column.Column{}, false, err
	}
	return c.Rows(p.from, p.to), true, nil
}

func (p *segmentPart) take(name string, rows []int32, dst *column.Vector) (v column.Vector, ok bool, err error) {
	col, ok := p.index.find(name)
	if !ok {
		return v, false, nil
	}
	if v, ok := p.constant(col, len(rows)); ok {
		return v, true, nil
	}
	cached, err := p.fromCache(col)
	switch all := p.end - p.start; {
	case err != nil:
		return v, false, err
	case cached != nil && !cached.Sparse:
		return cached.read(p.from, p.to, rows, dst), true, nil
	case cached == nil && p.stored(col) && p.to-p.from == all && len(rows) <= all/fewRows:
		c := p.buffer()
		err := p.file.ReadRows(&p.reader, p.group, col, rows, &c.Vector)
		return c.Slice(0, c.Len()), true, p.reader.explain(err)
	}
	return v, false, nil
}

// constant returns n rows of a column if its statistics show that they are all null, or all one text, as the hash key often is.
func (p *segmentPart) constant(col, n int) (column.Vector, bool) {
	s := p.groupStats(p.group, col)
	if !s.Values {
		return column.Vector{}, true
	}
	if s.Nulls || !s.Bounded || !s.Type.IsText() || s.Min.Compare(s.Max) != 0 {
		return column.Vector{}, false
	}
	return column.Vector{Type: s.Type, Codes: zeros[:n:n], Dict: column.Dict{Offsets: []uint32{0, uint32(len(s.Min.Bytes))}, Data: s.Min.Bytes}}, true
}

// fromCache returns a column of the current group if the cache has it or now wants it, and otherwise nil.
func (p *segmentPart) fromCache(col int) (*packed, error) {
	if cached, asked := p.cached[col]; asked {
		return cached, nil
	}
	key := cacheKey{p.seg.id, p.group*len(p.fields) + col}
	cached, missed := p.cache.chunk(key, p.footer)
	if missed != 0 {
		c, err := p.chunk(col)
		if err != nil {
			return nil, err
		}
		var size int64
		cached, size = pack(c)
		p.cache.put(key, cached, size, missed)
	}
	p.cached[col] = cached
	return cached, nil
}

// buffer returns memory that is the caller's until the next group.
func (p *segmentPart) buffer() *column.Column {
	if p.used == len(p.chunks) {
		p.chunks = append(p.chunks, new(column.Column))
	}
	p.used++
	return p.chunks[p.used-1]
}

// chunk returns a column of the current group, which it decodes once.
func (p *segmentPart) chunk(col int) (c *column.Column, err error) {
	if c := p.decoded[col]; c != nil {
		return c, nil
	}
	if p.stored(col) {
		c = p.buffer()
		err = p.reader.explain(p.file.Read(&p.reader, p.group, col, c))
	} else {
		c, err = p.derive(col)
	}
	if err != nil {
		return nil, err
	}
	p.decoded[col] = c
	return c, nil
}

// load reads the columns that q needs, and puts the rows back in order of position.
func (p *segmentPart) load(q Scan) (*framePart, error) {
	needed := map[int]bool{}
	need := func(name string) {
		if i, ok := p.index.find(name); ok {
			needed[i] = true
		}
	}
	for _, f := range q.Columns {
		need(f.Name)
	}
	for _, d := range q.Filter {
		need(d.Column)
	}
	if q.Where != nil { // it may read any
		for _, col := range p.index {
			needed[col] = true
		}
	}
	rows, positions := &frame{}, &column.Vector{Type: column.Int64}
	if err := p.appendTo(rows, positions, slices.Sorted(maps.Keys(needed)), nil); err != nil {
		return nil, err
	}
	loaded := newFramePart(rows, p.seg.From, len(q.Columns))
	if p.seg.Deleted > 0 {
		rows.reorder(column.Order(rows.rows, positions))
		loaded.positions, loaded.end = positions.Take(rows.order).Ints, p.seg.To
		return loaded, nil
	}
	order := make([]int32, rows.rows)
	for row, position := range positions.Ints {
		order[position-p.seg.From] = int32(row)
	}
	rows.reorder(order)
	return loaded, nil
}

// appendTo appends some columns of the whole segment to rows, in the file's order, and their positions to positions.
// It leaves out the rows at the positions in except, which may be nil.
func (p *segmentPart) appendTo(rows *frame, positions *column.Vector, columns []int, except *roaring64.Bitmap) error {
	last, count := p.index[column.PositionName], int(p.seg.Rows())
	columns = slices.DeleteFunc(columns, func(col int) bool { return col == last })
	positions.Ints = slices.Grow(positions.Ints, count)
	for p.nextGroup() {
		group := &column.Batch{Rows: p.end - p.start, Columns: make([]column.Column, len(columns))}
		for i, col := range columns {
			c, err := p.chunk(col)
			if err != nil {
				return err
			}
			group.Columns[i] = *c
		}
		c, err := p.chunk(last)
		if err != nil {
			return err
		}
		if rows.room == nil { // the other groups are likely to resemble it, up to the size of a memtable
			rows.room = roomFor(group.Columns, min(float64(count)/float64(group.Rows), maxSegmentBytes/float64(group.Size()+1)))
		}
		at := &c.Vector
		if except != nil {
			group, at = without(group, at, except)
		}
		positions.Append(at)
		rows.append(group)
	}
	return nil
}

func (p *segmentPart) close() {
	p.blocks = p.reader.blocks
	p.reader.close()
}
