package cell

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
)

// ErrLongRow is the refusal of a row whose text passes MaxRowBytes.
var ErrLongRow = fmt.Errorf("the row is %w of %d bytes", column.ErrLimit, MaxRowBytes)

// The window starts small for the sake of small requests, and grows while there is more to read.
const (
	firstWindow = 4 << 10
	usualWindow = 256 << 10
)

// Window is the part of a stream that a parser can see. A parser that runs off
// its end calls Fill and reads the row again; doubling keeps that linear.
type Window struct {
	Source io.Reader // a *bytes.Buffer is not copied, and must not change
	Data   []byte
	At     int  // Data before At is done with
	EOF    bool // Data reaches the end of Source

	size int
	buf  []byte
}

// Reset starts on another source, and keeps a buffer of the usual size.
func (w *Window) Reset(source io.Reader) {
	if cap(w.buf) > usualWindow {
		w.buf = nil
	}
	*w = Window{Source: source, buf: w.buf}
}

// Fill drops the data before At and reads more.
func (w *Window) Fill() error {
	rest := w.Data[w.At:]
	if len(rest) >= MaxRowBytes {
		return ErrLongRow
	}
	if w.size < usualWindow || 2*len(rest) > w.size && w.size < MaxRowBytes {
		w.size = max(2*w.size, firstWindow)
	}
	if whole, ok := w.Source.(*bytes.Buffer); ok {
		if w.Data == nil {
			rest = slices.Clip(whole.Bytes())
		}
		w.Data, w.At, w.EOF = rest[:min(w.size, cap(rest))], 0, cap(rest) < w.size
		return nil
	}
	if cap(w.buf) < w.size {
		w.buf = make([]byte, w.size)
	}
	buf := w.buf[:w.size]
	n := copy(buf, rest)
	var err error
	for n < len(buf) && err == nil { // io.ReadFull would hide a cut-off gzip stream's ErrUnexpectedEOF
		var more int
		more, err = w.Source.Read(buf[n:])
		n += more
	}
	w.Data, w.At, w.EOF = buf[:n], 0, errors.Is(err, io.EOF)
	if w.EOF {
		return nil
	}
	return err
}
