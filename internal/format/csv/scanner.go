package csv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// scanner splits text into rows and fields. Unlike encoding/csv it copies nothing, tells a quoted
// empty field from a missing one, and takes a lone carriage return as a line end.
type scanner struct {
	in        cell.Window
	delimiter byte
	ends      [256]bool // the bytes that end a field
	noQuotes  bool      // a quote is a character like any other
	names     []string  // those of a #Fields: line, which makes a comment of every line that starts with #
	lines     int       // read so far

	// The current row, valid until the next.
	window
	row    place
	fields []field
}

var (
	errShort  = errors.New("the row goes on past the window")
	errQuote  = errors.New("a quote is out of place")
	errFields = fmt.Errorf("the number of fields is %w of %d", column.ErrLimit, cell.MaxColumns)
)

func (s *scanner) setDelimiter(delimiter byte) {
	s.delimiter, s.ends = delimiter, [256]bool{'\n': true, '\r': true}
	s.ends[delimiter] = true
}

// fillTo reads until the window holds n bytes or the rest of the input.
func (s *scanner) fillTo(n int) error {
	for len(s.in.Data)-s.in.At < n && !s.in.EOF {
		if err := s.in.Fill(); err != nil {
			return err
		}
	}
	return nil
}

// next reads the next row that is neither empty nor a comment, or returns io.EOF.
func (s *scanner) next() error {
	for {
		if err := s.nextInWindow(); !errors.Is(err, errShort) {
			return err
		}
		if err := s.in.Fill(); err != nil {
			return s.locate(err)
		}
	}
}

// nextInWindow is next that leaves the window as it is, and returns errShort at its end.
func (s *scanner) nextInWindow() error {
	for {
		s.row.line = s.lines + 1
		switch err := s.split(); {
		case err == nil && s.isRow():
			return nil
		case errors.Is(err, io.EOF), errors.Is(err, errShort):
			return err
		case err != nil:
			return s.locate(err)
		}
		if names := fieldNames(string(s.raw())); names != nil && !slices.Equal(names, s.names) {
			return s.locate(errors.New("#Fields: names other columns than it did above; split the file here"))
		}
	}
}

// raw returns the current row as written.
func (s *scanner) raw() []byte { return s.data[s.row.from:s.row.to] }

func (s *scanner) isRow() bool {
	for _, f := range s.fields {
		if f.quoted || s.isFilled(f) {
			return true
		}
	}
	return false
}

// dropPadding makes a run of spaces one delimiter, as it is where columns are lined up.
func (s *scanner) dropPadding() {
	if s.delimiter == ' ' {
		s.fields = slices.DeleteFunc(s.fields, func(f field) bool { return f.empty() && !f.quoted })
	}
}

func (s *scanner) locate(err error) error { return fmt.Errorf("CSV line %d: %w", s.row.line, err) }

// skipLines passes over lines without regard to quotes, which a title need not balance.
func (s *scanner) skipLines(n int) error {
	for s.lines < n {
		rest := s.in.Data[s.in.At:]
		end := bytes.IndexAny(rest, "\r\n")
		switch {
		case end >= 0 && (end+1 < len(rest) || s.in.EOF):
			s.passLineEnd(s.in.At + end)
		case s.in.EOF:
			s.in.At = len(s.in.Data)
			return nil
		default:
			if err := s.in.Fill(); err != nil {
				return s.locate(err)
			}
		}
	}
	return nil
}

// split reads one row from the window.
func (s *scanner) split() (err error) {
	b, i := s.in.Data, s.in.At
	if i == len(b) && s.in.EOF {
		return io.EOF
	}
	lineEnds, fields, delimiter := 0, s.fields[:0], s.delimiter
	comment := s.names != nil && i < len(b) && b[i] == '#'
	for comment && i < len(b) && b[i] != '\n' && b[i] != '\r' {
		i++
	}
	for ; !comment; i++ {
		f := field{from: uint32(i)}
		if i = s.skipBlanks(b, i); i < len(b) && b[i] == '"' && !s.noQuotes {
			if f, i, err = s.readQuoted(b, i, len(fields), &lineEnds); err != nil {
				return err
			}
		} else {
			for ; i+8 <= len(b); i += 8 { // up to a delimiter or a control character
				word := binary.LittleEndian.Uint64(b[i : i+8])
				if found := cell.Equal(word, delimiter) | cell.Below(word, '\r'+1); found != 0 {
					i += cell.First(found)
					break
				}
			}
			for i < len(b) && !s.ends[b[i]] {
				i++
			}
			f.to = uint32(i)
		}
		if fields = append(fields, f); len(fields) > cell.MaxColumns {
			return errFields
		}
		if i == len(b) || b[i] != delimiter {
			break
		}
	}
	if s.fields = fields; i+1 >= len(b) && !s.in.EOF {
		return errShort
	}
	s.data, s.row.from, s.row.to, s.lines = b, uint32(s.in.At), uint32(i), s.lines+lineEnds
	s.passLineEnd(i)
	return nil
}

// passLineEnd moves on to the line that follows the line end at offset i.
func (s *scanner) passLineEnd(i int) {
	if hasPrefix(s.in.Data[i:], "\r\n") {
		i++
	}
	s.in.At, s.lines = min(i+1, len(s.in.Data)), s.lines+1
}

func (s *scanner) skipBlanks(b []byte, i int) int {
	for i < len(b) && b[i] == ' ' && s.delimiter != ' ' {
		i++
	}
	return i
}

// readQuoted reads the field whose quote opens at b[i], counts the line ends in it, and returns the offset of what ends it.
func (s *scanner) readQuoted(b []byte, i, index int, lineEnds *int) (f field, end int, err error) {
	f = field{from: uint32(i + 1), quoted: true}
	for i++; ; i++ {
		for ; i+8 <= len(b); i += 8 { // up to a quote or a control character
			word := binary.LittleEndian.Uint64(b[i : i+8])
			if found := cell.Equal(word, '"') | cell.Below(word, '\r'+1); found != 0 {
				i += cell.First(found)
				break
			}
		}
		if i == len(b) && s.in.EOF {
			return f, 0, fmt.Errorf("%w: it is never closed", errQuote)
		} else if i == len(b) {
			return f, 0, errShort
		}
		if b[i] != '"' {
			if b[i] == '\r' || b[i] == '\n' && b[i-1] != '\r' {
				*lineEnds++
			}
			continue
		}
		if i++; i == len(b) || b[i] != '"' {
			break
		}
		f.doubled = true
	}
	f.to = uint32(i - 1)
	if i = s.skipBlanks(b, i); i < len(b) && !s.ends[b[i]] {
		return f, 0, fmt.Errorf("%w: field %d has text after its closing quote, and a quote inside a field is written twice", errQuote, index+1)
	}
	return f, i, nil
}
