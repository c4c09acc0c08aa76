package storage

import (
	"cmp"
	"slices"
)

// ScanAfter is Scan in place of a Scanner that is no longer needed, which it closes and which may be nil.
//
// An ordered scan loads and sorts a whole segment before it gives a row. If old has done so for the same
// columns and Layout, and q starts within those rows, the new Scanner takes them over. q must filter only on its Columns.
func (t *Table) ScanAfter(old *Scanner, q Scan) *Scanner {
	s := t.Scan(q)
	if old == nil {
		return s
	}
	defer old.Close()
	p, loaded := old.part.(*framePart)
	if loaded && old.table == t && q.Ordered && slices.Equal(old.scan.Columns, q.Columns) && q.From >= p.first && q.From < p.end &&
		old.scan.Layout == cmp.Or(q.Layout, t.Layout()) {
		s.part, s.level, s.scan.Layout, old.part = p, old.level, old.scan.Layout, nil
	}
	return s
}
