package column

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
)

// Order returns the rows 0 to n-1 sorted by the keys, the first key first. Nulls come
// first, and equal rows keep their order.
func Order(n int, keys ...*Vector) []int32 {
	s := sorter{order: Sequence(nil, n), spare: make([]int32, n), keys: make([]uint64, n)}
	for _, v := range slices.Backward(keys) {
		v.sortKeys(s.keys)
		s.sort()
		if v.HasNulls() {
			for row, null := range v.flags() {
				s.keys[row] = uint64(1 - null)
			}
			s.sort()
		}
	}
	return s.order
}

// sorter is a stable radix sort. Keys near each other, such as times and ranks, take one or two passes.
type sorter struct {
	order, spare []int32
	keys         []uint64 // by row
}

func (s *sorter) sort() {
	if len(s.keys) == 0 {
		return
	}
	least, most := s.keys[0], s.keys[0]
	for _, key := range s.keys {
		least, most = min(least, key), max(most, key)
	}
	const maxDigit = 11
	width := bits.Len64(most - least)
	passes := (width + maxDigit - 1) / maxDigit
	for pass := range passes {
		digit := (width + passes - 1) / passes // no more buckets than the keys need, since each is a place to write to
		shift, mask := uint(pass*digit)%64, (uint64(1)<<digit-1)%(1<<maxDigit)
		var starts [1 << maxDigit]int32
		keys, spare := s.keys, s.spare
		for _, key := range keys {
			starts[(key-least)>>shift&mask]++
		}
		var sum int32
		for i, count := range starts[:mask+1] {
			starts[i], sum = sum, sum+count
		}
		for _, row := range s.order {
			at := &starts[(keys[row]-least)>>shift&mask]
			spare[*at] = row
			*at++
		}
		s.order, s.spare = s.spare, s.order
	}
}

// sortKeys fills keys with numbers that order as v's values do.
func (v *Vector) sortKeys(keys []uint64) {
	const sign = 1 << 63
	for row, x := range v.Ints {
		keys[row] = uint64(x) ^ sign
	}
	for row, x := range v.Floats {
		if keys[row] = math.Float64bits(x) ^ sign; math.Signbit(x) {
			keys[row] = ^math.Float64bits(x)
		}
	}
	if !v.Type.IsText() {
		return
	}
	ranks := v.Dict.ranks()
	for row, code := range v.Codes {
		keys[row] = ranks[code]
		if v.IsNull(row) {
			keys[row] = 0 // its code is arbitrary
		}
	}
}

// ranks returns each entry's place among the distinct entries.
func (d *Dict) ranks() []uint64 {
	// Sorting on the first bytes as a number leaves only short runs to compare in full.
	n, shared := d.Len(), d.sharedPrefix()
	s := sorter{order: Sequence(nil, n), spare: make([]int32, n), keys: make([]uint64, n)}
	for code := range s.keys {
		var head [8]byte
		copy(head[:], d.At(uint32(code))[shared:])
		for _, c := range head {
			s.keys[code] = s.keys[code]<<8 | uint64(c)
		}
	}
	s.sort()
	compare := func(a, b int32) int { return bytes.Compare(d.At(uint32(a)), d.At(uint32(b))) }
	ranks, rank := make([]uint64, n), uint64(0)
	for rest := s.order; len(rest) > 0; {
		size := 1
		for size < len(rest) && s.keys[rest[size]] == s.keys[rest[0]] {
			size++
		}
		run := rest[:size]
		slices.SortFunc(run, compare)
		for i, code := range run {
			if i == 0 || compare(run[i-1], code) != 0 {
				rank++
			}
			ranks[code] = rank
		}
		rest = rest[size:]
	}
	return ranks
}

// sharedPrefix returns how many bytes every entry begins with in common.
func (d *Dict) sharedPrefix() int {
	if d.Len() == 0 {
		return 0
	}
	prefix := d.At(0)
	for code := range uint32(d.Len()) {
		text := d.At(code)
		for prefix = prefix[:min(len(prefix), len(text))]; !bytes.HasPrefix(text, prefix); {
			prefix = prefix[:len(prefix)/2] // any shared prefix will do, and halving finds one soon
		}
	}
	return len(prefix)
}
