package pushdown

import (
	"io"
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
)

// Segment returns the result for some rows of a segment, whose table has the scan's columns in the scan's types.
func (r *Run) Segment(cache *storage.Cache, part storage.Part) (Source, error) {
	if r.Grouped && part.From == part.Segment.From && part.To == part.Segment.To {
		if b, err := r.summary(cache, part.Segment); b != nil || err != nil {
			return Batch(b), err
		}
	}
	q := storage.Scan{From: part.From, To: part.To, Columns: r.Inputs(), Filter: r.Filter(), Where: r.Selector()}
	if r.top != nil {
		q.Best = storage.Order{Column: r.Top.By.Name, Descending: r.Top.Descending}
	}
	scanner := cache.Scan(part.Segment, q)
	if scanner.Observe(r.Observe); r.top == nil {
		return r.Folded(scanner), nil
	}
	return narrowing{scanner, r}, nil
}

// narrowing keeps a scanner's filter up with a top-N's floor.
type narrowing struct {
	*storage.Scanner
	run *Run
}

func (n narrowing) Next() (*column.Batch, error) {
	n.Narrow(n.run.Filter())
	return n.Scanner.Next()
}

// Batch returns a Source of one batch.
func Batch(b *column.Batch) Source { return &single{b} }

type single struct{ batch *column.Batch }

func (*single) Close() {}

func (s *single) Next() (b *column.Batch, err error) {
	if b, s.batch = s.batch, nil; b == nil {
		err = io.EOF
	}
	return b, err
}

// Counted returns the result for so many rows, or nil if it takes more than their number.
func (s *Scan) Counted(rows int64) *column.Batch {
	if !s.Grouped || len(s.Columns)+len(s.Where) > 0 || !s.onlyCounts() {
		return nil
	}
	b := column.NewBatch(s.Result())
	if rows > 0 {
		b.Rows = 1
		for i := range b.Columns {
			b.Columns[i].AppendInt(rows)
		}
	}
	return b
}

func (s *Scan) onlyCounts() bool {
	return !slices.ContainsFunc(s.Aggregates, func(a Aggregate) bool { return a.Of.Name != "" })
}

// summary answers for a whole segment without reading its values, or returns nil.
func (r *Run) summary(cache *storage.Cache, seg *storage.Segment) (*column.Batch, error) {
	if len(r.Columns) > 1 || slices.ContainsFunc(r.Aggregates, func(a Aggregate) bool { return a.Function == Sum }) {
		return nil, nil
	}
	open := Scan{Columns: r.Columns} // with the conditions that the statistics leave in doubt
	for _, c := range r.Where {
		if c.isRanges() {
			s, _, err := cache.Stats(seg, c.Domain.Column)
			if err != nil {
				return nil, err
			} else if (!s.Values || s.Type == c.Domain.Type) && c.Domain.Covers(s) {
				continue
			}
		}
		open.Where = append(open.Where, c)
	}
	switch uses := open.Uses(); {
	case len(uses) == 0:
		return r.fromStats(cache, seg)
	case len(uses) == 1 && r.onlyCounts():
		keys, err := cache.Keys(seg)
		if keys == nil || !strings.EqualFold(keys.Name, uses[0].Name) || keys.Values.Type != uses[0].Type {
			return nil, err
		}
		return r.fromKeys(keys, open.Where)
	}
	return nil, nil
}

func (r *Run) fromStats(cache *storage.Cache, seg *storage.Segment) (*column.Batch, error) {
	b := column.NewBatch(r.Result())
	b.Rows = 1
	for i, a := range r.Aggregates {
		v := &b.Columns[i].Vector
		if a.Of.Name == "" {
			v.AppendInt(seg.Rows())
			continue
		}
		s, exact, err := cache.Stats(seg, a.Of.Name)
		extreme := s.Min
		if a.Function == Max {
			extreme = s.Max
		}
		switch {
		case err != nil:
			return nil, err
		case a.Function == Count && !s.Nulls:
			v.AppendInt(seg.Rows())
		case a.Function == Count && !s.Values:
			v.AppendInt(0)
		case !s.Values:
			v.AppendNulls(1)
		case a.Function == Count || !exact || s.Type != v.Type:
			return nil, nil
		case v.Type == column.Float64:
			v.AppendFloat(extreme.Float)
		default:
			v.AppendInt(extreme.Int)
		}
	}
	return b, nil
}

func (r *Run) fromKeys(keys *storage.KeyCounts, where []Condition) (*column.Batch, error) {
	read := func(column.Field) (column.Vector, error) { return keys.Values, nil }
	rows, err := selectAll(where, read, column.Sequence(nil, len(keys.Rows)))
	b := column.NewBatch(r.Result())
	b.Rows = len(rows)
	for i := range b.Columns {
		if i < len(r.Columns) {
			b.Columns[i].Vector = keys.Values.Take(rows)
		} else {
			b.Columns[i].Ints = take(nil, keys.Rows, rows)
		}
	}
	return b, err
}
