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
	kept    *keptRows // takes the scanner's place, if not nil
	rows    int       // returned so far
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
	r.layout, r.scanner, r.rows, r.kept, l.kept = l, l.scanner, 0, l.kept, nil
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
	r.kept.release()
	r.layout, r.scanner, r.kept = nil, scanner{}, nil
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
	if r.kept == nil {
		if err := s.skipLines(l.skip); err != nil {
			return nil, err
		}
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
	for size := 0; !r.Done() && b.Rows < cell.BatchRows && size < cell.BatchBytes && b.Rows*len(b.Columns) < cell.BatchCells; b.Rows++ {
		if r.kept != nil {
			s.fields = r.kept.fields[r.rows*len(l.columns):]
		} else if err := l.nextRow(s); errors.Is(err, io.EOF) {
			return nil, s.locate(errChanged)
		} else if err != nil {
			return nil, err
		}
		if err := r.addRow(s.fields); err != nil {
			return nil, s.locate(err)
		}
		size, r.rows = size+len(s.raw), r.rows+1
	}
	return b, nil
}

var errChanged = errors.New("the file has changed since it was checked")

func (r *Reader) addRow(fields []field) error {
	l, row, outputs := r.layout, int32(r.batch.Rows), r.outputs
	for i := range outputs {
		o, stored := &outputs[i], false
		if f := &fields[o.field]; o.typ == column.String {
			if stored = !l.isNull(f, &o.plan); stored {
				o.interner.Append(&o.to.Vector, f.text)
			}
		} else if text := trim(f.text); len(text) > 0 {
			if stored = l.appendTyped(&o.to.Vector, text, o.reading); !stored && !o.mixed {
				return fmt.Errorf("column %q: %w", o.name, errChanged)
			} else if !stored {
				o.strays.At = append(o.strays.At, row)
				o.strays.AppendBytes(f.text)
			}
		}
		if stored && o.sparse {
			o.to.At = append(o.to.At, row)
		} else if !stored && !o.sparse {
			o.to.AppendNulls(1)
		}
	}
	return nil
}

// isNull reports whether a field that is read as text has no value. Unless the table's column has another type, spaces and "" are values.
func (l *Layout) isNull(f *field, p *plan) bool {
	if p.known == 0 || p.known == column.String {
		return len(f.text) == 0 && (!f.quoted || l.allQuoted)
	}
	return len(trim(f.text)) == 0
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
