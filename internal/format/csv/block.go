package csv

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

// A block ends at the first of these bounds, or with the scanner's window, so that it stays in the processor's cache.
const (
	blockRows   = 4 << 10
	blockFields = 64 << 10
	blockBytes  = 256 << 10
)

// block is rows that have been split, to be gone through a column at a time. It is valid until its scanner reads on.
type block struct {
	window
	width  int
	fields []field // row after row, with nulls empty and unquoted
	rows   []place
}

// place is where a row is: its first line, and its bytes in the window.
type place struct {
	line     int
	from, to uint32
}

var blocks = sync.Pool{New: func() any { return new(block) }}

func (b *block) release() {
	if b != nil {
		b.window = window{}
		blocks.Put(b)
	}
}

// raw returns all the rows as written.
func (b *block) raw() []byte { return b.data[b.rows[0].from:b.rows[len(b.rows)-1].to] }

// nextBlock reads at least one row into b, or returns io.EOF. It calls check, if that is not nil, for each.
func (l *Layout) nextBlock(s *scanner, b *block, check func(*scanner) error) error {
	b.width, b.fields, b.rows = len(l.columns), b.fields[:0], b.rows[:0]
	err := s.next()
	for ; err == nil; err = s.nextInWindow() {
		if err = l.fitRow(s); err == nil && check != nil {
			err = check(s)
		}
		if err != nil {
			return s.locate(err)
		}
		b.window, b.fields, b.rows = s.window, append(b.fields, s.fields...), append(b.rows, s.row)
		if len(b.rows) == blockRows || len(b.fields) >= blockFields {
			return nil
		}
	}
	if len(b.rows) > 0 && (errors.Is(err, errShort) || errors.Is(err, io.EOF)) {
		return nil
	}
	return err
}

// fitRow leaves in s.fields just one field for each column, with nulls empty and unquoted.
func (l *Layout) fitRow(s *scanner) error {
	if width := len(l.columns); len(s.fields) != width {
		s.dropPadding()
		found := len(s.fields)
		if found < l.required && !l.ShortRows {
			return fmt.Errorf("the header has %d fields and this row %d, in %.40q; remove it or, if the rest are null, use %s",
				width, found, s.raw(), l.Syntax.Option("short-rows", ""))
		}
		if found > width && slices.ContainsFunc(s.fields[width:], s.isFilled) {
			return fmt.Errorf("the header has %d fields and this row %d; quote values that hold %q, or use %s or %s",
				width, found, s.delimiter, l.Syntax.Option("delimiter", "C"), l.Syntax.Option("header-line", "N"))
		}
		for s.fields = s.fields[:min(found, width)]; len(s.fields) < width; {
			s.fields = append(s.fields, field{})
		}
	}
	for i := 0; i < len(s.fields) && (l.padded || len(l.Nulls) > 0); i++ {
		f := &s.fields[i]
		if f.quoted {
			continue
		}
		for l.padded && f.from < f.to && s.data[f.from] == ' ' {
			f.from++
		}
		for l.padded && f.from < f.to && s.data[f.to-1] == ' ' {
			f.to--
		}
		for _, null := range l.Nulls {
			if string(s.text(*f)) == null {
				f.to = f.from
			}
		}
	}
	return nil
}
