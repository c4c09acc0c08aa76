package json

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// The functions here take input and an offset, and return the offset after what they read or that of the error.

// errShort means that the input ended inside a value. A Reader then fetches more.
var errShort = errors.New("the JSON ends too early")

var errNesting = fmt.Errorf("nesting is %w of %d", column.ErrLimit, column.MaxNesting)

func unexpected(b []byte, i int, want string) error {
	if i >= len(b) {
		return errShort
	}
	return fmt.Errorf("expected %s, found %q", want, b[i:min(i+12, len(b))])
}

func skipSpace(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\r' || b[i] == '\t') {
		i++
	}
	return i
}

func is(b []byte, i int, c byte) bool { return i < len(b) && b[i] == c }

// plain marks the bytes that stand for themselves in a string.
var plain = func() (set [256]bool) {
	for c := int(' '); c < len(set); c++ {
		set[c] = c != '"' && c != '\\'
	}
	return set
}()

// notPlain searches a word for a byte that is not plain. Flipping a bit puts the quote next to the control characters.
func notPlain(word uint64) uint64 {
	return cell.Below(word^cell.Ones*2, ' '+1) | cell.Equal(word, '\\')
}

// skipPlain returns the offset of the next byte that is not plain, or else len(b).
func skipPlain(b []byte, i int) int {
	for ; i+8 <= len(b); i += 8 {
		if found := notPlain(binary.LittleEndian.Uint64(b[i : i+8])); found != 0 {
			return i + cell.First(found)
		}
	}
	for i < len(b) && plain[b[i]] {
		i++
	}
	return i
}

// scanString checks the string that opens at b[i], and reports whether its text is just its bytes.
func scanString(b []byte, i int) (end int, verbatim bool, err error) {
	verbatim = true
	for i++; ; {
		i = skipPlain(b, i)
		switch {
		case i >= len(b):
			return len(b), false, errShort
		case b[i] == '"':
			return i + 1, verbatim, nil
		case b[i] == '\\':
			if i, err = scanEscape(b, i+1); err != nil {
				return i, false, err
			}
			verbatim = false
		default:
			return i, false, unexpected(b, i, "a closing quote or an escape")
		}
	}
}

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func scanEscape(b []byte, i int) (int, error) {
	if i < len(b) && unescaped[b[i]] != 0 {
		return i + 1, nil
	}
	if !is(b, i, 'u') {
		return i, unexpected(b, i, "an escape")
	}
	for j := i + 1; j < i+5; j++ {
		if j >= len(b) || b[j]-'0' > 9 && b[j]|0x20-'a' > 5 {
			return j, unexpected(b, j, "a hex digit")
		}
	}
	return i + 5, nil
}

// appendUnescaped appends the text of a checked string's contents.
func appendUnescaped(dst, s []byte) []byte {
	for {
		at := bytes.IndexByte(s, '\\')
		if at < 0 {
			return append(dst, s...)
		}
		r, size := rune(unescaped[s[at+1]]), 2
		if s[at+1] == 'u' {
			r, size = column.UnescapeRune(s[at:])
		}
		dst, s = utf8.AppendRune(append(dst, s[:at]...), r), s[at+size:]
	}
}

func scanWord(b []byte, i int, word string) (int, error) {
	n := min(len(word), len(b)-i)
	switch {
	case string(b[i:i+n]) != word[:n]:
		return i, unexpected(b, i, "a value")
	case n < len(word):
		return len(b), errShort
	}
	return i + n, nil
}

func scanNumber(b []byte, i int) (cell.Number, int, error) {
	x, n := cell.ScanNumber(b[i:])
	switch {
	case n > 0:
		return x, i + n, nil
	case len(bytes.TrimLeft(b[i:], "+-.0123456789eE")) == 0:
		return x, len(b), errShort
	}
	return x, i, unexpected(b, i, "a value")
}

// appendCompact appends text without white space, and reports whether it is one JSON value.
func appendCompact(dst, text []byte) ([]byte, bool) {
	var c checker
	end, err := c.value(text, skipSpace(text, 0), 0)
	if err != nil || skipSpace(text, end) < len(text) {
		return dst, false
	}
	return c.appendCompact(dst, text[skipSpace(text, 0):end]), true
}

// checker checks a value, and notes whether there is white space between its parts.
type checker struct{ spaced bool }

// compact checks the value at b[i:] and returns it without white space, in the memory of b or of scratch.
func compact(scratch *[]byte, b []byte, i int) (text []byte, end int, err error) {
	var c checker
	if end, err = c.value(b, i, 0); err != nil || !c.spaced {
		return b[i:end], end, err
	}
	*scratch = c.appendCompact((*scratch)[:0], b[i:end])
	return *scratch, end, nil
}

// appendCompact appends the value that c has checked, without white space.
func (c *checker) appendCompact(dst, value []byte) []byte {
	from := 0
	for i := 0; c.spaced && i < len(value); {
		switch {
		case value[i] == '"':
			i, _, _ = scanString(value, i)
		case value[i] <= ' ':
			dst = append(dst, value[from:i]...)
			i = skipSpace(value, i)
			from = i
		default:
			i++
		}
	}
	return append(dst, value[from:]...)
}

func (c *checker) skipSpace(b []byte, i int) int {
	if i < len(b) && b[i] <= ' ' {
		c.spaced, i = true, skipSpace(b, i)
	}
	return i
}

// value checks the value at b[i:]. Depth counts the values around it.
func (c *checker) value(b []byte, i, depth int) (end int, err error) {
	if i >= len(b) {
		return i, errShort
	}
	switch b[i] {
	case '{', '[':
		return c.nested(b, i, depth)
	case '"':
		end, _, err = scanString(b, i)
	case 't':
		return scanWord(b, i, "true")
	case 'f':
		return scanWord(b, i, "false")
	case 'n':
		return scanWord(b, i, "null")
	default:
		_, end, err = scanNumber(b, i)
	}
	return end, err
}

func (c *checker) nested(b []byte, i, depth int) (_ int, err error) {
	if depth >= column.MaxNesting {
		return i, errNesting
	}
	closer := b[i] + 2 // } and ] each lie two after their opener
	if i = c.skipSpace(b, i+1); is(b, i, closer) {
		return i + 1, nil
	}
	for {
		if closer == '}' {
			if !is(b, i, '"') {
				return i, unexpected(b, i, "a quoted name")
			}
			if i, _, err = scanString(b, i); err != nil {
				return i, err
			}
			if i = c.skipSpace(b, i); !is(b, i, ':') {
				return i, unexpected(b, i, "a colon")
			}
			i = c.skipSpace(b, i+1)
		}
		if i, err = c.value(b, i, depth+1); err != nil {
			return i, err
		}
		if i = c.skipSpace(b, i); is(b, i, closer) {
			return i + 1, nil
		}
		if !is(b, i, ',') {
			return i, unexpected(b, i, "a comma or "+string(rune(closer)))
		}
		i = c.skipSpace(b, i+1)
	}
}
