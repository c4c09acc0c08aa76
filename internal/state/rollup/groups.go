package rollup

import (
	"math"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
)

// numbering is a map with a small cache before it, since most words have just been seen.
type numbering struct {
	all    map[uint64]int32
	recent [1 << recentBits]numbered
}

type numbered struct {
	word   uint64
	number int32
	used   bool
}

const recentBits = 11

func (n *numbering) find(word uint64) (int32, bool) {
	const golden = 0x9e3779b97f4a7c15
	e := &n.recent[word*golden>>(64-recentBits)]
	if e.word != word || !e.used {
		e.word = word
		e.number, e.used = n.all[word]
	}
	return e.number, e.used
}

func (n *numbering) add(word uint64, number int32) int32 {
	if n.all == nil {
		n.all = map[uint64]int32{}
	}
	n.all[word] = number
	return number
}

// level divides groups further, by one more value. It numbers the groups in order of their first rows.
type level struct {
	values  []string // encoded; the first is null
	numbers map[string]int32
	words   [column.JSON + 1]*numbering // a shorter way to the numbers of values that are not text
	bytes   int                         // of values

	pairs   numbering
	members []member // for each group

	rows, codes []int32 // scratch: the number of the value in each row, and of each code or pair
	encoded     []byte
}

// member is a group of the level before, and a value.
type member struct{ parent, value int32 }

func newLevel() *level { return &level{values: []string{"\x00"}, numbers: map[string]int32{}} }

func (l *level) size() int { return l.bytes + 80*len(l.values) + 32*len(l.members) }

func (l *level) intern(s scalar) int32 {
	l.encoded = s.canonical().append(l.encoded[:0])
	number, ok := l.numbers[string(l.encoded)]
	if !ok {
		value := string(l.encoded)
		number, l.values, l.bytes = int32(len(l.values)), append(l.values, value), l.bytes+len(value)
		l.numbers[value] = number
	}
	return number
}

// divide replaces each row's group with its group at this level.
func (l *level) divide(groups []int32, by []*column.Vector) {
	l.rows = zeroed(l.rows, len(groups))
	for _, v := range by {
		if v.Type.IsText() {
			l.numberText(v)
		} else {
			l.numberWords(v)
		}
	}
	values, parents := len(l.values), int(slices.Max(groups))+1
	if parents*values > 2*len(groups) {
		for row, parent := range groups {
			groups[row] = l.group(member{parent, l.rows[row]})
		}
		return
	}
	l.codes = zeroed(l.codes, parents*values) // so few pairs are possible that each can have a place
	for row, parent := range groups {
		known := &l.codes[int(parent)*values+int(l.rows[row])]
		if *known == 0 {
			*known = l.group(member{parent, l.rows[row]}) + 1
		}
		groups[row] = *known - 1
	}
}

func (l *level) group(m member) int32 {
	word := uint64(m.parent)<<32 | uint64(m.value)
	group, known := l.pairs.find(word)
	if !known {
		group, l.members = l.pairs.add(word, int32(len(l.members))), append(l.members, m)
	}
	return group
}

// numberText looks each entry of the dictionary up once.
func (l *level) numberText(v *column.Vector) {
	first := slices.Min(v.Codes)
	l.codes = zeroed(l.codes, int(slices.Max(v.Codes)-first)+1)
	for row, code := range v.Codes {
		if v.IsNull(row) {
			continue
		}
		number := &l.codes[code-first]
		if *number == 0 {
			*number = l.intern(scalarAt(v, row))
		}
		l.rows[row] = *number
	}
}

func (l *level) numberWords(v *column.Vector) {
	if l.words[v.Type] == nil {
		l.words[v.Type] = &numbering{}
	}
	const unknown = -2
	words, last, number := l.words[v.Type], uint64(0), int32(unknown)
	for row := range v.Len() {
		if v.IsNull(row) {
			continue
		}
		var word uint64
		if v.Type == column.Float64 {
			word = math.Float64bits(v.Floats[row])
		} else {
			word = uint64(v.Ints[row])
		}
		if word != last || number == unknown {
			var known bool
			if number, known = words.find(word); !known {
				number = words.add(word, l.intern(scalarAt(v, row)))
			}
			last = word
		}
		l.rows[row] = number
	}
}

// zeroed returns n zeros in the memory of s.
func zeroed[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

// grown lengthens s to n with zeros.
func grown[T any](s []T, n int) []T { return append(s, make([]T, max(n-len(s), 0))...) }

// exclusive returns a name's columns so that a row has a value in at most one: the first that had it.
func exclusive(values column.Values) (vectors []*column.Vector) {
	for _, c := range values {
		v := &c.Vector
		if v.NullCount() == v.Len() {
			continue
		}
		if len(vectors) > 0 {
			v = new(v.Slice(0, v.Len()))
			v.Nulls = grown(slices.Clone(v.Nulls), v.Len())
		}
		for _, earlier := range vectors {
			for row := range v.Nulls {
				v.Nulls[row] = v.Nulls[row] || !earlier.IsNull(row)
			}
		}
		vectors = append(vectors, v)
	}
	return vectors
}
