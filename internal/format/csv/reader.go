package csv

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// Reader reads the rows of a surveyed file in bounded memory. A column that is mostly null is sparse.
type Reader struct {
	layout  *Layout
	scanner scanner
	block   *block
	whole   bool // the block has all the rows, from the survey
	rows    int  // returned so far
	batch   column.Batch
	outputs []output
}

// output is where the values of one field go.
type output struct {
	plan
	field    int
	to       *column.Column
	strays   *column.Column // for the values that are not of the type, if it is mixed
	interner cell.Interner
}

// Schema returns the columns that have values, with their types. A column is
// followed by a string column of the same name if some of its values are not of its type.
func (l *Layout) Schema() (s column.Schema) {
	for _, p := range l.columns {
		if p.typ != 0 {
			s = append(s, column.Field{Name: p.name, Type: p.typ})
		}
		if p.mixed {
			s = append(s, column.Field{Name: p.name, Type: column.String})
		}
	}
	return s
}

var readers = sync.Pool{New: func() any { return new(Reader) }}

// NewReader returns a reader of the input that was surveyed, given again from its start.
func (l *Layout) NewReader(in io.Reader) *Reader {
	r, schema := readers.Get().(*Reader), l.Schema()
	r.layout, r.scanner, r.rows, r.block, l.whole = l, l.scanner, 0, l.whole, nil
	if r.whole = r.block != nil; !r.whole {
		r.block = blocks.Get().(*block)
	}
	r.scanner.in.Reset(in)
	r.batch.Columns, r.outputs = slices.Grow(r.batch.Columns[:0], len(schema))[:len(schema)], r.outputs[:0]
	columns := r.batch.Columns
	take := func(name string, t column.Type, sparse bool) (c *column.Column) {
		c, columns = &columns[0], columns[1:]
		c.Name, c.Type, c.Sparse = name, t, sparse
		return c
	}
	for i, p := range l.columns {
		if p.typ == 0 {
			continue
		}
		r.outputs = slices.Grow(r.outputs, 1)[:len(r.outputs)+1] // with the interner of an earlier file
		o := &r.outputs[len(r.outputs)-1]
		if o.plan, o.field, o.to, o.strays = p, i, take(p.name, p.typ, p.sparse), nil; p.mixed {
			o.strays = take(p.name, column.String, true)
		}
	}
	return r
}

// Release ends the life of r and of its last batch, so that another reader can use their memory.
func (r *Reader) Release() {
	r.block.release()
	r.layout, r.scanner, r.block = nil, scanner{}, nil
	held, columns, outputs := 0, r.batch.Columns[:cap(r.batch.Columns)], r.outputs[:cap(r.outputs)]
	for i := range columns {
		held += cell.Held(&columns[i])
	}
	for i := range outputs {
		outputs[i].to, outputs[i].strays, held = nil, nil, held+outputs[i].interner.Held()
	}
	if held <= cell.MaxIdleBytes {
		readers.Put(r)
	}
}

// Done reports whether r has returned all the rows that the survey found.
func (r *Reader) Done() bool { return r.rows == r.layout.Rows }

// Next returns the next rows, valid until the next call, or io.EOF.
func (r *Reader) Next() (*column.Batch, error) {
	l, s, b := r.layout, &r.scanner, &r.batch
	if r.Done() {
		return nil, io.EOF
	}
	for i := range b.Columns {
		c := &b.Columns[i]
		if cell.Oversized(&c.Vector) {
			c.Vector, c.At = column.Vector{Type: c.Type}, nil
		}
		c.Reset(c.Type)
		c.At = c.At[:0]
	}
	b.Rows = 0
	for size := 0; !r.Done() && b.Rows < cell.BatchRows && size < cell.BatchBytes && b.Rows*len(b.Columns) < cell.BatchCells; size += len(r.block.raw()) {
		var err error
		if !r.whole {
			if err = s.skipLines(l.skip); err == nil {
				err = l.nextBlock(s, r.block, nil)
			}
		}
		if errors.Is(err, io.EOF) || err == nil && r.rows+len(r.block.rows) > l.Rows {
			return nil, s.locate(errChanged)
		}
		for i := 0; i < len(r.outputs) && err == nil; i++ {
			err = r.addColumn(&r.outputs[i])
		}
		if err != nil {
			return nil, err
		}
		b.Rows, r.rows = b.Rows+len(r.block.rows), r.rows+len(r.block.rows)
	}
	return b, nil
}

var errChanged = errors.New("the file has changed since it was checked")

// addColumn appends one field of each of the block's rows.
func (r *Reader) addColumn(o *output) error {
	l, b, first := r.layout, r.block, r.batch.Rows
	// Unless the table's column has another type, spaces and "" are values.
	verbatim := o.typ == column.String && (o.known == 0 || o.known == column.String)
	for row := range b.rows {
		f := b.fields[row*b.width+o.field]
		text, stored := b.text(f), false
		switch {
		case verbatim && len(text) == 0 && (!f.quoted || l.allQuoted), !verbatim && len(trim(text)) == 0:
		case o.typ == column.String:
			o.interner.Append(&o.to.Vector, text)
			stored = true
		case l.appendTyped(&o.to.Vector, trim(text), o.reading):
			stored = true
		case o.mixed:
			o.strays.At = append(o.strays.At, int32(first+row))
			o.strays.AppendBytes(text)
		default:
			return fmt.Errorf("CSV line %d: column %q: %w", b.rows[row].line, o.name, errChanged)
		}
		if stored && o.sparse {
			o.to.At = append(o.to.At, int32(first+row))
		} else if !stored && !o.sparse {
			o.to.AppendNulls(1)
		}
	}
	return nil
}

// appendTyped appends text as a value of v's type, and reports whether it is one.
func (l *Layout) appendTyped(v *column.Vector, text []byte, as reading) (ok bool) {
	var x number
	switch v.Type {
	case column.Bool:
		var yes bool
		if yes, ok = parseBool(text); yes {
			x.Int = 1
		}
	case column.Timestamp:
		x.Int, ok = l.parseTime(text, as)
	case column.Int64:
		x, ok = parseNumber(text, as.mark())
		ok = ok && x.Type == column.Int64
	default:
		if x, ok = parseNumber(text, as.mark()); !ok {
			x.Float, ok = parseNonFinite(text)
		} else if x.Type == column.Int64 {
			x.Float = float64(x.Int)
		}
	}
	if ok && v.Type == column.Float64 {
		v.AppendFloat(x.Float)
	} else if ok {
		v.AppendInt(x.Int)
	}
	return ok
}
