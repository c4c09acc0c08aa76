package subscribe

import (
	"slices"
	"strconv"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
)

// where admits the rows in which each of some names has a value, in whichever column of its family. Values are compared
// as they are printed, and numbers however they are spelled, so a filter means the same before and after its column widens.
type where map[string]string

func (w where) names(col string) bool {
	for name := range w {
		if column.BelongsTo(col, name) {
			return true
		}
	}
	return false
}

// scan returns a scan whose first column is the position. It leaves out some of the rows that w does not admit.
func (w where) scan(from, to int64, columns column.Schema) storage.Scan {
	q := storage.Scan{From: from, To: to, Sparse: true, Columns: append(column.Schema{{Name: column.PositionName, Type: column.Int64}}, columns...)}
	for name, value := range w {
		if family := columns.Family(name); len(family) == 1 && family[0].Type == column.String {
			point := column.Point(column.Scalar{Bytes: []byte(value)})
			q.Filter = append(q.Filter, column.Domain{Column: family[0].Name, Type: column.String, Ranges: []column.Range{point}})
		}
	}
	return q
}

// choose returns the rows of b that w admits.
func (w where) choose(b *column.Batch) []int32 {
	rows := column.Sequence(nil, b.Rows)
	var text []byte
	for name, value := range w {
		values, number := b.Values(name), asPrinted(value)
		rows = slices.DeleteFunc(rows, func(row int32) bool {
			v, slot := values.At(int(row))
			if v == nil {
				return true
			}
			if text = v.AppendText(text[:0], slot); v.Type.IsInteger() || v.Type == column.Float64 {
				return string(text) != number
			}
			return string(text) != value
		})
	}
	return rows
}

// asPrinted spells a number as a column prints it, such as 2.5 for 2.50. Other text stays as it is.
func asPrinted(number string) string {
	if n, err := strconv.ParseInt(number, 10, 64); err == nil {
		return strconv.FormatInt(n, 10)
	}
	x, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return number
	}
	return string((&column.Vector{Type: column.Float64, Floats: []float64{x}}).AppendText(nil, 0))
}
