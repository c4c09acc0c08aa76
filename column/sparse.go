package column

import "slices"

// A table of many kinds of event has hundreds of columns, each null in most rows. Sparse columns keep the cost of
// storing it in step with its values, and not with rows × columns. Batch's methods take them, but the methods
// that a Column has from Vector count slots and not rows. Slot and Row translate, and Dense gives every row a slot.

// MostlyNull reports whether a column with that many values in that many rows is better kept sparse.
func MostlyNull(values, rows int) bool { return values < rows/4 }

// Cells returns the number of slots in b's columns, or its rows if those are more. MaxCells bounds it.
func (b *Batch) Cells() int {
	cells := 0
	for i := range b.Columns {
		cells += b.Columns[i].Len()
	}
	return max(cells, b.Rows)
}

// Slot returns where in c's vector a row's value is, or false if the row is null.
func (c *Column) Slot(row int) (slot int, ok bool) {
	if !c.Sparse {
		return row, !c.IsNull(row)
	}
	slot, ok = slices.BinarySearch(c.At, int32(row))
	return slot, ok && !c.IsNull(slot)
}

// Row returns the row that a slot of c's vector is for.
func (c *Column) Row(slot int) int {
	if c.Sparse {
		return int(c.At[slot])
	}
	return slot
}

// Seek says that the next value appended to c is for that row, which follows those that it has.
// A column that is built in this way spends nothing on the rows between; Finished ends it.
func (c *Column) Seek(row int) {
	if c.Sparse || c.Len() != row {
		c.makeSparse()
		c.At = append(c.At, int32(row))
	}
}

// Finished returns c as a column of a batch of that many rows, sparse only if it is mostly null. It may use the memory of scratch.
func (c *Column) Finished(rows int, scratch *Vector) Column {
	out := *c
	if c.Len() == rows {
		return Column{Name: c.Name, Vector: c.Vector}
	}
	if out.makeSparse(); MostlyNull(c.Len(), rows) {
		return out
	}
	return Column{Name: c.Name, Vector: out.Window(0, rows, scratch)}
}

func (c *Column) makeSparse() {
	if !c.Sparse {
		c.Sparse, c.At = true, Sequence(c.At, c.Len())
	}
}

// Rows returns rows [from, to), which share c's values.
func (c *Column) Rows(from, to int) Column { return c.RowsIn(from, to, new([]int32)) }

// RowsIn is Rows that may use the memory of scratch.
func (c *Column) RowsIn(from, to int, scratch *[]int32) Column {
	if !c.Sparse {
		return Column{Name: c.Name, Vector: c.Slice(from, to)}
	}
	values, at := c.Within(from, to)
	moved := slices.Grow((*scratch)[:0], len(at))[:len(at)]
	for slot, row := range at {
		moved[slot] = row - int32(from)
	}
	*scratch = moved
	return Column{Name: c.Name, Vector: values, Sparse: true, At: moved}
}

// takeRows makes dst the given rows of c. If they are ascending, its work follows c's values and not the rows.
func (c *Column) takeRows(dst *Column, rows []int32, ascending bool) {
	dst.Name, dst.Sparse, dst.At = c.Name, c.Sparse, dst.At[:0]
	if !c.Sparse {
		c.TakeInto(&dst.Vector, rows)
		return
	}
	var slots []int32
	if ascending && len(c.At) < len(rows) {
		for slot, row := range c.At {
			if to, ok := slices.BinarySearch(rows, row); ok {
				slots, dst.At = append(slots, int32(slot)), append(dst.At, int32(to))
			}
		}
	} else {
		for to, row := range rows {
			if slot, ok := c.Slot(int(row)); ok {
				slots, dst.At = append(slots, int32(slot)), append(dst.At, int32(to))
			}
		}
	}
	c.TakeInto(&dst.Vector, slots)
}

func isAscending(rows []int32) bool {
	for i := 1; i < len(rows); i++ {
		if rows[i] <= rows[i-1] {
			return false
		}
	}
	return true
}

// Dense returns b with no sparse column. The result may be b, or share its memory.
func (b *Batch) Dense() *Batch {
	if !b.hasSparse() {
		return b
	}
	return &Batch{Rows: b.Rows, Columns: dense(b.Columns, b.Rows)}
}

func (b *Batch) hasSparse() bool {
	return slices.ContainsFunc(b.Columns, func(c Column) bool { return c.Sparse })
}

func dense(columns []Column, rows int) []Column {
	out := make([]Column, len(columns))
	for i := range columns {
		out[i] = Column{Name: columns[i].Name, Vector: columns[i].Window(0, rows, new(Vector))}
	}
	return out
}

// Window returns rows [from, to) with a slot for each, in the memory of c or of scratch.
func (c *Column) Window(from, to int, scratch *Vector) Vector {
	if !c.Sparse {
		return c.Slice(from, to)
	}
	values, at := c.Within(from, to)
	values.ScatterInto(scratch, at, int32(from), to-from)
	return *scratch
}

// Within returns the slots of a sparse column that are for rows [from, to), and their rows. Both share c's memory.
func (c *Column) Within(from, to int) (values Vector, at []int32) {
	first, _ := slices.BinarySearch(c.At, int32(from))
	end, _ := slices.BinarySearch(c.At, int32(to))
	return c.Slice(first, end), c.At[first:end:end]
}

// WithoutNulls returns c if none of its slots is null. Otherwise it makes scratch a sparse column
// of c's values, which shares c's Dict, and returns that.
func (c *Column) WithoutNulls(scratch *Column) *Column {
	if !c.HasNulls() {
		return c
	}
	values := c.Vector
	values.Nulls = nil
	scratch.Name, scratch.Sparse, scratch.At = c.Name, true, c.Present(scratch.At)
	values.TakeInto(&scratch.Vector, scratch.At)
	if c.Sparse {
		for i, slot := range scratch.At {
			scratch.At[i] = c.At[slot]
		}
	}
	return scratch
}
