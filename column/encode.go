package column

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"sync"
)

// AppendBatch appends the binary form of b that the write-ahead log stores; docs/formats.md
// draws it. It is built for speed: no value is hashed or compressed.
func AppendBatch(dst []byte, b *Batch) []byte {
	scratch := scratchColumns.Get().(*Column)
	defer scratchColumns.Put(scratch)
	dst = binary.AppendUvarint(dst, uint64(b.Rows))
	dst = binary.AppendUvarint(dst, uint64(len(b.Columns)))
	for i := range b.Columns {
		c := b.Columns[i].WithoutNulls(scratch)
		dst = binary.AppendUvarint(dst, uint64(len(c.Name)))
		if dst = append(append(dst, c.Name...), byte(c.Type)); b.Columns[i].MayBeTime {
			dst[len(dst)-1] |= mayBeTimeBit
		}
		if dst = binary.AppendUvarint(dst, uint64(c.Len())); c.Len() < b.Rows {
			dst = appendPacked(dst, c.At)
		}
		dst = appendValues(dst, &c.Vector)
	}
	scratch.Dict = Dict{} // it is b's
	return dst
}

// mayBeTimeBit is set in a column's type for Vector.MayBeTime. Fit clears that, so only a row that is set aside has it.
const mayBeTimeBit = 0x40

var scratchColumns = sync.Pool{New: func() any { return new(Column) }}

func appendValues(dst []byte, v *Vector) []byte {
	switch {
	case v.Type.IsText():
		dict := v.Dict
		if dict.Len() == 0 {
			dict = Dict{Offsets: []uint32{0}}
		}
		dst = binary.AppendUvarint(dst, uint64(dict.Len()))
		dst = append(appendWithin(dst, dict.Offsets, 0, dict.Offsets[dict.Len()]), dict.Data[:dict.Offsets[dict.Len()]]...)
		return appendPacked(dst, v.Codes)
	case v.Type == Float64:
		dst = slices.Grow(dst, 8*len(v.Floats))
		for _, x := range v.Floats {
			dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(x))
		}
		return dst
	}
	return appendPacked(dst, v.Ints)
}

type integer interface{ int32 | uint32 | int64 }

// appendPacked appends the least value, a width, and each value's distance from the least in that many bytes.
func appendPacked[T integer](dst []byte, values []T) []byte {
	if len(values) == 0 {
		return dst
	}
	least, most := bounds(values)
	return appendWithin(dst, values, least, most)
}

// appendWithin is appendPacked for some values whose bounds are known.
func appendWithin[T integer](dst []byte, values []T, least, most T) []byte {
	width := (bits.Len64(uint64(int64(most)-int64(least))) + 7) / 8
	dst = append(binary.AppendVarint(dst, int64(least)), byte(width))
	at, size := len(dst), width*len(values)
	dst = slices.Grow(dst, size+8) // each store is of eight bytes, and the next overwrites the excess
	out := dst[at : at+size+8]
	if width == 1 {
		for i, x := range values[:len(out)-8] {
			out[i] = byte(x - least)
		}
		return dst[:at+size]
	}
	for i, x := range values {
		binary.LittleEndian.PutUint64(out[i*width:i*width+8], uint64(int64(x)-int64(least)))
	}
	return dst[:at+size]
}
