package column

import (
	"maps"
	"slices"
	"strings"
)

// Column is a named vector, with a slot for each row of its batch.
//
// It may be sparse only between a request's decoder and a segment, or where a scan asks for that: see sparse.go.
type Column struct {
	Name string
	Vector
	Sparse bool    // the vector has slots for the rows in At, and the other rows are null
	At     []int32 // ascending
}

// Batch is some rows, held a column at a time. It may have rows and no columns.
//
// Until it has been through Fit, a batch may hold several columns of one name, each with
// the rows that arrived in one type or spelling. A decoder therefore never converts a value.
// If a row has a name twice, its first value is in the earlier column.
type Batch struct {
	Rows    int
	Columns []Column
}

// NewBatch returns an empty batch with the columns of a schema.
func NewBatch(s Schema) *Batch {
	b := &Batch{Columns: make([]Column, len(s))}
	for i, f := range s {
		b.Columns[i].Name, b.Columns[i].Type = f.Name, f.Type
	}
	return b
}

// Schema returns the names and types of b's columns.
func (b *Batch) Schema() Schema {
	s := make(Schema, len(b.Columns))
	for i := range b.Columns {
		s[i] = Field{Name: b.Columns[i].Name, Type: b.Columns[i].Type}
	}
	return s
}

// Column returns the first column of that name in any letter case, with a slot for every row, or nil.
// Values also finds what was sent under the name and lies in other columns.
func (b *Batch) Column(name string) *Vector {
	for i := range b.Columns {
		if c := &b.Columns[i]; strings.EqualFold(c.Name, name) {
			if !c.Sparse {
				return &c.Vector
			}
			v := c.Window(0, b.Rows, new(Vector))
			return &v
		}
	}
	return nil
}

// Size returns the bytes that b's contents take in memory.
func (b *Batch) Size() int {
	size := 0
	for i := range b.Columns {
		size += b.Columns[i].Size() + 4*len(b.Columns[i].At)
	}
	return size
}

// Slice returns rows [from, to), which share b's memory.
func (b *Batch) Slice(from, to int) *Batch {
	out := &Batch{Rows: to - from, Columns: make([]Column, len(b.Columns))}
	for i := range b.Columns {
		out.Columns[i] = b.Columns[i].Rows(from, to)
	}
	return out
}

// Take returns the given rows in the given order. The result shares b's dictionaries.
func (b *Batch) Take(rows []int32) *Batch {
	out := &Batch{}
	b.TakeInto(out, rows)
	return out
}

// TakeInto is Take that reuses the memory of dst, the result of an earlier call.
func (b *Batch) TakeInto(dst *Batch, rows []int32) {
	dst.Rows, dst.Columns = len(rows), extend(dst.Columns, len(b.Columns))[:len(b.Columns)]
	ascending := b.hasSparse() && isAscending(rows)
	for i := range b.Columns {
		b.Columns[i].takeRows(&dst.Columns[i], rows, ascending)
	}
}

// Append copies the rows of src, which has the same columns as b in the same order. Neither is sparse.
func (b *Batch) Append(src *Batch) {
	for i := range b.Columns {
		b.Columns[i].Append(&src.Columns[i].Vector)
	}
	b.Rows += src.Rows
}

// Clone returns a copy that shares nothing with b.
func (b *Batch) Clone() *Batch {
	out := NewBatch(b.Schema())
	out.Append(b)
	for i := range b.Columns {
		c := &out.Columns[i]
		c.MayBeTime, c.Sparse, c.At = b.Columns[i].MayBeTime, b.Columns[i].Sparse, slices.Clone(b.Columns[i].At)
	}
	return out
}

// Row is one row's values by column name, as Vector.Value gives them. Nulls are left out.
type Row = map[string]any

// Row returns one row. It allocates, so it is not for hot paths.
func (b *Batch) Row(i int) Row {
	row := make(Row, len(b.Columns))
	for c := range b.Columns {
		if slot, ok := b.Columns[c].Slot(i); ok {
			row[b.Columns[c].Name] = b.Columns[c].Value(slot)
		}
	}
	return row
}

// ToRows returns every row.
func (b *Batch) ToRows() []Row {
	rows := make([]Row, b.Rows)
	for i := range rows {
		rows[i] = b.Row(i)
	}
	return rows
}

// FromRows builds a batch with a column for each name and type in rows.
// It panics on a value that TypeOf does not know.
func FromRows(rows ...Row) *Batch {
	b, index := &Batch{Rows: len(rows)}, map[Field]int{}
	for at, row := range rows {
		for _, name := range slices.Sorted(maps.Keys(row)) {
			if row[name] == nil {
				continue
			}
			f := Field{Name: name, Type: TypeOf(row[name])}
			if _, ok := index[f]; !ok {
				index[f], b.Columns = len(b.Columns), append(b.Columns, Column{Name: name, Vector: Vector{Type: f.Type}})
			}
			c := &b.Columns[index[f]]
			c.AppendNulls(at - c.Len())
			c.AppendValue(row[name])
		}
	}
	for i := range b.Columns {
		b.Columns[i].AppendNulls(b.Rows - b.Columns[i].Len())
	}
	return b
}
