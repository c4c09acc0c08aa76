package jsonrows

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	rowjson "github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/internal/query"
)

// A result is one JSON document, laid out so that it can also be read a line at a time:
//
//	{"columns":[{"name":"country","type":"VARCHAR"},{"name":"n","type":"BIGINT"}],"rows":[
//	["SG",12],
//	["ID",7]
//	],"count":2,"elapsed_ms":3}
//
// If the statement fails after some of that has been sent, the last line is a Failure and the
// document is never closed. No JSON parser then accepts it, so part of a result cannot pass for the whole.

// Column is the name and SQL type of a result's column.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// Failure is why a statement failed, with its place in the statement if it has one.
type Failure struct {
	Message string `json:"error"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// NewFailure describes err.
func NewFailure(err error) *Failure {
	if e, ok := errors.AsType[*query.Error](err); ok {
		return &Failure{Message: e.Err.Error(), Line: e.Line, Column: e.Column}
	}
	return &Failure{Message: err.Error()}
}

// holdBytes is how much is gathered for each write. A statement that fails before the first can still get a status.
const holdBytes = 64 << 10

// Write sends rows as a document. If it fails and started is false, it has written nothing.
func Write(w io.Writer, rows query.Rows, began time.Time) (started bool, err error) {
	columns := make([]Column, rows.Schema().NumFields())
	for i, f := range rows.Schema().Fields() {
		columns[i] = Column{Name: f.Name, Type: query.TypeName(f)}
	}
	header, _ := json.Marshal(columns) // strings cannot fail
	d := document{w: w, buf: fmt.Appendf(nil, `{"columns":%s,"rows":[`, header)}
	for err == nil {
		err = d.addBatch(rows)
	}
	if errors.Is(err, io.EOF) {
		d.buf = fmt.Appendf(d.buf, "\n],\"count\":%d,\"elapsed_ms\":%d}\n", d.count, time.Since(began).Milliseconds())
		return true, d.flush()
	}
	if d.started {
		failure, _ := json.Marshal(NewFailure(err)) // as above
		d.buf = fmt.Appendf(d.buf, "\n%s\n", failure)
		_ = d.flush() // the first error is the one that matters
	}
	return d.started, err
}

type document struct {
	w       io.Writer
	buf     []byte
	count   int64
	started bool
}

func (d *document) addBatch(rows query.Rows) error {
	batch, err := rows.Next()
	if err != nil {
		return err
	}
	defer batch.Release()
	limit := max(len(d.buf), holdBytes) + query.MaxRowBytes // no row starts later, so one that is cut is too long
	appenders := make([]Appender, batch.NumCols())
	for i, a := range batch.Columns() {
		appenders[i] = NewAppender(a, limit)
	}
	for row := range int(batch.NumRows()) {
		start := len(d.buf)
		if d.count++; d.count > 1 {
			d.buf = append(d.buf, ',')
		}
		d.buf = append(d.buf, "\n["...)
		for i, appendValue := range appenders {
			if i > 0 {
				d.buf = append(d.buf, ',')
			}
			if d.buf = appendValue(d.buf, row); len(d.buf)-start > query.MaxRowBytes {
				d.buf = d.buf[:start]
				return query.ErrRowTooLarge
			}
		}
		if d.buf = append(d.buf, ']'); len(d.buf) >= holdBytes {
			if err := d.flush(); err != nil {
				return fmt.Errorf("sending the result: %v", err) //nolint:errorlint // must never pass for io.EOF
			}
		}
	}
	return nil
}

func (d *document) flush() error {
	_, err := d.w.Write(d.buf)
	d.buf, d.started = d.buf[:0], true
	return err
}

// Reader reads a document a row at a time.
type Reader struct {
	Columns []Column
	Elapsed time.Duration // as the server measured it; set at the end
	in      *bufio.Reader
	row     [][]byte
	count   int64
}

// NewReader reads the columns. If r holds a Failure instead, it returns that.
func NewReader(r io.Reader) (*Reader, error) {
	reader := &Reader{in: bufio.NewReaderSize(r, holdBytes)}
	line, err := reader.line()
	if err != nil {
		return nil, err
	}
	if !bytes.HasSuffix(line, []byte("[")) {
		return nil, parseFailure(line)
	}
	var header struct{ Columns []Column }
	if err := json.Unmarshal(append(line, "]}"...), &header); err != nil {
		return nil, parseFailure(line)
	}
	reader.Columns = header.Columns
	return reader, nil
}

// Next returns a row's values as JSON, valid until the next call. Only io.EOF means that the result is whole.
func (r *Reader) Next() ([][]byte, error) {
	line, err := r.line()
	if err != nil {
		return nil, err
	}
	if end, ok := bytes.CutPrefix(line, []byte("],")); ok {
		var summary struct {
			Count   int64
			Elapsed int64 `json:"elapsed_ms"`
		}
		if json.Unmarshal(append([]byte("{"), end...), &summary) != nil || summary.Count != r.count {
			return nil, parseFailure(line)
		}
		r.Elapsed = time.Duration(summary.Elapsed) * time.Millisecond
		return nil, io.EOF
	}
	var whole bool
	if r.row, whole = rowjson.SplitArray(r.row[:0], bytes.TrimSuffix(line, []byte(","))); !whole || len(r.row) != len(r.Columns) {
		return nil, parseFailure(line)
	}
	r.count++
	return r.row, nil
}

func (r *Reader) line() ([]byte, error) {
	line, err := r.in.ReadBytes('\n')
	if err != nil {
		return nil, fmt.Errorf("the result was cut short: %v", err) //nolint:errorlint // must never pass for io.EOF
	}
	return line[:len(line)-1], nil
}

func parseFailure(line []byte) error {
	var f Failure
	if json.Unmarshal(line, &f) != nil || f.Message == "" {
		return fmt.Errorf("the server sent %.200q, which is no part of a result", line)
	}
	return &f
}
