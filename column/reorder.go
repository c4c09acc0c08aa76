package column

import (
	"math/bits"
	"slices"
)

// Reorderer puts the rows of columns in one order, a column at a time and in memory that it reuses. It reads each from
// end to end and sends every value to its place, since fetching them in their new order would miss the processor's cache.
type Reorderer struct {
	places []int32 // where each row goes
	out    Column
	dict   Dict

	// A sparse value's new slot is the number of the column's values that go before it, which is counted in a set of bits.
	taken         []uint64
	before, slots []int32 // the bits set in the earlier words; where each slot goes
}

// Start sets the order, which has every row once: row order[i] is to become row i.
func (r *Reorderer) Start(order []int32) {
	r.places, r.out.Dict = resized(r.places, len(order)), Dict{}
	for to, from := range order {
		r.places[from] = int32(to)
	}
}

// Column returns c in the new order, valid until the next call. The cost of a sparse one follows its values far more than the rows.
func (r *Reorderer) Column(c *Column) *Column {
	out, places := &r.out, r.places
	if out.Name, out.Sparse, out.At = c.Name, c.Sparse, out.At[:0]; c.Sparse {
		places = r.placeSlots(c.At)
	}
	out.Type, out.MayBeTime, out.Dict = c.Type, c.MayBeTime, c.sharedDict()
	out.Nulls, out.Ints, out.Floats = send(out.Nulls, c.Nulls, places), send(out.Ints, c.Ints, places), send(out.Floats, c.Floats, places)
	if r.sendText(&c.Vector, places) {
		out.Codes, out.Dict = resized(out.Codes, len(places)), r.dict
		for i := range out.Codes {
			out.Codes[i] = uint32(i)
		}
	} else {
		out.Codes = send(out.Codes, c.Codes, places)
	}
	return out
}

// placeSlots fills r.out.At for the values at some rows, and returns the new slot of each.
func (r *Reorderer) placeSlots(rows []int32) []int32 {
	words := len(r.places)/64 + 1
	r.taken, r.before, r.slots, r.out.At = resized(r.taken, words), resized(r.before, words), resized(r.slots, len(rows)), resized(r.out.At, len(rows))
	clear(r.taken)
	for slot, row := range rows {
		to := r.places[row]
		r.taken[uint32(to)/64] |= 1 << (uint32(to) % 64)
		r.slots[slot] = to
	}
	sum := 0
	for word, set := range r.taken {
		r.before[word], sum = int32(sum), sum+bits.OnesCount64(set)
	}
	for slot, to := range r.slots {
		rank := r.before[uint32(to)/64] + int32(bits.OnesCount64(r.taken[uint32(to)/64]&(1<<(uint32(to)%64)-1)))
		r.slots[slot], r.out.At[rank] = rank, to
	}
	return r.slots
}

// sendText gives r.dict an entry for each slot, if the texts are many, short and mostly distinct. Others are cheap to read where they are.
func (r *Reorderer) sendText(v *Vector, places []int32) bool {
	const cachedBytes, shortText = 256 << 10, 64
	if size := len(v.Dict.Data); size <= cachedBytes || size > shortText*len(v.Codes) || v.Dict.Len() < len(v.Codes)*3/4 {
		return false
	}
	from, offsets, size := v.Dict.Offsets, resized(r.dict.Offsets, len(places)+1), 0
	for slot, code := range v.Codes {
		n := from[code+1] - from[code]
		offsets[places[slot]+1], size = n, size+int(n)
	}
	if r.dict.Offsets = offsets; size > 2*len(v.Dict.Data) { // many rows share a long text
		return false
	}
	sum := uint32(0)
	offsets[0] = 0
	for i, n := range offsets {
		sum += n
		offsets[i] = sum
	}
	data := resized(r.dict.Data, size)
	for slot, code := range v.Codes {
		copy(data[offsets[places[slot]]:], v.Dict.Data[from[code]:from[code+1]])
	}
	r.dict.Data = data
	return true
}

func send[T any](dst, src []T, places []int32) []T {
	dst = resized(dst, len(src))
	scatter(dst, src, places, 0)
	return dst
}

func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// ReorderSparse makes row order[i] of each sparse column its row i. It writes no memory that a column had.
func ReorderSparse(columns []Column, order []int32) {
	var r Reorderer
	for i := range columns {
		if c := &columns[i]; c.Sparse {
			if r.places == nil {
				r.Start(order)
			}
			*c = *r.Column(c)
			r.out, r.dict = Column{}, Dict{}
		}
	}
}
