package document

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

var (
	errOverflow = errors.New("the result overflows")
	errWide     = errors.New("the number is too wide for exact arithmetic")
)

// apply changes doc by an operand that has been checked. After an error, doc must be thrown away.
// To every operator, a field that is null is as good as missing.
func (c *change) apply(doc, x *Value) error {
	v, err := c.path.reach(doc, c.op == opPut)
	switch {
	case err != nil:
	case c.op == opIncrement || c.op == opDecrement:
		err = v.add(x, c.op == opDecrement)
	case c.op == opPut || v.kind == null && c.op != opAppend:
		*v = x.clone()
	case c.op == opAppend:
		err = v.extend(x)
	case v.kind != x.kind && x.kind != null && (!v.kind.isNumber() || !x.kind.isNumber()):
		err = fmt.Errorf("the field is a %s, not a %s; $put replaces any type", v.kind, x.kind)
	case c.op == opMerge:
		v.merge(x)
	case c.op == opMin || c.op == opMax:
		if order := compareTimes(x, v); order < 0 && c.op == opMin || order > 0 && c.op == opMax {
			*v = x.clone()
		}
	default:
		*v = x.clone()
	}
	if err != nil {
		return c.fail(err)
	}
	return nil
}

// compareTimes is compare for values that can be ordered, except that two RFC 3339 times go by when they are:
// as text, a whole second would come after its own fractions.
func compareTimes(a, b *Value) int {
	var s, t time.Time
	if looksLikeTime(a) && looksLikeTime(b) && s.UnmarshalText(a.text) == nil && t.UnmarshalText(b.text) == nil {
		return s.Compare(t)
	}
	order, _ := compare(a, b)
	return order
}

func looksLikeTime(v *Value) bool {
	return v.kind == text && len(v.text) > len(time.DateTime) && v.text[len(time.DateOnly)] == 'T'
}

func (v *Value) add(x *Value, subtract bool) error {
	switch {
	case v.kind == null:
		v.kind = integer
	case !v.kind.isNumber():
		return fmt.Errorf("the field is a %s, not a number", v.kind)
	case v.wide():
		return errWide
	}
	if v.kind == integer && x.kind == integer {
		result, rises := v.n+x.n, x.n > 0
		if subtract {
			result, rises = v.n-x.n, x.n < 0
		}
		if result > v.n != rises {
			return fmt.Errorf("%w int64", errOverflow)
		}
		v.n = result
		return nil
	}
	result := v.float() + x.float()
	if subtract {
		result = v.float() - x.float()
	}
	if math.IsInf(result, 0) {
		return fmt.Errorf("%w float64", errOverflow)
	}
	v.kind, v.n, v.text = float, int64(math.Float64bits(result)), nil
	return nil
}

func (v *Value) extend(x *Value) error {
	if v.kind == null {
		if v.kind = array; x.kind == text {
			v.kind = text
		}
	}
	switch {
	case v.kind == array:
		for _, item := range x.list() {
			v.items, v.n = append(v.items, item.clone()), v.n+item.leastSize()
		}
	case v.kind == text && x.kind == text:
		v.text = append(v.text, x.text...)
	default:
		return fmt.Errorf("a %s cannot be appended to a %s", x.kind, v.kind)
	}
	// Events may all share one long value, so this cannot wait until the document is written.
	if int64(len(v.text))+v.n > MaxBytes {
		return errSize
	}
	return nil
}

// merge puts x's members in v, in place of any of the same names.
func (v *Value) merge(x *Value) {
	const few = 16 // inserting moves the later members, which many insertions must not each do
	if len(x.names) <= few {
		for i, name := range x.names {
			*v.slot(name) = x.items[i].clone()
		}
		return
	}
	sorted := v.names
	for i, name := range x.names {
		if at, ok := slices.BinarySearch(sorted, name); ok {
			v.items[at] = x.items[i].clone()
		} else {
			v.names, v.items = append(v.names, name), append(v.items, x.items[i].clone())
		}
	}
	_ = v.sortMembers() // no name was added twice
}
