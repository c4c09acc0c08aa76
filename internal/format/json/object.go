package json

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// document is a place between the rows of the input.
type document uint8

const (
	outside    document = iota // any array
	afterOpen                  // an array's [
	afterRow                   // in an array
	afterComma                 // in an array
)

// betweenDocuments has the bytes that are passed over outside any row or array: those of a byte-order
// mark, which joined files have in the middle, and the record separator of RFC 7464.
const betweenDocuments = "\ufeff\x1e"

// seek moves to the next row's opening brace.
func (d *document) seek(in []byte, i int) (int, error) {
	for ; ; i++ {
		i = skipSpace(in, i)
		switch {
		case *d != afterRow && is(in, i, '{'):
			return i, nil
		case *d == outside && is(in, i, '['):
			*d = afterOpen
		case (*d == afterOpen || *d == afterRow) && is(in, i, ']'):
			*d = outside
		case *d == afterRow && is(in, i, ','):
			*d = afterComma
		case *d == outside && i < len(in) && strings.IndexByte(betweenDocuments, in[i]) >= 0:
		case *d == afterComma:
			return i, unexpected(in, i, "an object after the comma")
		case *d == afterRow:
			return i, unexpected(in, i, "a comma or ]")
		default:
			return i, unexpected(in, i, "an object for each row")
		}
	}
}

func (d *document) passObject() {
	if *d != outside {
		*d = afterRow
	}
}

// addObject adds the object that opens at in[start] as a row. After an error, call restore.
func (b *Builder) addObject(in []byte, start int) (i int, err error) {
	if b.rows == column.MaxCells {
		return start, errCells
	}
	b.object++
	i = skipSpace(in, start+1)
	for k, more := &b.start, !is(in, i, '}'); more; {
		if next := k.next; next != nil && next.label.isAt(in, i) {
			k, i = next, i+len(next.label.text)
		} else if k, i, err = b.readKey(in, i, k); err != nil {
			return i, err
		}
		if i, err = b.addValue(in, skipSpace(in, i), k); err != nil {
			return i, fmt.Errorf("value of %q: %w", k.spelling, err)
		}
		i = skipSpace(in, i)
		if more = is(in, i, ','); more {
			i = skipSpace(in, i+1)
		} else if !is(in, i, '}') {
			return i, unexpected(in, i, "a comma or }")
		}
	}
	b.rows++
	b.size += i - start
	return i + 1, nil
}

// label is a key as it was first written, from its opening quote to its colon. The zero value is found nowhere.
type label struct {
	text        []byte
	words, mask [2]uint64 // its first bytes, which spare most labels a call
}

func newLabel(text []byte) (l label) {
	var head, mask [16]byte
	for i := range copy(head[:], text) {
		mask[i] = 0xff
	}
	for i := range l.words {
		l.words[i], l.mask[i] = binary.LittleEndian.Uint64(head[8*i:]), binary.LittleEndian.Uint64(mask[8*i:])
	}
	l.text = bytes.Clone(text)
	return l
}

func (l *label) isAt(in []byte, i int) bool {
	if i+16 > len(in) || uint(len(l.text)-1) >= 16 {
		return l.text != nil && bytes.HasPrefix(in[i:], l.text)
	}
	head := in[i : i+16]
	return binary.LittleEndian.Uint64(head)&l.mask[0] == l.words[0] && binary.LittleEndian.Uint64(head[8:])&l.mask[1] == l.words[1]
}

// readKey reads a key that was not expected after the previous one, and its colon.
func (b *Builder) readKey(in []byte, i int, previous *key) (*key, int, error) {
	if !is(in, i, '"') {
		return nil, i, unexpected(in, i, "a quoted name")
	}
	name, end, err := b.readString(in, i)
	if err != nil {
		return nil, end, err
	}
	k, err := b.key(name)
	if err != nil {
		return nil, i, err
	}
	if end = skipSpace(in, end); !is(in, end, ':') {
		return nil, end, unexpected(in, end, "a colon")
	}
	const longest = 6*column.MaxNameBytes + 16 // every byte escaped, and some spaces
	if end++; k.label.text == nil && end-i <= longest {
		k.label = newLabel(in[i:end])
	}
	previous.next = k
	return k, end, nil
}

// readString returns the text of the string that opens at in[i], valid until the next value is read.
func (b *Builder) readString(in []byte, i int) ([]byte, int, error) {
	end, verbatim, err := scanString(in, i)
	switch {
	case err != nil:
		return nil, end, err
	case verbatim:
		return in[i+1 : end-1], end, nil
	}
	b.scratch = appendUnescaped(b.scratch[:0], in[i+1:end-1])
	return b.scratch, end, nil
}

func (b *Builder) addValue(in []byte, i int, k *key) (end int, err error) {
	if i >= len(in) {
		return i, errShort
	}
	var x cell.Number
	var text []byte
	switch in[i] {
	case 'n':
		return scanWord(in, i, "null")
	case '"':
		x.Type = column.String
		if end = skipPlain(in, i+1); is(in, end, '"') { // spares the usual case two calls
			text, end = in[i+1:end], end+1
		} else {
			text, end, err = b.readString(in, i)
		}
	case '{', '[':
		x.Type = column.JSON
		text, end, err = compact(&b.scratch, in, i)
	case 't':
		x.Type, x.Int = column.Bool, 1
		end, err = scanWord(in, i, "true")
	case 'f':
		x.Type = column.Bool
		end, err = scanWord(in, i, "false")
	default:
		x, end, err = scanNumber(in, i)
		text = in[i:end]
	}
	if err != nil {
		return end, err
	}
	if len(text) > column.MaxValueBytes {
		return i, fmt.Errorf("its size is %w of %d bytes", column.ErrLimit, column.MaxValueBytes)
	}
	v, err := b.cell(k, x.Type)
	switch {
	case err != nil:
		return i, err
	case x.Type.IsText():
		v.interner.Append(&v.Vector, text)
	case x.Type == column.Float64:
		v.AppendFloat(x.Float)
	default:
		v.AppendInt(x.Int)
	}
	return end, nil
}
