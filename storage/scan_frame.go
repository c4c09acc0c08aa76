package storage

import (
	"slices"

	"github.com/hotfootdb/hotfoot/column"
)

// windowRows returns how many rows of that many columns make a window. Each cell takes a slot there, null or not.
func windowRows(columns int) int {
	const maxCells = 2 << 20
	return max(min(maxGroupRows, maxCells/max(columns, 1)), 1)
}

// columnIndex finds columns by name in any letter case.
type columnIndex map[string]int

func (x columnIndex) find(name string) (int, bool) {
	i, ok := x[column.Fold(name)]
	return i, ok
}

// framePart reads rows that are in order of position.
type framePart struct {
	rows       *frame
	index      columnIndex
	first, end int64   // the positions that it covers
	positions  []int64 // of its rows; nil if it has one for every position
	most       int
	from, to   int // the current window
}

func newFramePart(rows *frame, first int64, columns int) *framePart {
	p := &framePart{rows: rows, index: columnIndex{}, first: first, end: first + int64(rows.rows), most: windowRows(columns)}
	for i, c := range rows.columns {
		p.index[column.Fold(c.Name)] = i
	}
	return p
}

func (p *framePart) next(q *Scan) (window, bool, error) {
	end := min(q.To, p.end)
	last := p.rowAt(end)
	p.from = p.rowAt(q.From)
	p.to = min(p.from+p.most, last)
	w := window{before: *q, rows: p.to - p.from}
	switch {
	case p.to == last:
		q.From = end
	case p.positions == nil:
		q.From += int64(w.rows)
	default:
		q.From = p.positions[p.to]
	}
	if p.positions != nil {
		w.positions = p.positions[p.from:p.to]
	}
	return w, w.rows > 0, nil
}

// rowAt returns how many rows come before a position.
func (p *framePart) rowAt(position int64) int {
	if p.positions == nil {
		return int(position - p.first)
	}
	row, _ := slices.BinarySearch(p.positions, position)
	return row
}

// stats bounds the window of a column of numbers or times, which is several times cheaper than testing each row.
func (p *framePart) stats(name string) column.Stats {
	if i, ok := p.index.find(name); ok && p.rows.order == nil {
		if c := &p.rows.columns[i]; !c.Sparse && !c.Type.IsText() && len(c.Nulls) == 0 {
			window := c.Slice(p.from, p.to)
			return window.Stats()
		}
	}
	return column.Stats{Nulls: true, Values: true}
}

func (p *framePart) read(name string, scratch *column.Vector) (column.Vector, error) {
	if name == column.PositionName && p.positions != nil {
		return column.Vector{Type: column.Int64, Ints: p.positions[p.from:p.to:p.to]}, nil
	} else if name == column.PositionName {
		scratch.Reset(column.Int64)
		for row := p.from; row < p.to; row++ {
			scratch.Ints = append(scratch.Ints, p.first+int64(row))
		}
		return *scratch, nil
	}
	i, ok := p.index.find(name)
	if !ok {
		return column.Vector{}, nil
	}
	return p.rows.read(i, p.from, p.to, scratch), nil
}

func (p *framePart) sparse(name string) (column.Column, bool, error) {
	i, ok := p.index.find(name)
	if !ok || !p.rows.columns[i].Sparse {
		return column.Column{}, !ok && name != column.PositionName, nil
	}
	return p.rows.columns[i].Rows(p.from, p.to), true, nil
}

func (p *framePart) take(string, []int32, *column.Vector) (column.Vector, bool, error) {
	return column.Vector{}, false, nil
}

func (p *framePart) close() {}
