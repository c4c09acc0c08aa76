package csv

import (
	"encoding/binary"
	"slices"

	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// field is where a value lies in a window, without its quotes. It has no pointer, so the collector passes over it.
type field struct {
	from, to uint32
	quoted   bool
	doubled  bool // it has quotes inside, each written twice
}

func (f field) empty() bool { return f.from == f.to }

// window is the text in which some fields lie.
type window struct {
	data    []byte
	scratch []byte
}

// text returns a field's value, which is valid until the next call.
func (w *window) text(f field) []byte {
	if f.doubled {
		return w.undouble(f)
	}
	return w.data[f.from:f.to]
}

func (w *window) undouble(f field) []byte {
	in, i, n := w.data[:f.to], int(f.from), 0
	w.scratch = slices.Grow(w.scratch[:0], len(in)-i)
	out := w.scratch[:len(in)-i]
	for i+8 <= len(in) { // copies a word, and keeps it up to its first quote
		word := binary.LittleEndian.Uint64(in[i : i+8])
		binary.LittleEndian.PutUint64(out[n:n+8], word)
		if at := cell.First(cell.Equal(word, '"')); at < 8 {
			i, n = i+at+2, n+at+1
		} else {
			i, n = i+8, n+8
		}
	}
	for ; i < len(in); i, n = i+1, n+1 {
		if out[n] = in[i]; in[i] == '"' {
			i++
		}
	}
	return out[:n]
}

// isFilled reports whether a field has more than blanks.
func (w *window) isFilled(f field) bool { return len(trim(w.data[f.from:f.to])) > 0 }

func trim(b []byte) []byte {
	for len(b) > 0 && (b[0] == ' ' || b[0] == '\t') {
		b = b[1:]
	}
	for len(b) > 0 && (b[len(b)-1] == ' ' || b[len(b)-1] == '\t') {
		b = b[:len(b)-1]
	}
	return b
}
