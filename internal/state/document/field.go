package document

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hotfootdb/hotfoot/column"
)

// Field names a value of an event: a column, or a path into the JSON that a column holds, as in ctx.user.
// A column's name may itself have dots, so an event's value under the whole name comes first.
type Field struct {
	name string
	root string // the column in which the path starts; empty if the name is no path
	path string // the rest, as gjson spells it; empty if the name only quotes the column
}

// NewField takes any name. One that cannot be read as a path is that of a column.
func NewField(name string) Field {
	p, err := parsePath(name)
	if err != nil || p[0].name == name || slices.Contains(p, step{index: anyElement}) {
		return Field{name: name}
	}
	var steps []string
	for _, s := range p[1:] {
		if s.index == byName {
			steps = append(steps, gjson.Escape(s.name))
		} else {
			steps = append(steps, strconv.Itoa(s.index))
		}
	}
	return Field{name: name, root: p[0].name, path: strings.Join(steps, ".")}
}

func (f Field) String() string { return f.name }

// Columns returns the names of the columns in which the value may be.
func (f Field) Columns() []string {
	if f.root == "" {
		return []string{f.name}
	}
	return []string{f.name, f.root}
}

// In reports whether a table with a static schema can have the value.
func (f Field) In(static column.Schema) bool {
	i := static.Index(f.root)
	return static.Index(f.name) >= 0 || i >= 0 && (f.path == "" || static[i].Type.IsText())
}

// find returns what the path leads to in a value of the root. A string column is read too, since
// an object that is sent to one is kept as its text.
func (f Field) find(text string, t column.Type) gjson.Result {
	if t == column.String && (!strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") || !isJSON(text)) {
		return gjson.Result{}
	}
	return gjson.Get(text, f.path)
}

func isJSON(text string) bool {
	v := column.Vector{Type: column.String}
	v.AppendString(text)
	_, bad := column.Convert(&v, column.JSON)
	return len(bad) == 0
}

// Values returns the field's values in a batch, with a column for each type among them. It searches each distinct text once.
func (f Field) Values(b *column.Batch) column.Values {
	values := b.Values(f.name)
	if f.root == "" {
		return values
	}
	for _, c := range b.Values(f.root) {
		if f.path == "" {
			values = append(values, c)
		} else if c.Type.IsText() {
			values = append(values, f.extract(c)...)
		}
	}
	return values
}

func (f Field) extract(c *column.Column) (values column.Values) {
	used := column.Vector{Type: c.Type}
	used.Append(&c.Vector)                   // which leaves out most entries that no row has
	var found [column.JSON + 1]column.Vector // by type, with a slot for each entry
	text, entries := string(used.Dict.Data), used.Dict.Len()
	for entry := range entries {
		r := f.find(text[used.Dict.Offsets[entry]:used.Dict.Offsets[entry+1]], c.Type)
		t, n := typeOf(r)
		if t == 0 {
			continue
		}
		v := &found[t]
		v.Type = t
		switch v.AppendNulls(entry - v.Len()); t {
		case column.String:
			v.AppendString(r.Str)
		case column.JSON:
			v.AppendString(r.Raw)
		case column.Float64:
			v.AppendFloat(r.Num)
		default:
			v.AppendInt(n)
		}
	}
	slots := make([]int32, used.Len())
	for row, code := range used.Codes {
		if slots[row] = int32(code); used.IsNull(row) {
			slots[row] = int32(entries)
		}
	}
	for t := range found {
		if v := &found[t]; v.Type != 0 {
			v.AppendNulls(entries + 1 - v.Len())
			values = append(values, &column.Column{Name: f.name, Vector: v.Take(slots), Sparse: c.Sparse, At: c.At})
		}
	}
	return values
}

// typeOf returns the type that holds a JSON value, or zero for null, and the value itself if it is an integer or a boolean.
func typeOf(r gjson.Result) (column.Type, int64) {
	switch r.Type {
	case gjson.Null:
		return 0, 0
	case gjson.String:
		return column.String, 0
	case gjson.True, gjson.False:
		return column.Bool, r.Int()
	case gjson.Number:
		var v Value
		(&parser{data: []byte(r.Raw)}).number(&v)
		if v.kind == integer {
			return column.Int64, v.n
		} else if !v.wide() {
			return column.Float64, 0
		}
	}
	return column.JSON, 0
}

// Key says how an event's key is made. It is safe for concurrent use.
type Key struct{ Fields []Field }

// NewKey returns the key that is made of some fields.
func NewKey(names ...string) *Key {
	k := &Key{}
	for _, name := range names {
		k.Fields = append(k.Fields, NewField(name))
	}
	return k
}

// Columns returns the names of the columns that k reads.
func (k *Key) Columns() (names []string) {
	for _, f := range k.Fields {
		names = append(names, f.Columns()...)
	}
	return names
}

// Values returns the keys of a batch's events. A key of several fields is their texts with colons between, and null if
// any is. In all but the last, a backslash goes before each colon or backslash, so that different values never share a key.
func (k *Key) Values(b *column.Batch) column.Values {
	parts := make([]column.Values, len(k.Fields))
	for i, f := range k.Fields {
		parts[i] = f.Values(b)
	}
	if len(parts) == 1 {
		return parts[0]
	}
	const short = 64 // a longer key is kept once, since many rows may share a long text
	keys, long := &column.Column{Vector: column.Vector{Type: column.String}}, map[string]uint32{}
	var key, text []byte
rows:
	for row := range b.Rows {
		key = key[:0]
		for i, part := range parts {
			v, slot := part.At(row)
			if v == nil {
				keys.AppendNulls(1)
				continue rows
			} else if i == len(parts)-1 {
				key = v.AppendText(key, slot)
				break
			}
			text = v.AppendText(text[:0], slot)
			for _, c := range text {
				if c == ':' || c == '\\' {
					key = append(key, '\\')
				}
				key = append(key, c)
			}
			key = append(key, ':')
		}
		if len(key) <= short {
			keys.AppendBytes(key)
		} else if code, ok := long[string(key)]; ok {
			keys.AppendCode(code)
		} else {
			keys.AppendBytes(key)
			long[string(key)] = keys.Codes[row]
		}
	}
	return column.Values{keys}
}
