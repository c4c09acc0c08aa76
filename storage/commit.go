package storage

import (
	"context"
	"fmt"
	"sync"

	"github.com/hotfootdb/hotfoot/column"
)

// maxRecordBytes keeps a record's length, and the offsets in a memtable, well inside 32 bits.
const maxRecordBytes = 1 << 30

// Write is what one commit stores: all of it or none.
type Write struct {
	Rows  []Rows
	Marks []Mark
}

// Rows is a batch for a table. One with no rows still adds its columns.
type Rows struct {
	Table  string
	Batch  *column.Batch
	Failed int // computed values that were left null, for the writer to report once the rows are stored
}

// Result says what a commit did.
type Result struct {
	Duplicate bool // the marks show that the write was already stored, so nothing was added
	LeftOut   int  // values in columns that a static schema does not declare
	Escaped   int  // values with bytes that are not UTF-8
	Siblings  []Sibling
}

// Sibling counts the values that went to a sibling or a repeat in a table.
type Sibling struct {
	Table string
	column.Sibling
}

// TableError is a table's refusal of a batch. It wraps a *column.RejectError, column.ErrLimit, ErrNoTable or ErrTableFull.
type TableError struct {
	Table string
	Index int // in Write.Rows
	Err   error
}

func (e *TableError) Error() string { return fmt.Sprintf("table %.100q: %v", e.Table, e.Err) }

// Unwrap returns the cause.
func (e *TableError) Unwrap() error { return e.Err }

// Commit fits each batch to its table and stores the write. When it returns nil, the write is on
// disk and visible. It keeps no reference to the batches.
//
// It waits while the memtables are full, and only that wait heeds ctx: once a write is
// queued, its caller learns the outcome. A duplicate waits for the first attempt's sync.
// If a bucket does not answer, the error is ErrUnreachable, and with ErrFailed the write may yet be stored.
func (s *Store) Commit(ctx context.Context, w Write) (Result, error) {
	r := requests.Get().(*request)
	defer r.recycle()
	r.write, r.done = w, make(chan error, 1)
	for _, m := range w.Marks {
		r.marks = append(r.marks, markUpdate{key: hashKey(m.Key), from: m.From, to: m.To, digest: m.Digest, keep: m.Keep})
	}
	var duplicate bool
	err := s.await(ctx, &s.freed, func() (ok bool, err error) {
		// A repeat of a stored write succeeds even if the table would no longer take it.
		if duplicate, err = s.marks.judge(r.marks, nil); duplicate || err != nil {
			return true, err
		}
		if s.memory >= s.opts.MemoryBytes && s.sealErr != nil {
			return true, fmt.Errorf("memory is full and cannot be written to disk: %w", s.sealErr)
		}
		return s.memory < s.opts.MemoryBytes, nil
	})
	if duplicate || err != nil {
		return Result{Duplicate: duplicate}, err
	}
	if err := s.prepare(r, nil); err != nil {
		return Result{}, err
	}
	if err := s.enqueue(r); err != nil {
		return Result{}, err
	}
	if err := <-r.done; err != nil {
		return Result{}, err
	}
	return r.result, nil
}

// request is a write on its way through the committer.
type request struct {
	record
	write   Write
	cursor  *cursorRecord // with a bucket, a request may be this instead
	fits    []fit         // one per entry
	encoded []byte
	result  Result
	done    chan error
}

// fit is the change of shape that an entry makes. It holds only while the table is still in the shape before.
type fit struct {
	table         *Table
	before, after *column.Shape
}

var requests = sync.Pool{New: func() any { return new(request) }}

func (r *request) recycle() {
	const keep = 4 << 20
	if cap(r.encoded) > keep {
		r.encoded = nil
	}
	*r = request{encoded: r.encoded[:0]}
	requests.Put(r)
}

// prepare does a write's costly work, fitting and encoding, which needs no lock.
// ahead gives the shapes that writes not yet published will leave.
func (s *Store) prepare(r *request, ahead map[*Table]tablePlace) error {
	r.entries, r.fits, r.result = r.entries[:0], r.fits[:0], Result{}
	for i, rows := range r.write.Rows {
		t := s.Table(rows.Table)
		if t == nil {
			return &TableError{Table: rows.Table, Index: i, Err: ErrNoTable}
		}
		shape := r.shapeAt(i, t, ahead)
		fitted, err := shape.Fit(rows.Batch)
		if err != nil {
			return &TableError{Table: rows.Table, Index: i, Err: err}
		}
		r.entries = append(r.entries, entry{table: t.name, batch: fitted.Batch})
		r.fits = append(r.fits, fit{table: t, before: shape, after: fitted.Shape})
		r.result.LeftOut, r.result.Escaped = r.result.LeftOut+fitted.LeftOut, r.result.Escaped+fitted.Escaped
		for _, sibling := range fitted.Siblings {
			r.result.Siblings = append(r.result.Siblings, Sibling{Table: t.name, Sibling: sibling})
		}
	}
	r.encoded = r.appendTo(r.encoded[:0])
	if len(r.encoded) > maxRecordBytes {
		return fmt.Errorf("a request of %d bytes once decoded is %w of %d", len(r.encoded), column.ErrLimit, maxRecordBytes)
	}
	return nil
}

// shapeAt returns the shape in which entry i finds its table.
func (r *request) shapeAt(i int, t *Table, ahead map[*Table]tablePlace) *column.Shape {
	for j := i - 1; j >= 0; j-- {
		if r.fits[j].table == t {
			return r.fits[j].after
		}
	}
	if place, ok := ahead[t]; ok {
		return place.shape
	}
	return t.shape.Load()
}

// stale reports whether a table has changed shape since r was prepared.
func (r *request) stale(ahead map[*Table]tablePlace) bool {
	for i, f := range r.fits {
		if f.before != r.shapeAt(i, f.table, ahead) {
			return true
		}
	}
	return false
}
