package document

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
)

// Template is a mutation whose operands come from an event: each string in an operand names a
// Field, and {"$literal": x} stands for x itself. It is safe for concurrent use.
type Template struct {
	mutation *Mutation
	fields   []source // which cells number
	columns  []string
}

// source is a field, and where its Columns start among a template's.
type source struct {
	Field
	column int
}

// ParseTemplate reads a template. It keeps data.
func ParseTemplate(data []byte) (*Template, error) {
	m, err := parseMutation(data)
	if err != nil {
		return nil, err
	}
	t := &Template{mutation: m}
	for i := range m.changes {
		c := &m.changes[i]
		if t.findCells(&c.operand); c.operand.kind != cell {
			if err := c.checkOperand(&c.operand); err != nil {
				return nil, c.fail(err)
			}
		}
	}
	return t, nil
}

func (t *Template) findCells(v *Value) {
	switch {
	case v.kind == text:
		f := NewField(string(v.text))
		i := slices.IndexFunc(t.fields, func(s source) bool { return s.Field == f })
		if i < 0 {
			i, t.fields, t.columns = len(t.fields), append(t.fields, source{f, len(t.columns)}), append(t.columns, f.Columns()...)
		}
		*v = Value{kind: cell, n: int64(i)}
	case len(v.names) == 1 && v.names[0] == "$literal":
		*v = v.items[0]
	default:
		for i := range v.items {
			t.findCells(&v.items[i])
		}
	}
}

// Columns returns the names of the columns that t reads.
func (t *Template) Columns() []string { return t.columns }

// Fields returns the values of an event that t reads.
func (t *Template) Fields() (fields []Field) {
	for _, s := range t.fields {
		fields = append(fields, s.Field)
	}
	return fields
}

// Apply changes doc by one row, unless t's condition fails on it. It takes the values of each
// of Columns, in order. A change whose operand is a null column is left out, as SQL's
// sum leaves out nulls. The document comes to alias the values, and after an error must be thrown away.
func (t *Template) Apply(doc *Value, values []column.Values, row int) (applied bool, err error) {
	m := t.mutation
	if m.condition != nil && !m.condition.Holds(doc) {
		return false, nil
	}
	for i := range m.changes {
		c, x := &m.changes[i], Value{}
		if err := t.fill(&x, &c.operand, values, row); err != nil {
			return false, c.fail(err)
		}
		if x.kind == null && c.operand.kind == cell {
			continue
		}
		if err := c.checkOperand(&x); err != nil {
			return false, c.fail(err)
		}
		if err := c.apply(doc, &x); err != nil {
			return false, err
		}
	}
	m.remove(doc)
	return true, nil
}

// fill makes v, which is null, an operand with a row's values in place of its cells.
func (t *Template) fill(v, operand *Value, values []column.Values, row int) (err error) {
	if operand.kind != cell {
		*v = *operand
		if len(operand.items) > 0 {
			v.items = make([]Value, len(operand.items))
		}
		for i := 0; i < len(v.items) && err == nil; i++ {
			err = t.fill(&v.items[i], &operand.items[i], values, row)
		}
		return err
	}
	f := &t.fields[operand.n]
	c, slot := values[f.column].At(row)
	if c == nil && f.root != "" {
		if c, slot = values[f.column+1].At(row); c != nil && f.path != "" {
			return v.find(f.Field, c, slot)
		}
	}
	switch row := slot; {
	case c == nil:
	case c.Type.IsInteger():
		v.kind, v.n = integer, c.Ints[row]
	case c.Type == column.Float64:
		x := c.Floats[row]
		if math.IsNaN(x) || math.IsInf(x, 0) {
			return fmt.Errorf("%w: %v", errNotFinite, x)
		}
		v.kind, v.n = float, int64(math.Float64bits(x))
	case c.Type == column.Bool:
		v.kind, v.n = boolean, c.Ints[row]
	case c.Type == column.String:
		v.kind, v.text = text, c.Bytes(row)
	case c.Type == column.JSON:
		*v, err = Parse(c.Bytes(row))
	default:
		v.kind, v.text = text, c.AppendText(nil, row)
	}
	return err
}

// find makes v, which is null, what a field's path leads to in a value of its root.
func (v *Value) find(f Field, root *column.Vector, slot int) (err error) {
	if !root.Type.IsText() {
		return nil
	}
	if r := f.find(string(root.Bytes(slot)), root.Type); r.Exists() {
		*v, err = Parse([]byte(r.Raw))
	}
	return err
}

var errNotFinite = errors.New("JSON has no such number")
