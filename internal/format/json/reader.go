package json

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// Reader reads a stream of JSON in bounded memory.
type Reader struct {
	in      cell.Window
	lines   int // before the window
	doc     document
	done    bool
	builder Builder
}

var readers = sync.Pool{New: func() any { return new(Reader) }}

// NewReader returns a reader of objects and arrays of objects.
func NewReader(in io.Reader) *Reader {
	r := readers.Get().(*Reader)
	r.in.Reset(in)
	return r
}

// Release ends the life of r and of its last batch, so that another reader can use their memory.
func (r *Reader) Release() {
	r.in.Reset(nil)
	r.builder.Reset()
	r.lines, r.doc, r.done = 0, outside, false
	readers.Put(r)
}

// Next returns the next rows, valid until the next call, or io.EOF. Each batch has the columns that its rows use.
func (r *Reader) Next() (*column.Batch, error) {
	r.builder.Reset()
	for !r.builder.Full() {
		err := r.addRow()
		if err == nil {
			continue
		}
		if r.done = errors.Is(err, io.EOF); r.builder.rows > 0 && (r.done || crowded(err)) {
			break
		}
		return nil, err
	}
	return r.builder.Batch(), nil
}

// Done reports whether the next call of Next is sure to return io.EOF.
func (r *Reader) Done() bool { return r.done }

func (r *Reader) addRow() error {
	for in := &r.in; ; {
		i, err := r.doc.seek(in.Data, in.At)
		if in.At = i; err == nil {
			r.builder.save()
			if i, err = r.builder.addObject(in.Data, i); err == nil {
				in.At = i
				r.doc.passObject()
				return nil
			}
			r.builder.restore()
		} else if errors.Is(err, errShort) && in.EOF && r.doc == outside {
			return io.EOF
		}
		if !errors.Is(err, errShort) || in.EOF {
			return located(err, r.lines, in.Data[:i])
		}
		r.lines += bytes.Count(in.Data[:in.At], []byte("\n"))
		if err := in.Fill(); err != nil {
			return located(err, r.lines, nil)
		}
	}
}
