package rollup

import (
	"bytes"
	"cmp"
	"math/big"
	"math/bits"
	"slices"

	"github.com/axiomhq/hyperloglog"
	"github.com/zeebo/xxh3"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
)

// total is one value of every group in a Delta.
//
// A value is stored as the scalars that a query shows, at most one for each of the value's columns.
// After a null come any more that are needed to add to it.
type total interface {
	// add takes the rows of v that are not null. groups has the group of each, from 0 up to n.
	add(v *column.Vector, groups []int32, n int)
	// merge appends what a group's stored value becomes, which for a new group is empty.
	merge(dst []byte, g *group, stored *decoder) ([]byte, error)
	size() int
}

func newTotal(a config.Aggregate) total {
	switch a.Func {
	case "count":
		return &count{all: a.Of == ""}
	case "sum", "avg":
		return &sum{average: a.Func == "avg"}
	case "min":
		return &extreme{sign: -1}
	case "max":
		return &extreme{sign: 1}
	}
	return &distinct{}
}

// at returns an item, or zero past the end.
func at[T any](s []T, i int32) (item T) {
	if int(i) < len(s) {
		return s[i]
	}
	return item
}

type count struct {
	all    bool
	values []int64
}

func (c *count) size() int { return 8 * len(c.values) }

func (c *count) add(v *column.Vector, groups []int32, n int) {
	c.values = grown(c.values, n)
	for row, group := range groups {
		if !v.IsNull(row) {
			c.values[group]++
		}
	}
}

func (c *count) merge(dst []byte, g *group, stored *decoder) ([]byte, error) {
	n := at(c.values, g.number)
	if c.all {
		n = g.events
	}
	return integer(stored.scalar().Int + n).append(dst), nil
}

// partial is a sum. Its integers are added in 128 bits, which no number of events can overflow.
type partial struct {
	high     int64
	low      uint64
	floats   float64
	n        int64
	hasFloat bool
}

func (p *partial) addInt(high int64, low uint64) {
	var carry uint64
	p.low, carry = bits.Add64(p.low, low, 0)
	p.high += high + int64(carry)
}

// addStored adds a result of value.
func (p *partial) addStored(s scalar) error {
	switch s.t {
	case column.Int64:
		p.addInt(s.Int>>63, uint64(s.Int))
	case column.Float64:
		p.floats, p.hasFloat = p.floats+s.Float, true
	case column.String:
		wide, ok := new(big.Int).SetString(string(s.Bytes), 10)
		if !ok {
			return errDamaged
		}
		high, low := new(big.Int).DivMod(wide, new(big.Int).Lsh(big.NewInt(1), 64), new(big.Int))
		p.addInt(high.Int64(), low.Uint64())
	}
	return nil
}

// value returns the sum as an integer, or as its digits if it is too wide, unless it has a float in it. near is the nearest float.
func (p *partial) value() (s scalar, near float64) {
	s, near = integer(int64(p.low)), float64(int64(p.low))
	if p.high != s.Int>>63 {
		wide := big.NewInt(p.high)
		wide.Lsh(wide, 64).Add(wide, new(big.Int).SetUint64(p.low))
		s = scalar{column.String, column.Scalar{Bytes: wide.Append(nil, 10)}}
		near, _ = wide.Float64()
	}
	if p.hasFloat {
		return float(near + p.floats), near + p.floats
	}
	return s, near
}

type sum struct {
	average bool
	groups  []partial
}

func (s *sum) size() int { return 40 * len(s.groups) }

func (s *sum) add(v *column.Vector, groups []int32, n int) {
	switch s.groups = grown(s.groups, n); {
	case v.Type.IsInteger():
		for row, x := range v.Ints {
			if p := &s.groups[groups[row]]; !v.IsNull(row) {
				p.addInt(x>>63, uint64(x))
				p.n++
			}
		}
	case v.Type == column.Float64:
		for row, x := range v.Floats {
			if p := &s.groups[groups[row]]; !v.IsNull(row) {
				p.floats, p.n, p.hasFloat = p.floats+x, p.n+1, true
			}
		}
	case v.Type.IsText(): // a column of text keeps the numbers that are sent to it as text
		integers, others := column.Convert(v, column.Int64)
		s.add(&integers, groups, n)
		floats, _ := column.Convert(new(v.Take(others)), column.Float64)
		for i, row := range others {
			others[i] = groups[row]
		}
		s.add(&floats, others, n)
	}
}

func (s *sum) merge(dst []byte, g *group, stored *decoder) ([]byte, error) {
	p, old := at(s.groups, g.number), stored.scalar()
	if p.n == 0 && old.t == 0 {
		return dst, nil
	}
	if s.average {
		stored.scalar()
		old = stored.scalar()
		p.n += stored.scalar().Int
	}
	err := p.addStored(old)
	value, near := p.value()
	if !s.average {
		return value.append(dst), err
	}
	for _, part := range []scalar{float(near / float64(p.n)), {}, value, integer(p.n)} {
		dst = part.append(dst)
	}
	return dst, err
}

// extreme is the least or the greatest number, and that of each other type.
type extreme struct {
	sign   int
	byType [column.JSON + 1]best
	bytes  int // of text
}

// best has a slot for each group, in the list that its type uses.
type best struct {
	found  []bool
	ints   []int64
	floats []float64
	texts  [][]byte
}

func (e *extreme) size() int {
	size := e.bytes
	for i := range e.byType {
		size += 24 * len(e.byType[i].found)
	}
	return size
}

func (e *extreme) add(v *column.Vector, groups []int32, n int) {
	b := &e.byType[widest(v.Type)]
	switch b.found = grown(b.found, n); {
	case v.Type.IsText():
		b.texts = grown(b.texts, n)
		for row, g := range groups {
			if !v.IsNull(row) && (!b.found[g] || bytes.Compare(v.Bytes(row), b.texts[g]) == e.sign) {
				e.bytes -= cap(b.texts[g])
				b.found[g], b.texts[g] = true, append(b.texts[g][:0], v.Bytes(row)...)
				e.bytes += cap(b.texts[g])
			}
		}
	case v.Type == column.Float64:
		b.floats = grown(b.floats, n)
		for row, g := range groups { // cmp takes NaN for the least, so the signs are turned
			if !v.IsNull(row) && (!b.found[g] || cmp.Compare(-b.floats[g], -v.Floats[row]) == e.sign) {
				b.found[g], b.floats[g] = true, v.Floats[row]
			}
		}
	default:
		b.ints = grown(b.ints, n)
		for row, g := range groups {
			if !v.IsNull(row) && (!b.found[g] || cmp.Compare(v.Ints[row], b.ints[g]) == e.sign) {
				b.found[g], b.ints[g] = true, v.Ints[row]
			}
		}
	}
}

func (e *extreme) merge(dst []byte, g *group, stored *decoder) ([]byte, error) {
	winners := make([]scalar, 0, len(e.byType))
	for s := stored.scalar(); s.t != 0; s = stored.scalar() {
		winners = append(winners, s)
	}
	for t := range e.byType {
		b := &e.byType[t]
		if !at(b.found, g.number) {
			continue
		}
		s := scalar{column.Type(t), column.Scalar{Int: at(b.ints, g.number), Float: at(b.floats, g.number), Bytes: at(b.texts, g.number)}}
		if i := slices.IndexFunc(winners, func(w scalar) bool { return w.t == s.t || isNumber(w.t) && isNumber(s.t) }); i < 0 {
			winners = append(winners, s)
		} else if s.compare(winners[i]) == e.sign {
			winners[i] = s
		}
	}
	for _, s := range winners {
		dst = s.append(dst)
	}
	return dst, nil
}

// distinct keeps the hash of each value's text until it is written, since a sketch for each group could take far more memory.
//
// A sketch has 2^16 registers, so 2% is five times its standard error. Below some 20,000 values it is a list, of about three bytes for each.
type distinct struct {
	last   []int32 // for each group, the place of its last hash, counted from 1
	before []int32 // likewise of the hash before each, in its group
	hashes []uint64
	text   []byte
}

func (d *distinct) size() int { return 4*len(d.last) + 12*len(d.hashes) }

func (d *distinct) add(v *column.Vector, groups []int32, n int) {
	d.last = grown(d.last, n)
	for row, g := range groups {
		if v.IsNull(row) {
			continue
		}
		var text []byte
		switch {
		case v.Type.IsText():
			text = v.Bytes(row)
		case v.Type == column.Float64 && v.Floats[row] == 0: // or -0
			text = []byte("0")
		default:
			d.text = v.AppendText(d.text[:0], row)
			text = d.text
		}
		d.hashes, d.before = append(d.hashes, xxh3.Hash(text)), append(d.before, d.last[g])
		d.last[g] = int32(len(d.hashes))
	}
}

func (d *distinct) merge(dst []byte, g *group, stored *decoder) (_ []byte, err error) {
	if at(d.last, g.number) == 0 {
		g.sketch = nil
		return integer(stored.scalar().Int).append(dst), nil
	}
	sketch := hyperloglog.New16()
	if g.sketch != nil {
		if err := sketch.UnmarshalBinary(g.sketch); err != nil {
			return nil, err
		}
	}
	for i := d.last[g.number]; i != 0; i = d.before[i-1] {
		sketch.InsertHash(d.hashes[i-1])
	}
	dst = integer(int64(sketch.Estimate())).append(dst)
	g.sketch, err = sketch.AppendBinary(g.sketch[:0])
	return dst, err
}
