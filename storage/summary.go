package storage

import (
	"bytes"
	"sort"

	"github.com/hotfootdb/hotfoot/column"
)

// KeyCounts is how many rows of a segment have each value of its hash key, null included.
type KeyCounts struct {
	Name   string
	Values column.Vector // in the type that the segment stores
	Rows   []int64
}

// writeCounts writes the KeyCounts of a hash key, unless its values are too many to be much less than the column itself.
// order sorts its rows.
func (w *segmentWriter) writeCounts(name string, hash *column.Vector, order []int32) error {
	if hash == nil || hash.Type == column.Float64 { // equal floats need not sort together
		return nil
	}
	most := min(max(len(order)/64, 16), 4096)
	var firsts []int32
	rows := column.Vector{Type: column.Int64}
	for len(order) > 0 {
		if len(firsts) == most {
			return nil
		}
		first := int(order[0])
		text := hash.AppendText(nil, first)
		n := sort.Search(len(order), func(i int) bool {
			return hash.IsNull(int(order[i])) != hash.IsNull(first) || !bytes.Equal(hash.AppendText(nil, int(order[i])), text)
		})
		firsts, rows.Ints, order = append(firsts, order[0]), append(rows.Ints, int64(n)), order[n:]
	}
	values := column.Vector{Type: hash.Type}
	values.Append(new(hash.Take(firsts)))
	encoded := column.AppendBatch(nil, &column.Batch{Rows: len(firsts), Columns: []column.Column{{Name: name, Vector: values}, {Name: "rows", Vector: rows}}})
	w.seg.Counts = extent{Offset: w.seg.Bytes, Size: int64(len(encoded))}
	_, err := w.Write(encoded)
	return err
}

func (r *segmentReader) readCounts() (*KeyCounts, error) {
	if r.seg.Counts.Size == 0 {
		return nil, nil
	}
	encoded := make([]byte, r.seg.Counts.Size)
	if _, err := r.ReadAt(encoded, r.seg.Counts.Offset); err != nil {
		return nil, err
	}
	b, _, err := column.DecodeBatch(encoded)
	if err != nil || r.seg.altered(b.Columns[0].Name) {
		return nil, err
	}
	b = b.Dense()
	return &KeyCounts{Name: b.Columns[0].Name, Values: b.Columns[0].Vector, Rows: b.Columns[1].Ints}, nil
}

// Keys returns the rows that a whole segment has for each value of its hash key, or nil if it did not keep count.
// The caller must not change them.
func (c *Cache) Keys(seg *Segment) (*KeyCounts, error) {
	f, err := c.summary(seg)
	if err != nil {
		return nil, err
	}
	return f.counts, nil
}

// Stats is Segment.Stats for any column. It may read the file's footer, and reads no values.
func (c *Cache) Stats(seg *Segment, name string) (s column.Stats, exact bool, err error) {
	if s, exact = seg.Stats(name); exact {
		return s, true, nil
	}
	f, err := c.summary(seg)
	if err != nil {
		return s, false, err
	}
	col, ok := f.index.find(name)
	if !ok {
		return column.Stats{Nulls: true}, true, nil
	}
	s = f.groupStats(0, col)
	for group := 1; group < f.file.Groups(); group++ {
		s = s.Union(f.groupStats(group, col))
	}
	switch {
	case !s.Values || !s.Bounded:
		exact = !s.Values
	case s.Type.IsText(): // the bounds of long text are cut short
		exact = s.Min.Compare(s.Max) == 0
	case s.Type == column.Float64: // a bound of zero stands for both zeros
		exact = s.Min.Float != 0 && s.Max.Float != 0
	default:
		exact = true
	}
	return s, exact, nil
}

func (c *Cache) summary(seg *Segment) (*footer, error) {
	r := &segmentReader{fs: c.fs, seg: seg}
	defer r.close()
	f, err := c.footer(r)
	return f, doubt(err)
}
