package storage

import (
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/column"
)

// frame is rows in memory. Unlike a batch it spends nothing on the rows that a column lacks, so
// its size follows the values that it holds and not rows × columns.
//
// It only ever writes past the ends of its slices, so a view can be read while it grows.
type frame struct {
	rows    int
	columns []column.Column
	index   map[string]int
	room    room
	order   []int32       // if not nil, row i of the frame is at order[i] in each column that is not sparse
	packed  column.Column // scratch for append
}

// room is empty vectors, by column, that are large enough for what is to come. It saves copying them as they grow.
type room map[string]column.Vector

func (f *frame) append(b *column.Batch) {
	for i := range b.Columns {
		src := &b.Columns[i]
		c := f.column(src.Name, src.Type)
		if c.Type != src.Type { // the column has widened, so every value converts
			c.Vector, _ = column.Convert(&c.Vector, src.Type)
		}
		if src.Sparse || c.Len() < f.rows || column.MostlyNull(b.Rows-src.NullCount(), b.Rows) {
			makeSparse(c)
		}
		if c.Sparse {
			src = src.WithoutNulls(&f.packed)
			c.At = doubled(c.At, src.Len())
			for slot := range int32(src.Len()) {
				if src.Sparse {
					slot = src.At[slot]
				}
				c.At = append(c.At, int32(f.rows)+slot)
			}
		}
		makeRoom(&c.Vector, &src.Vector)
		c.Append(&src.Vector)
	}
	f.rows += b.Rows
	f.packed.Dict = column.Dict{} // it is b's
	for i := range f.columns {
		if c := &f.columns[i]; c.Len() < f.rows {
			makeSparse(c)
		}
	}
}

// makeRoom doubles the slices that are full. Left to append, they would grow by a quarter and be copied five times over.
func makeRoom(v, more *column.Vector) {
	v.Ints, v.Floats, v.Codes = doubled(v.Ints, len(more.Ints)), doubled(v.Floats, len(more.Floats)), doubled(v.Codes, len(more.Codes))
	if more.Dict.Len() <= len(more.Codes) {
		v.Dict.Offsets, v.Dict.Data = doubled(v.Dict.Offsets, len(more.Dict.Offsets)), doubled(v.Dict.Data, len(more.Dict.Data))
	}
}

func doubled[T any](s []T, more int) []T {
	if len(s)+more <= cap(s) {
		return s
	}
	return append(make([]T, 0, 2*len(s)+more), s...)
}

func (f *frame) column(name string, t column.Type) *column.Column {
	i, ok := f.index[name]
	if !ok {
		if f.index == nil {
			f.index = map[string]int{}
		}
		i, f.index[name] = len(f.columns), len(f.columns)
		v := f.room[name]
		if delete(f.room, name); v.Type != t {
			v = column.Vector{Type: t}
		}
		f.columns = append(f.columns, column.Column{Name: name, Vector: v})
	}
	return &f.columns[i]
}

// roomFor allocates for scale times the values of some columns, and a sixteenth more.
func roomFor(columns []column.Column, scale float64) room {
	all, scaled := make(room, len(columns)), func(n int) int { return int(float64(n) * scale * 17 / 16) }
	for i := range columns {
		c := &columns[i]
		all[c.Name] = column.Vector{
			Type: c.Type, Ints: make([]int64, 0, scaled(len(c.Ints))), Floats: make([]float64, 0, scaled(len(c.Floats))),
			Codes: make([]uint32, 0, scaled(len(c.Codes))),
			Dict:  column.Dict{Offsets: make([]uint32, 0, scaled(len(c.Dict.Offsets))), Data: make([]byte, 0, scaled(len(c.Dict.Data)))},
		}
	}
	return all
}

func makeSparse(c *column.Column) {
	if !c.Sparse {
		c.Sparse, c.At = true, column.Sequence(nil, c.Len())
	}
}

func (f *frame) size() int64 {
	size := 8 * f.rows // for its position, so that rows with no columns count too
	for i := range f.columns {
		size += f.columns[i].Size() + 4*len(f.columns[i].At)
	}
	return int64(size)
}

// view returns the rows so far, to be read without a lock.
func (f *frame) view() *frame { return &frame{rows: f.rows, columns: slices.Clone(f.columns)} }

func (f *frame) schema() column.Schema { return (&column.Batch{Columns: f.columns}).Schema() }

// whole returns every row of a column, or nil if the frame has none of that name.
func (f *frame) whole(name string) *column.Vector {
	i := slices.IndexFunc(f.columns, func(c column.Column) bool { return strings.EqualFold(c.Name, name) })
	if i < 0 {
		return nil
	}
	v := f.read(i, 0, f.rows, new(column.Vector))
	return &v
}

// reorder makes row order[i] of a view its row i.
func (f *frame) reorder(order []int32) {
	f.order = order
	column.ReorderSparse(f.columns, order)
}

// read returns rows [from, to) of a column, in the memory of the frame or of scratch.
func (f *frame) read(col, from, to int, scratch *column.Vector) column.Vector {
	c := &f.columns[col]
	if c.Sparse || f.order == nil {
		return c.Window(from, to, scratch)
	}
	c.TakeInto(scratch, f.order[from:to])
	return *scratch
}
