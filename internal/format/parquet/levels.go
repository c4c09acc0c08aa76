package parquet

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"
)

// Null flags are read eight to a word, since a wide table is mostly made of them.
const eightNulls = 0x0101010101010101

// bitsToBytes moves each bit of b to the low bit of a byte of its own.
func bitsToBytes(b byte) uint64 {
	return (uint64(b)*eightNulls&0x8040201008040201 + 0x7f7f7f7f7f7f7f7f) >> 7 & eightNulls
}

// setNulls sets each flag from a flat column's definition level, which is 0 or 1.
func setNulls(nulls []bool, defs []byte) {
	flags, row := unsafecast.Slice[byte](nulls), 0
	for ; row+8 <= len(flags); row += 8 {
		binary.LittleEndian.PutUint64(flags[row:], binary.LittleEndian.Uint64(defs[row:])^eightNulls)
	}
	for ; row < len(nulls); row++ {
		nulls[row] = defs[row] == 0
	}
}

// spread moves the values from at onwards to the present ones among that many rows, and puts zeros between them.
func spread[T any](values *[]T, at, rows int, present []int32) {
	var zero T
	clear(extend(values, rows-len(present)))
	out := (*values)[at:]
	for i, row := range slices.Backward(present) {
		x := out[i]
		out[i] = zero
		out[row] = x
	}
}

// appendDefined appends the rows, counted from first, whose slots of a flat column have a value. With no levels, all have.
func appendDefined(dst []int32, defs []byte, first, slots int) []int32 {
	slot := 0
	for ; slot+8 <= len(defs); slot += 8 {
		for word := binary.LittleEndian.Uint64(defs[slot:]); word != 0; word &= word - 1 {
			dst = append(dst, int32(first+slot+bits.TrailingZeros64(word)/8))
		}
	}
	for ; slot < slots; slot++ {
		if defs == nil || defs[slot] != 0 {
			dst = append(dst, int32(first+slot))
		}
	}
	return dst
}

// appendLevelRun appends the definition levels of rows that are all present or all null.
func appendLevelRun(dst []byte, rows int, present bool) []byte {
	at := len(dst)
	dst = append(binary.AppendUvarint(append(dst, 0, 0, 0, 0), uint64(rows)<<1), 0)
	if present {
		dst[len(dst)-1] = 1
	}
	binary.LittleEndian.PutUint32(dst[at:], uint32(len(dst)-at-4))
	return dst
}

// appendLevelBits appends the definition levels of rows [from, to), of which those in present have
// values, as one bit-packed run. It leaves any pattern in them to compression.
func appendLevelBits(dst []byte, present []int32, from, to int) []byte {
	at, size := len(dst), (to-from+7)/8
	dst = binary.AppendUvarint(append(dst, 0, 0, 0, 0), uint64(size)<<1|1)
	packed := extend(&dst, size)
	clear(packed)
	for _, row := range present {
		bit := int(row) - from
		packed[bit>>3] |= 1 << (bit & 7)
	}
	binary.LittleEndian.PutUint32(dst[at:], uint32(len(dst)-at-4))
	return dst
}

// isScattered reports whether the levels of that many rows are one block's worth, and the present ones are few but lie all over.
// Where they are fewer still, or in runs, a search for matches is quick and gains much.
func isScattered(present []int32, rows int) bool {
	if rows < 8*4*tinyPage || rows > 8*blockBytes/2 || len(present) > rows/8 {
		return false
	}
	runs := 0
	for i := 1; i < len(present); i++ {
		runs += int(min(present[i]-present[i-1]-1, 1))
	}
	return runs >= max(rows/128, len(present)/2)
}
