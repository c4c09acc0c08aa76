// Package cell holds what the formats share: exact numbers and decimals, the
// coding of repeated text, and the bounds on a batch.
package cell

import (
	"bytes"

	"github.com/zeebo/xxh3"

	"github.com/hotfootdb/hotfoot/column"
)

// A reader ends a batch at the first of these bounds, which keep it near the processor's cache.
const (
	BatchRows  = 32 << 10
	BatchBytes = 2 << 20
	BatchCells = 1 << 20
)

const (
	// ColumnBytes is about what a reader of Parquet or ORC needs for each column, besides its pages and dictionaries.
	ColumnBytes = 8 << 10
	// MaxRowBytes bounds the text of one row, which a reader must hold whole.
	MaxRowBytes = 32 << 20
	// MaxColumns bounds the columns of a batch. It is above a table's default
	// limit, since that can be raised and a static schema leaves columns out.
	MaxColumns = 10 * column.MaxColumns
)

// Interner gives repeated text one dictionary entry. It remembers only recent
// values, so unique text costs no memory. It checks each hit against the
// dictionary, and so stays right when that is cut short or reset.
type Interner struct {
	recent *[2048]uint32 // by the hash of a text: eight more bits of that hash, then its code
	debt   int           // the misses that hits have not paid for
	rest   int           // the values to add without a look
}

const (
	// internAfter spares the cost of the table to small batches, and to each of thousands of sparse columns.
	internAfter = 128
	// A hit pays for hitWorth misses. At maxDebt the texts are taken for ids, and the next restValues are not hashed.
	hitWorth, maxDebt, restValues = 8, 512, 8 << 10
)

// Append adds a row of text to v.
func (in *Interner) Append(v *column.Vector, text []byte) {
	if in.rest > 0 || in.recent == nil && len(v.Codes) < internAfter {
		in.rest = max(in.rest-1, 0)
		v.AppendCode(v.Dict.Add(text))
		return
	}
	if in.recent == nil {
		in.recent = new([2048]uint32)
	}
	const codeMask = 1<<24 - 1
	hash := uint32(xxh3.Hash(text))
	slot, tag := &in.recent[hash%uint32(len(in.recent))], hash&^codeMask
	code := *slot ^ tag // past any dictionary unless the tags match
	if int(code) < v.Dict.Len() && bytes.Equal(v.Dict.At(code), text) {
		in.debt = max(in.debt-hitWorth, 0)
	} else {
		code = v.Dict.Add(text)
		*slot = tag | code&codeMask
		if in.debt++; in.debt == maxDebt {
			in.debt, in.rest = 0, restValues
		}
	}
	v.AppendCode(code)
}

// MaxIdleBytes is the most memory that a reader keeps in a pool.
const MaxIdleBytes = 8 << 20

// Held returns the memory of in.
func (in *Interner) Held() int {
	if in.recent == nil {
		return 0
	}
	return 4 * len(in.recent)
}

// Held returns the memory that a reader has for a column, spare capacity included.
func Held(c *column.Column) int {
	const structs = 512
	return structs + cap(c.Dict.Data) + cap(c.Nulls) + 4*(cap(c.At)+cap(c.Codes)+cap(c.Dict.Offsets)) + 8*(cap(c.Ints)+cap(c.Floats))
}

// Oversized reports whether v holds much more memory than its contents need, and so is not worth reusing.
func Oversized(v *column.Vector) bool {
	held := cap(v.Dict.Data) + 8*(cap(v.Ints)+cap(v.Floats)+cap(v.Codes))
	return held > 4*v.Size()+1024
}
