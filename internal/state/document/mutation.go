package document

import (
	"errors"
	"fmt"
	"slices"
)

// Mutation is a change to a document. It is safe for concurrent use.
type Mutation struct {
	condition *Condition
	changes   []change // in the order of their paths
	deletes   []path   // in the reverse order, so that none moves an element that another names
}

type operator uint8

const (
	opSet operator = iota
	opPut
	opIncrement
	opDecrement
	opAppend
	opMerge
	opMin
	opMax
	opDelete
)

var operators = []string{"$set", "$put", "$increment", "$decrement", "$append", "$merge", "$min", "$max", "$delete"}

type change struct {
	op      operator
	written string // the path, for errors
	path    path
	operand Value
}

func (c *change) fail(err error) error {
	return fmt.Errorf("%s %.100q: %w", operators[c.op], c.written, err)
}

// ParseMutation reads OJAI's form of a mutation, in which $if may give a condition. It keeps data.
func ParseMutation(data []byte) (*Mutation, error) {
	m, err := parseMutation(data)
	if err != nil {
		return nil, err
	}
	for i := range m.changes {
		if err := m.changes[i].checkOperand(&m.changes[i].operand); err != nil {
			return nil, m.changes[i].fail(err)
		}
	}
	return m, nil
}

func parseMutation(data []byte) (*Mutation, error) {
	v, err := Parse(data)
	if err != nil {
		return nil, err
	}
	if v.kind != object {
		return nil, errors.New(`a mutation is an object, such as {"$increment": {"n": 1}}`)
	}
	m := &Mutation{}
	for i, name := range v.names {
		switch op := slices.Index(operators, name); {
		case name == "$if":
			m.condition, err = newCondition(&v.items[i])
		case op < 0:
			err = fmt.Errorf("unknown operator %.100q: want $if or one of %v", name, operators)
		default:
			err = m.addAll(operator(op), &v.items[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return m, m.arrange()
}

// list returns an array's items, or any other value alone.
func (v *Value) list() []Value {
	if v.kind == array {
		return v.items
	}
	return []Value{*v}
}

func (m *Mutation) addAll(op operator, arguments *Value) error {
	for _, argument := range arguments.list() {
		switch {
		case op == opDelete && argument.kind == text:
			argument = Value{names: []string{string(argument.text)}, items: []Value{{}}}
		case op == opDelete:
			return errors.New("$delete takes a path or a list of paths")
		case argument.kind != object:
			return fmt.Errorf("%s takes {path: value} or a list of them", operators[op])
		}
		for i, written := range argument.names {
			p, err := parsePath(written)
			switch {
			case err != nil:
				return err
			case slices.Contains(p, step{index: anyElement}):
				return fmt.Errorf("path %.100q: only a condition may leave out an index", written)
			case len(m.changes) == MaxTerms:
				return errTerms
			}
			m.changes = append(m.changes, change{op, written, p, argument.items[i]})
		}
	}
	return nil
}

// arrange keeps the last of an operator's values for one path, and refuses any other overlap:
// the keys of a JSON object have no order that could settle it.
func (m *Mutation) arrange() error {
	all := m.changes
	slices.SortStableFunc(all, func(a, b change) int { return a.path.compare(b.path) })
	m.changes = nil
	for i, c := range all {
		if i+1 < len(all) && c.path.leadsTo(all[i+1].path) {
			if next := all[i+1]; next.op != c.op || len(next.path) != len(c.path) {
				return c.fail(fmt.Errorf("it overlaps %s %.100q; use two mutations", operators[next.op], next.written))
			}
		} else if c.op == opDelete {
			m.deletes = append(m.deletes, c.path)
		} else {
			m.changes = append(m.changes, c)
		}
	}
	slices.Reverse(m.deletes)
	return nil
}

func (c *change) checkOperand(x *Value) error {
	switch numeric := c.op == opIncrement || c.op == opDecrement; {
	case numeric && !x.kind.isNumber():
		return fmt.Errorf("it takes a number, not a %s", x.kind)
	case numeric && x.wide():
		return errWide
	case c.op == opMerge && x.kind != object:
		return fmt.Errorf("it takes a map, not a %s", x.kind)
	case (c.op == opMin || c.op == opMax) && !x.kind.isNumber() && x.kind != text && x.kind != boolean:
		return fmt.Errorf("it takes a number, a string or a boolean, not a %s", x.kind)
	}
	return nil
}

// Conditional reports whether m has a condition of its own.
func (m *Mutation) Conditional() bool { return m.condition != nil }

// Apply returns the document that m makes of doc, which is nil if there is none. If m has a
// condition that fails, or a condition and no document, it returns doc and false.
func (m *Mutation) Apply(doc []byte) (_ []byte, applied bool, err error) {
	v, err := ParseObject(doc)
	if err != nil || m.condition != nil && (doc == nil || !m.condition.Holds(&v)) {
		return doc, false, err
	}
	for i := range m.changes {
		if c := &m.changes[i]; err == nil {
			err = c.apply(&v, &c.operand)
		}
	}
	if err != nil {
		return doc, false, err
	}
	m.remove(&v)
	out, err := v.Append(nil)
	if err != nil {
		return doc, false, err
	}
	return out, true, nil
}

func (m *Mutation) remove(doc *Value) {
	for _, p := range m.deletes {
		p.remove(doc)
	}
}
