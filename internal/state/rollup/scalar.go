package rollup

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"math/big"

	"github.com/hotfootdb/hotfoot/column"
)

// scalar is a value with its type, which is zero for null and never Int32.
type scalar struct {
	t column.Type
	column.Scalar
}

func integer(n int64) scalar { return scalar{column.Int64, column.Scalar{Int: n}} }
func float(x float64) scalar { return scalar{column.Float64, column.Scalar{Float: x}} }

func widest(t column.Type) column.Type {
	if t == column.Int32 {
		return column.Int64
	}
	return t
}

func isNumber(t column.Type) bool { return t.IsInteger() || t == column.Float64 }

// scalarAt returns a row that is not null.
func scalarAt(v *column.Vector, row int) scalar {
	switch {
	case v.Type.IsText():
		return scalar{v.Type, column.Scalar{Bytes: v.Bytes(row)}}
	case v.Type == column.Float64:
		return float(v.Floats[row])
	}
	return scalar{widest(v.Type), column.Scalar{Int: v.Ints[row]}}
}

// canonical gives equal numbers one form, so that a group stays one when its column widens.
func (s scalar) canonical() scalar {
	switch x := s.Float; {
	case s.t != column.Float64:
	case math.IsNaN(x):
		return float(math.NaN())
	case x >= -(1<<63) && x < 1<<63 && x == math.Trunc(x):
		return integer(int64(x))
	}
	return s
}

// compare orders two numbers, or two values of one type. As in SQL, NaN is the greatest.
func (s scalar) compare(other scalar) int {
	switch {
	case s.t.IsText():
		return bytes.Compare(s.Bytes, other.Bytes)
	case math.IsNaN(s.Float) || math.IsNaN(other.Float):
		return cmp.Compare(other.Float, s.Float)
	case s.t == other.t:
		return s.Compare(other.Scalar)
	case s.t == column.Int64:
		return new(big.Float).SetInt64(s.Int).Cmp(big.NewFloat(other.Float))
	}
	return -other.compare(s)
}

// field describes the narrowest column that holds s.
func (s scalar) field() column.Field {
	x := float64(s.Int)
	return column.Field{Type: s.t, Inexact: s.t == column.Int64 && (x >= 1<<63 || int64(x) != s.Int)}
}

func (s scalar) append(dst []byte) []byte {
	switch dst = append(dst, byte(s.t)); {
	case s.t == 0:
		return dst
	case s.t.IsText():
		return appendSized(dst, s.Bytes)
	case s.t == column.Float64:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(s.Float))
	}
	return binary.AppendVarint(dst, s.Int)
}

func appendSized(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

var errDamaged = errors.New("a stored group is damaged")

// decoder reads what is stored. Past the end it gives nulls and zeros.
type decoder struct {
	rest    []byte
	damaged bool
}

func (d *decoder) take(n uint64) (b []byte) {
	if n > uint64(len(d.rest)) {
		d.rest, d.damaged = nil, true
		return make([]byte, 8)
	}
	b, d.rest = d.rest[:n], d.rest[n:]
	return b
}

func (d *decoder) uvarint() uint64 {
	x, n := binary.Uvarint(d.rest)
	d.take(uint64(cmp.Or(n, -1)))
	return x
}

func (d *decoder) sized() []byte { return d.take(d.uvarint()) }

func (d *decoder) scalar() (s scalar) {
	if len(d.rest) == 0 {
		return s
	}
	switch s.t, d.rest = column.Type(d.rest[0]), d.rest[1:]; {
	case s.t == 0:
	case s.t.IsText():
		s.Bytes = d.sized()
	case s.t == column.Float64:
		s.Float = math.Float64frombits(binary.LittleEndian.Uint64(d.take(8)))
	default:
		zigzag := d.uvarint()
		s.Int = int64(zigzag>>1) ^ -int64(zigzag&1)
	}
	return s
}

// note makes sure that one of o's columns can hold the values of a field. As in an event table, a column
// widens where no value changes, and otherwise gets a sibling.
func (o *output) note(f column.Field) {
	f.Name, f.Type = "", widest(f.Type)
	for i := range o.Types {
		if wide, ok := column.Widen(o.Types[i], f); ok {
			o.Types[i] = wide
			return
		}
	}
	o.Types = append(o.Types, f)
}

// place returns which of some columns holds s, and s in its type.
func (s scalar) place(types column.Schema) (int, scalar) {
	for i := range types {
		if t := types[i].Type; t == s.t {
			return i, s
		} else if t == column.Float64 && s.t == column.Int64 && !s.field().Inexact {
			return i, float(float64(s.Int))
		}
	}
	return -1, s
}
