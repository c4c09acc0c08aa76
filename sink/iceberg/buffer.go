package iceberg

import (
	"bytes"
	"cmp"
	"time"

	"github.com/hotfootdb/hotfoot/column"
)

// spareTime is how long a lake keeps a buffer for its next writer. Growing one costs a third as much as encoding its rows.
const spareTime = 3 * time.Second

// buffer gathers rows in memory that is used again. A name has one type, and a mostly null column costs only its values.
type buffer struct {
	rows, size int
	columns    map[string]*column.Column
	scratch    column.Column
	file       bytes.Buffer // for encoding
}

func (l *Lake) takeBuffer() *buffer {
	if b := l.spare.Swap(nil); b != nil {
		return b
	}
	return &buffer{columns: map[string]*column.Column{}}
}

// spareBuffer takes an empty buffer that its writer has finished with.
func (l *Lake) spareBuffer(b *buffer) {
	l.spare.Store(b)
	l.spareTimer.Reset(spareTime)
}

func (m *buffer) add(b *column.Batch) {
	for i := range b.Columns {
		src := &b.Columns[i]
		c := m.columns[src.Name]
		if c == nil {
			c = &column.Column{Name: src.Name}
			m.columns[src.Name] = c
		}
		if c.Len() == 0 {
			c.Reset(src.Type)
		}
		m.size -= c.Size()
		c.Extend(m.rows, src, b.Rows, &m.scratch)
		m.size += c.Size()
	}
	m.rows += b.Rows
}

// batch returns the columns that have rows, in no order. It is valid until reset.
func (m *buffer) batch() *column.Batch {
	b := &column.Batch{Rows: m.rows}
	for _, c := range m.columns {
		if c.Len() > 0 {
			b.Columns = append(b.Columns, c.Finished(m.rows, new(column.Vector)))
		}
	}
	return b
}

func (m *buffer) reset() {
	for name, c := range m.columns {
		if c.Sparse || c.Len() == 0 { // the bulk may move from column to column
			delete(m.columns, name)
		} else {
			c.Reset(c.Type)
		}
	}
	m.rows, m.size = 0, 0
}

// isSorted reports whether rows are in the order of column.Order already, as those of one segment are. It may miss that they are.
func isSorted(rows int, keys []*column.Vector) bool {
	for _, v := range keys {
		if v.HasNulls() || v.Type == column.Float64 {
			return false
		}
	}
	for row := 1; row < rows; row++ {
		order := 0
		for i := 0; i < len(keys) && order == 0; i++ {
			if v := keys[i]; !v.Type.IsText() {
				order = cmp.Compare(v.Ints[row-1], v.Ints[row])
			} else if v.Codes[row-1] != v.Codes[row] {
				order = bytes.Compare(v.Bytes(row-1), v.Bytes(row))
			}
		}
		if order > 0 {
			return false
		}
	}
	return true
}
