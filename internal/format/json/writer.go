package json

import (
	"encoding/binary"
	"io"
	"maps"
	"math"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// AppendRow appends a row as an object on one line. Nulls are left out.
func AppendRow(dst []byte, b *column.Batch, row int) []byte {
	dst = append(dst, '{')
	empty := len(dst)
	for i := range b.Columns {
		c := &b.Columns[i]
		slot, ok := c.Slot(row)
		if !ok {
			continue
		}
		if len(dst) > empty {
			dst = append(dst, ',')
		}
		dst = AppendValue(append(AppendString(dst, c.Name), ':'), &c.Vector, slot)
	}
	return append(dst, '}')
}

// AppendMap is AppendRow for a row as Batch.Row gives it. Its names are in order.
func AppendMap(dst []byte, row column.Row) []byte {
	v := scratchVectors.Get().(*column.Vector)
	defer scratchVectors.Put(v)
	names := slices.AppendSeq(make([]string, 0, 32), maps.Keys(row))
	slices.Sort(names)
	dst = append(dst, '{')
	for i, name := range names {
		if i > 0 {
			dst = append(dst, ',')
		}
		v.Reset(column.TypeOf(row[name]))
		v.AppendValue(row[name])
		dst = AppendValue(append(AppendString(dst, name), ':'), v, 0)
	}
	return append(dst, '}')
}

var scratchVectors = sync.Pool{New: func() any { return new(column.Vector) }}

// Encoder is AppendRow for many rows of one batch. It quotes each name once, and spends nothing on the nulls of a sparse column.
type Encoder struct {
	batch  *column.Batch
	labels column.Dict // for each column: a comma, its name and a colon
	// The values of rows [from, to), row after row. Those of row from+i end at ends[i+1].
	from, to int
	values   []place
	ends     []int32
}

type place struct{ column, slot int32 }

// Reset starts on a batch, which must not change while its rows are appended.
func (e *Encoder) Reset(b *column.Batch) {
	e.batch, e.from, e.to = b, 0, 0
	e.labels.Reset()
	for i := range b.Columns {
		e.labels.Data = append(AppendString(append(e.labels.Data, ','), b.Columns[i].Name), ':')
		e.labels.End()
	}
}

// AppendRow appends a row. It is fastest for rows in order.
func (e *Encoder) AppendRow(dst []byte, row int) []byte {
	if row < e.from || row >= e.to {
		e.findValues(row)
	}
	start := len(dst)
	for _, at := range e.values[e.ends[row-e.from]:e.ends[row-e.from+1]] {
		dst = AppendValue(append(dst, e.labels.At(uint32(at.column))...), &e.batch.Columns[at.column].Vector, int(at.slot))
	}
	if len(dst) == start {
		return append(dst, "{}"...)
	}
	dst[start] = '{'
	return append(dst, '}')
}

// findValues sorts the values of some rows, from this one on, by row.
func (e *Encoder) findValues(from int) {
	const mostValues = 32 << 10
	b := e.batch
	e.from, e.to = from, min(b.Rows, from+max(mostValues*b.Rows/b.Cells(), 1))
	ends := append(e.ends[:0], make([]int32, e.to-from+2)...)
	e.eachValue(func(row int, _ place) { ends[row+2]++ })
	for i := range ends[1:] {
		ends[i+1] += ends[i]
	}
	values := slices.Grow(e.values[:0], int(ends[len(ends)-1]))[:ends[len(ends)-1]]
	e.eachValue(func(row int, at place) {
		values[ends[row+1]] = at
		ends[row+1]++
	})
	e.ends, e.values = ends, values
}

// eachValue visits the values of the current rows, a column at a time. It counts rows from the first.
func (e *Encoder) eachValue(visit func(row int, at place)) {
	for i := range e.batch.Columns {
		c, first, end := &e.batch.Columns[i], e.from, e.to
		if c.Sparse {
			first, _ = slices.BinarySearch(c.At, int32(e.from))
			end, _ = slices.BinarySearch(c.At, int32(e.to))
		}
		for slot := first; slot < end; slot++ {
			if !c.IsNull(slot) {
				visit(c.Row(slot)-e.from, place{int32(i), int32(slot)})
			}
		}
	}
}

// AppendValue appends one value, always as valid JSON on one line. Integers are exact, a timestamp
// is an RFC 3339 string, and NaN and the infinities are "NaN", "Infinity" and "-Infinity".
// A json value is embedded, or written as a string if it does not parse.
func AppendValue(dst []byte, v *column.Vector, row int) []byte {
	if v.IsNull(row) {
		return append(dst, "null"...)
	}
	switch v.Type {
	case column.String:
		text := v.Bytes(row)
		if skipPlain(text, 0) == len(text) && utf8.Valid(text) {
			return append(append(append(dst, '"'), text...), '"')
		}
		return AppendString(dst, text)
	case column.JSON:
		text := v.Bytes(row)
		if out, ok := appendCompact(dst, column.StrictJSON(text)); ok {
			return out
		}
		return AppendString(dst, text)
	case column.Timestamp:
		return append(v.AppendText(append(dst, '"'), row), '"')
	case column.Float64:
		switch x := v.Floats[row]; {
		case math.IsNaN(x):
			return append(dst, `"NaN"`...)
		case math.IsInf(x, 1):
			return append(dst, `"Infinity"`...)
		case math.IsInf(x, -1):
			return append(dst, `"-Infinity"`...)
		}
	}
	return v.AppendText(dst, row)
}

var escapeLetter = [utf8.RuneSelf]byte{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

// AppendString appends text as a JSON string. A byte that is not UTF-8 becomes the text \xNN.
func AppendString[T string | []byte](dst []byte, text T) []byte {
	return AppendStringUpTo(dst, text, math.MaxInt)
}

// AppendStringUpTo is AppendString that may leave out the rest once dst is longer than limit.
func AppendStringUpTo[T string | []byte](dst []byte, text T, limit int) []byte {
	text = text[:min(len(text), limit)] // with its quotes, what is cut is still too long
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	from := 0
	for i := skipASCII(text, 0); i < len(text); i = skipASCII(text, i+1) {
		c := text[i]
		if c >= utf8.RuneSelf {
			if _, size := utf8.DecodeRuneInString(string(text[i:min(i+utf8.UTFMax, len(text))])); size > 1 {
				i += size - 1
				continue
			}
		}
		if dst, from = append(dst, text[from:i]...), i+1; len(dst) > limit {
			return dst
		}
		switch {
		case c >= utf8.RuneSelf:
			dst = append(dst, '\\', '\\', 'x', hex[c>>4], hex[c&15])
		case escapeLetter[c] != 0:
			dst = append(dst, '\\', escapeLetter[c])
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, text[from:]...), '"')
}

// skipASCII returns the offset of the next byte that is not both plain and ASCII, or else len(text).
func skipASCII[T string | []byte](text T, i int) int {
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64([]byte(text[i : i+8]))
		if found := notPlain(word) | word&cell.Highs; found != 0 {
			return i + cell.First(found)
		}
	}
	for i < len(text) && text[i] < utf8.RuneSelf && plain[text[i]] {
		i++
	}
	return i
}

// Writer writes JSON Lines.
type Writer struct {
	w    io.Writer
	rows Encoder
	buf  []byte
}

// NewWriter returns a writer of one object a line, as AppendRow gives it.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w} }

// Write writes every row of a batch before it returns.
func (w *Writer) Write(b *column.Batch) error {
	const flushBytes = 64 << 10
	w.rows.Reset(b)
	defer w.rows.Reset(&column.Batch{})
	for row := 0; row < b.Rows; {
		for w.buf = w.buf[:0]; row < b.Rows && len(w.buf) < flushBytes; row++ {
			w.buf = append(w.rows.AppendRow(w.buf, row), '\n')
		}
		if _, err := w.w.Write(w.buf); err != nil {
			return err
		}
	}
	return nil
}

// Close does nothing, since JSON Lines has no footer. It leaves the underlying writer open.
func (w *Writer) Close() error { return nil }
