package storage

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/hotfootdb/hotfoot/column"
)

// Scan says which rows to read, and how. It is plain data that pins nothing, and it means the
// same rows whether they are in a memtable or have since been sealed and sorted.
type Scan struct {
	From, To int64 // positions
	// Row is how far the segment that holds From has been read, in the file's order; zero is its start. Only Rest sets it.
	Row int
	// Columns gives the names and types of the result. A column that a row lacks is null; a
	// value that does not convert to the type is an error. column.PositionName gives positions.
	Columns column.Schema
	// Filter is applied row by row. A domain whose type is not its column's may admit more rows than it holds, never fewer.
	Filter column.Filter
	// Where, if not nil, narrows in place the rows of each window that Filter has left, before other columns
	// are decoded. read gives a column of the whole window, in the given type. It is not plain data.
	Where func(read func(column.Field) (column.Vector, error), rows []int32) ([]int32, error)
	// Best, if it names a column, has the row groups of a segment read in its order, so that the bound of a
	// top-N (see Scanner.Narrow) soon rules out the rest. Such a scan has no Rest.
	Best Order
	// Ordered returns rows in order of position. That holds a whole segment's columns in memory,
	// so read far with one Scanner rather than a little with many.
	Ordered bool
	// Sparse lets the result have sparse columns, so that a wide table costs only its values.
	Sparse bool
	// Layout is set from Table.Layout, or else by Plan or the Scanner. If a column is dropped or folded after that,
	// the scan fails rather than read nulls. So it does after a Delete, rather than see only some of that.
	Layout int64
}

// Order is a column and a direction.
type Order struct {
	Column     string
	Descending bool
}

// levelShift divides Scan.Row: above it is the Level of the segment whose rows are counted below it. A
// merge puts the rows in another order, so a scan must finish the file that it has started.
const levelShift = 32

func placeIn(level, row int) int {
	if row == 0 {
		return 0
	}
	return level<<levelShift | row
}

// Part is the rows between two positions in one segment or, if Segment is nil, rows that were in memtables.
type Part struct {
	From, To int64
	Segment  *Segment
}

// Rows returns how many rows the part has, unless only a scan can tell.
func (p Part) Rows() (rows int64, ok bool) {
	if g := p.Segment; g != nil && g.Deleted > 0 {
		return g.Rows(), p.From == g.From && p.To == g.To
	}
	return p.To - p.From, true
}

// CountRows is Part.Rows for several.
func CountRows(parts []Part) (total int64, ok bool) {
	for _, p := range parts {
		rows, known := p.Rows()
		if !known {
			return 0, false
		}
		total += rows
	}
	return total, true
}

// Parts lists in order where the rows of a scan are, and leaves out the segments whose key bounds or bloom
// filters show that they hold no match. Their files stay for ten minutes after a merge or their expiry.
func (t *Table) Parts(q Scan) ([]Part, error) {
	t.store.mu.Lock()
	segments, sealed, err := t.segments, t.state.Sealed, t.admit(&q)
	t.store.mu.Unlock()
	if err != nil {
		return nil, err
	}
	var parts []Part
	lookups := lookupsOf(q.Filter)
	for _, seg := range segments[firstEndingAfter(segments, q.From):] {
		from, to := max(seg.From, q.From), min(seg.To, q.To)
		if from < to && seg.mayMatch(q.Filter) && t.mayHold(seg, lookups) {
			parts = append(parts, Part{From: from, To: to, Segment: seg})
		}
	}
	if from := max(sealed, q.From); from < q.To {
		parts = append(parts, Part{From: from, To: q.To})
	}
	return parts, nil
}

// Plan divides a scan into pieces that can be read at the same time, and leaves out segments
// that hold no match. It also drops the domains whose type is not now their column's.
func (t *Table) Plan(q Scan) []Scan {
	// Few pieces keep an engine's overhead low; enough keep its cores busy.
	const pieces, leastRows, mostRows = 32, 128 << 10, 4 << 20
	schema := t.Schema()
	q.Filter = slices.DeleteFunc(slices.Clone(q.Filter), func(d column.Domain) bool {
		i := schema.Index(d.Column)
		return i >= 0 && schema[i].Type != d.Type
	})
	q.Layout = cmp.Or(q.Layout, t.Layout())
	parts, err := t.Parts(q)
	if err != nil || q.Row > 0 {
		return []Scan{q} // its Scanner reports the error, or goes on in mid-segment
	}

	target := min(max((q.To-q.From)/pieces, leastRows), mostRows)
	var plan []Scan
	rows := target
	for _, part := range parts {
		// A piece's Scanner would rule out the segments between distant parts all over again.
		if rows >= target || part.From-plan[len(plan)-1].To > target {
			plan, rows = append(plan, q), 0
			plan[len(plan)-1].From = part.From
		}
		plan[len(plan)-1].To, rows = part.To, rows+part.To-part.From
	}
	return plan
}

func firstEndingAfter(segments []*Segment, position int64) int {
	return sort.Search(len(segments), func(i int) bool { return segments[i].To > position })
}

// Layout returns the Scan.Layout for a scan whose columns are then taken from the table's schema.
func (t *Table) Layout() int64 {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	return t.layout()
}

func (t *Table) layout() int64 { return t.state.Drops + 1 }

// admit sets q.Layout, and returns an error unless the table still has q's rows and columns. The caller holds mu.
func (t *Table) admit(q *Scan) error {
	switch q.Layout = cmp.Or(q.Layout, t.layout()); {
	case q.Layout != t.layout():
		return fmt.Errorf("table %s: %w", t.name, ErrAltered)
	case q.From < t.state.Oldest:
		return t.gone(q.From)
	case q.To > t.next:
		return fmt.Errorf("%w: table %s ends at position %d, before %d", ErrGone, t.name, t.next, q.To)
	}
	return nil
}

// locate returns the first segment or memtable that ends after q.From: one of seg and rows is not nil.
// Both are nil if there is none, which happens where rows were deleted or damaged files set aside.
// If q is in mid-segment, it returns the segment of that level.
func (t *Table) locate(q *Scan, level int) (seg *Segment, rows *frame, from int64, err error) {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	if err := t.admit(q); err != nil {
		return nil, nil, 0, err
	}
	position, to := q.From, q.To
	i := firstEndingAfter(t.segments, position)
	if q.Row != 0 {
		for _, seg := range slices.Concat(t.segments[i:min(i+1, len(t.segments))], t.replaced) {
			if seg.From <= position && position < seg.To && seg.Level == level && !q.Ordered {
				return seg, nil, seg.From, nil
			}
		}
		return nil, nil, 0, fmt.Errorf("%w: table %s has no row %d at position %d", ErrGone, t.name, q.Row, position)
	}
	if i < len(t.segments) {
		return t.segments[i], nil, t.segments[i].From, nil
	}
	for _, m := range t.memtables {
		if m.To > position {
			return nil, m.frame.view(), m.From, nil
		}
	}
	return nil, nil, to, nil
}

func (t *Table) gone(position int64) error {
	return fmt.Errorf("table %s, position %d: %w", t.name, position, ErrGone)
}
