package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

const (
	// maxRoundTime bounds how long a round holds its locks before it is given up.
	maxRoundTime = time.Minute
	// maxRoundBytes bounds the state that a round reads and writes, and so its memory.
	maxRoundBytes = 128 << 20
)

// round is one transaction, under the locks of some of a table's parts.
type round struct {
	*Table
	ctx  context.Context
	tx   kv.Tx
	held partSet
	size atomic.Int64

	now      int64 // by this log's clock
	timed    bool  // the table's keys may have schedules
	logs     map[string]bool
	horizons [partCount]int64 // up to when each part's timers may run

	hasMaps    func() (bool, error)
	queueKinds []byte // of which its parts have any

	// Of the round's events, if it has any.
	replayed func(*column.Batch) bool
	narrow   bool // they have only the columns that the table reads
	resuming bool // its inputs come from queues

	mu       sync.Mutex // guards what follows and the writes to tx, while jobs run
	header   header
	scratch  []byte
	outgoing []addressed
	wake     bool  // there is new work for the follower
	broken   error // what has stopped the jobs, such as a read that failed within a handler
}

func (r *round) part(key string) *part { return &r.header.parts[r.partOf(key)] }

var errUnsplit = errors.New("the table has no parts yet")

// update runs a round, and then wakes whoever it has left work for. After ErrTooLarge, nothing was committed.
func (t *Table) update(outer context.Context, parts partSet, change func(*round) error) error {
	// The time counts from when the locks are taken, and also bounds the commit.
	ctx, cancel := context.WithCancelCause(outer)
	defer cancel(nil)
	timer := time.AfterFunc(3*maxRoundTime, func() { cancel(errRoundTime) })
	defer timer.Stop()
	r, committing := &round{Table: t, ctx: ctx, held: parts}, false
	err := t.engine.opts.Store.Update(ctx, t.locks(parts), func(tx kv.Tx) (err error) {
		timer.Reset(maxRoundTime)
		r.tx = tx
		if err := r.begin(); err != nil {
			return err
		}
		if err := change(r); err != nil {
			return err
		}
		r.enqueue()
		r.putParts()
		committing = true
		return nil
	})
	for _, p := range r.outgoing { // even after an error, which may have come after the commit
		p.wake.raise()
	}
	switch {
	case err == nil:
		t.see(r.header, parts)
	case errors.Is(err, errUnsplit):
		if err = t.split(ctx); err == nil {
			return t.update(outer, parts, change)
		}
	case !committing && errors.Is(context.Cause(ctx), errRoundTime):
		err = errRoundTime
	}
	if r.wake {
		t.work.raise()
	}
	return err
}

func (r *round) begin() (err error) {
	if r.header, err = r.readHeader(r.ctx, r.tx, r.held); err != nil {
		return err
	} else if !r.header.split {
		return errUnsplit
	} else if err := r.own(); err != nil {
		return err
	}
	r.hasMaps = sync.OnceValues(func() (bool, error) {
		some, _, err := r.tx.Scan(r.ctx, kv.Prefix(prefix(entries, r.name), 1))
		return len(some) > 0, err
	})
	if r.header.sum(func(p *part) int64 { return p.Parked }) > 0 {
		r.queueKinds = append(r.queueKinds, parkings)
	}
	if r.header.sum(func(p *part) int64 { return p.Backlogs }) > 0 {
		r.queueKinds = append(r.queueKinds, backlogs)
	}
	r.now, r.timed, r.logs = r.engine.opts.Events.Horizon(), r.isTimed(&r.header), r.engine.logs()
	r.passTime()
	return nil
}

// putParts writes the headers of the parts that have changed.
func (r *round) putParts() {
	for id := range r.held.each {
		p := &r.header.parts[id]
		if value := encode(p); !bytes.Equal(value, p.stored) {
			r.tx.Put(r.partKey(headers, id), value)
		}
	}
}

// see keeps a header, of which some parts are filled in, for Status and the follower.
func (t *Table) see(h header, parts partSet) {
	for {
		old, next := t.seen.Load(), h
		if parts != t.all() {
			next.parts = slices.Clone(old.parts)
			for id := range parts.each {
				next.parts[id] = h.parts[id]
			}
		}
		if t.seen.CompareAndSwap(old, &next) {
			return
		}
	}
}

var (
	errRoundTime = fmt.Errorf("%w: it took more than %s", ErrTooLarge, maxRoundTime)
	errRoundSize = fmt.Errorf("%w: it touched more than %d MiB of state", ErrTooLarge, maxRoundBytes>>20)
)

// grow counts bytes that the round holds.
func (r *round) grow(bytes int) error {
	if r.size.Add(int64(bytes)) > maxRoundBytes {
		return errRoundSize
	}
	return nil
}

// load returns the values that some jobs' keys have of one kind, with nil for each that has none.
func (r *round) load(kind byte, jobs []job) ([][]byte, error) {
	wanted, values := make([][]byte, len(jobs)), make([][]byte, len(jobs))
	start := prefix(kind, r.name)
	arena := make([]byte, 0, len(jobs)*(len(start)+64)) // one allocation, for the usual sizes
	keep := func(from int) []byte { return arena[from:len(arena):len(arena)] }
	for i := range jobs {
		from := len(arena)
		arena = append(append(arena, start...), jobs[i].key...)
		wanted[i] = keep(from)
	}
	size := 0
	err := r.tx.Get(r.ctx, wanted, func(i int, value []byte) error {
		if size += len(value); size > maxRoundBytes {
			return errRoundSize
		}
		if len(value) > cap(arena)-len(arena) {
			arena = make([]byte, 0, max(len(value), 16<<10))
		}
		from := len(arena)
		arena = append(arena, value...)
		values[i] = keep(from)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return values, r.grow(size)
}

// put writes or, given nil, deletes a key's value of one kind.
func (r *round) put(kind byte, key string, value []byte) {
	if r.scratch = append(append(append(append(r.scratch[:0], kind), r.name...), 0), key...); value == nil {
		r.tx.Delete(r.scratch)
	} else {
		r.tx.Put(r.scratch, value)
	}
}

// putDocument writes a document, if it differs from the stored one. Either may be nil.
func (r *round) putDocument(key string, stored, doc []byte) {
	if bytes.Equal(stored, doc) {
		return
	}
	if r.put(documents, key, doc); doc == nil {
		r.part(key).Documents--
	} else if stored == nil {
		r.part(key).Documents++
	}
}
