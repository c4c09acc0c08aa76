package storage

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hotfootdb/hotfoot/storage/bucketlog"
)

// Each group of requests becomes one object of the write-ahead log. Several are on their way at once. They take effect in
// order, each once it is written and the head has been read afterwards, so nothing is seen that a successor might not find.
//
//	records ×   kind u8 | length u32 | a record, or a cursorRecord in JSON
const (
	rowsKind, cursorKind = 1, 2
	recordFrameSize      = 5

	// gatherTime spaces the objects that are not full, since each costs two requests. After a lull, burstObjects go without waiting.
	gatherTime   = 250 * time.Millisecond
	burstObjects = 4
	maxFlights   = 8
	// stretchObjects ends a stretch, so that a successor has at most about a thousand objects to read.
	stretchObjects = 128
)

// flight is a group that has its positions, and has yet to take effect.
type flight struct {
	began   time.Time
	arrival int64
	written chan struct{} // closed once the object is in the bucket

	// Guarded by Store.mu.
	size     int // of its object; zero if the group needs none
	admitted []*request
	answers  []answer // of those refused, who wait their turn since the reason may be a write ahead of them
	givenUp  bool     // its callers have been answered
	landing  bool     // it is taking effect, and its callers are about to be
}

type answer struct {
	done chan error
	err  error
}

// cursorRecord is a cursor's move forward.
type cursorRecord struct {
	Table    string                `json:"table"`
	Cursor   string                `json:"cursor"`
	Position int64                 `json:"position"`
	State    []byte                `json:"state,omitempty"`
	Files    map[string]storedFile `json:"files,omitempty"` // that the state names
}

// behind reports whether the cursor has a full object's worth of bytes staged. Its owner may save after each
// small part of them, and would never catch up if each save waited for gatherTime. move may be nil.
func (move *cursorRecord) behind() bool {
	return move != nil && slices.ContainsFunc(slices.Collect(maps.Values(move.Files)), func(f storedFile) bool { return f.Size >= maxGroupBytes })
}

// stretch is to the bucket what a file is to the local log: a memtable that pins maxWALFiles of them is sealed.
type stretch struct {
	starts  []uint64 // of the last few
	objects int
	bytes   int64
}

var objectBuffers sync.Pool // of *[]byte

// saveInLog is Save for a move forward.
func (c *Cursor) saveInLog(position int64, state []byte) error {
	t, s := c.table, c.table.store
	s.mu.Lock()
	err := s.refusal(&request{})
	s.mu.Unlock()
	if err != nil {
		return err
	}
	move := &cursorRecord{Table: t.name, Cursor: c.name, Position: position, State: bytes.Clone(state)}
	staged, err := s.stagedFiles(t.name, map[string]cursorState{c.name: {State: state}})
	if err != nil {
		return err
	}
	if move.Files, err = s.remote.files.upload(nil, staged); err != nil {
		return err
	}
	r := &request{cursor: move, done: make(chan error, 1)}
	if r.encoded, err = json.Marshal(move); err != nil {
		return err
	}
	if err := s.enqueue(r); err != nil {
		return err
	}
	return <-r.done
}

// refusal returns why a store with a bucket takes no request for now, or nil. The caller holds mu.
func (s *Store) refusal(r *request) error {
	if s.remote == nil {
		return nil
	}
	for _, m := range r.marks {
		if _, inDoubt := s.remote.marks[m.key]; inDoubt { // an earlier attempt at the same write may be stored
			return s.unsettled()
		}
	}
	if deposed, ok := errors.AsType[*bucketlog.DeposedError](s.failure); ok {
		return fmt.Errorf("%w: %w", ErrClosed, deposed)
	}
	return cmp.Or(s.failure, s.remote.outage)
}

// unsettled returns what the callers of a flight are told if they cannot wait for it, or nil if they can. The caller holds mu.
func (s *Store) unsettled() error {
	if s.failure == nil && s.remote.outage != nil {
		return unsettledError{s.remote.outage}
	}
	return s.failure
}

// giveUp answers every request that waits, if an outage has begun or the store has failed. The caller holds mu.
func (s *Store) giveUp() {
	if s.unsettled() == nil {
		return
	}
	for _, r := range s.queue {
		r.done <- s.refusal(r)
	}
	s.queue = nil
	s.queued.raise()
	for _, f := range s.remote.flights {
		if f.givenUp || f.landing {
			continue
		}
		for i, r := range f.admitted {
			f.admitted[i] = r.detached()
			r.done <- s.unsettled()
		}
		for _, r := range f.answers {
			r.done <- s.refusal(&request{})
		}
		f.answers, f.givenUp = nil, true
	}
}

// detached returns a request that can take effect after r's caller has gone, and has taken its batches along.
func (r *request) detached() *request {
	d := &request{fits: slices.Clone(r.fits), result: r.result, cursor: r.cursor, done: make(chan error, 1)}
	if r.cursor == nil && !r.result.Duplicate {
		var err error
		if d.record, err = decodeRecord(bytes.Clone(r.encoded)); err != nil {
			panic(err) // this process has just encoded it
		}
	}
	return d
}

func (s *Store) sendLoop() {
	var due time.Time // when the objects so far would have gone, had they been gatherTime apart
	for {
		full, ok := s.gather(due.Add(-(burstObjects - 1) * gatherTime))
		if !ok {
			return
		}
		if now := s.opts.Clock.Now(); !full {
			due = now.Add(gatherTime + min(max(due.Sub(now), 0), (burstObjects-1)*gatherTime))
		}
		s.commitMu.Lock()
		s.send()
		s.commitMu.Unlock()
	}
}

// gather waits until there is room for a flight, and either the queue fills one or it is not empty and some time has come.
// It returns false once the store is closing and all are served.
func (s *Store) gather(until time.Time) (full, ok bool) {
	var timer <-chan time.Time
	if wait := until.Sub(s.opts.Clock.Now()); wait > 0 {
		timer = s.opts.Clock.After(min(wait, gatherTime))
	}
	for closing := s.closing; ; {
		s.mu.Lock()
		waiting, room := len(s.queue) > 0, len(s.remote.flights) < maxFlights
		_, full = s.nextGroup()
		queued, moved := s.queued.next(), s.remote.moved.next()
		s.mu.Unlock()
		switch {
		case waiting && room && (full || timer == nil):
			return full, true
		case !waiting && closing == nil:
			return false, false
		}
		select {
		case <-queued:
		case <-moved:
		case <-timer:
			timer = nil
		case <-closing:
			timer, closing = nil, nil
		}
	}
}

// nextGroup returns how many queued requests go into the next object, and whether it is to go at once. The caller holds mu.
func (s *Store) nextGroup() (n int, full bool) {
	size := 0
	for ; n < len(s.queue) && size < maxGroupBytes; n++ {
		size, full = size+len(s.queue[n].encoded), full || s.queue[n].cursor.behind()
	}
	return n, full || size >= maxGroupBytes
}

// send admits the next group and starts to write it. The caller holds commitMu.
func (s *Store) send() {
	b, full := s.remote, s.diskFull()
	s.mu.Lock()
	s.giveUp()
	n, _ := s.nextGroup()
	if n == 0 {
		s.mu.Unlock()
		return
	}
	group := s.queue[:n:n]
	s.queue = s.queue[n:]
	f := &flight{began: s.opts.Clock.Now(), written: make(chan struct{})}
	if f.arrival = s.time.tick(f.began); len(b.flights) == 0 {
		b.waiting, s.time.writing = f.began, f.arrival
		clear(b.places)
		clear(b.marks)
	}
	b.flights = append(b.flights, f)
	b.moved.raise()
	s.mu.Unlock()

	var admitted []*request
	var refused []answer
	size := 0
	for _, r := range group {
		if err := s.admitAny(r, f, full); err != nil {
			refused = append(refused, answer{r.done, err})
		} else if admitted = append(admitted, r); !r.result.Duplicate {
			size += recordFrameSize + len(r.encoded)
		}
	}
	if size == 0 {
		defer close(f.written)
	} else {
		object, sequence := encodeObject(admitted, size), b.sequence
		b.sequence++
		defer b.workers.Go(func() {
			spare, err := b.log.Append(b.ctx, sequence, object)
			if spare && cap(object) == objectBufferSize {
				objectBuffers.Put(&object)
			}
			if err == nil { // else the store has stopped
				close(f.written)
			}
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f.size, f.admitted, f.answers, f.givenUp = size, admitted, refused, false
	s.giveUp()
}

// admitAny is admit, for a cursor's move too.
func (s *Store) admitAny(r *request, f *flight, full error) error {
	if move := r.cursor; move != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		t := s.tables[move.Table]
		if t == nil {
			return ErrNoTable
		}
		return t.checkMove(move.Cursor, move.Position)
	}
	err := s.admit(r, f.began, full, s.remote.places, s.remote.marks)
	if err == nil && !r.result.Duplicate {
		r.clock, r.arrival = f.began.UnixMicro(), f.arrival
		r.encoded = r.stamp(r.encoded)
	}
	return err
}

// objectBufferSize has room for the request that fills an object, unless that is a large one.
const objectBufferSize = maxGroupBytes + 1<<20

func encodeObject(admitted []*request, size int) (object []byte) {
	if size += 4; size < 1<<20 || size > objectBufferSize { // with the checksum that Append adds
		object = make([]byte, 0, size)
	} else if spare, ok := objectBuffers.Get().(*[]byte); ok {
		object = (*spare)[:0]
	} else {
		object = make([]byte, 0, objectBufferSize)
	}
	for _, r := range admitted {
		kind := byte(rowsKind)
		if r.cursor != nil {
			kind = cursorKind
		}
		if !r.result.Duplicate {
			object = append(le.AppendUint32(append(object, kind), uint32(len(r.encoded))), r.encoded...)
		}
	}
	return object
}

// eachRecord visits the records of an object.
func eachRecord(object []byte, visit func(kind byte, payload []byte) error) error {
	for len(object) > 0 {
		if len(object) < recordFrameSize || int(le.Uint32(object[1:])) > len(object)-recordFrameSize {
			return errBadRecord
		}
		end := recordFrameSize + int(le.Uint32(object[1:]))
		if err := visit(object[0], object[recordFrameSize:end]); err != nil {
			return err
		}
		object = object[end:]
	}
	return nil
}

// confirmLoop has flights take effect. One read of the head serves all that were written before it.
func (s *Store) confirmLoop() {
	b := s.remote
	for {
		s.mu.Lock()
		var written []*flight
		var next <-chan struct{}
		stored, moved := false, b.moved.next()
		for _, f := range b.flights {
			if !isClosed(f.written) {
				next = f.written
				break
			}
			written, stored = append(written, f), stored || f.size > 0
		}
		s.mu.Unlock()
		if len(written) == 0 {
			select {
			case <-next:
			case <-moved:
			case <-b.ctx.Done():
				return
			}
		}
		if stored {
			if err := b.log.Confirm(b.ctx); err != nil {
				if b.ctx.Err() == nil {
					_ = s.fail(err) // watchLoop tells the callers
				}
				return
			}
		}
		for _, f := range written {
			s.land(f)
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// land has the first flight take effect, and answers its callers.
func (s *Store) land(f *flight) {
	b := s.remote
	s.mu.Lock()
	movesCursor := slices.ContainsFunc(f.admitted, func(r *request) bool { return r.cursor != nil })
	s.mu.Unlock()
	if movesCursor { // an edit in progress would put the old position back
		s.manifestMu.Lock()
		defer s.manifestMu.Unlock()
	}
	s.mu.Lock()
	f.landing = true
	s.mu.Unlock()
	if f.size > 0 {
		s.publish(f.admitted, f.began)
	}

	s.mu.Lock()
	for _, r := range f.admitted {
		if r.cursor != nil && !s.applyMove(r.cursor) {
			f.answers = append(f.answers, answer{r.done, ErrNoCursor})
			continue
		}
		for _, m := range r.marks {
			if b.marks[m.key].to == s.marks.all[m.key].to {
				delete(b.marks, m.key)
			}
		}
		f.answers = append(f.answers, answer{r.done, nil})
	}
	if b.flights, b.waiting, s.time.writing = b.flights[1:], s.opts.Clock.Now(), 0; len(b.flights) > 0 {
		s.time.writing = b.flights[0].arrival
	}
	if f.size > 0 {
		s.countObject(int64(f.size))
	}
	s.noticeOutage()
	b.moved.raise()
	s.mu.Unlock()
	for _, r := range f.answers {
		r.done <- r.err
	}
}

// applyMove moves a cursor, unless it has been dropped meanwhile. The caller holds manifestMu and mu.
func (s *Store) applyMove(move *cursorRecord) bool {
	t := s.tables[move.Table]
	if t == nil {
		return false
	}
	old, ok := t.state.Cursors[move.Cursor]
	if ok {
		t.state.Cursors = maps.Clone(t.state.Cursors)
		t.state.Cursors[move.Cursor] = cursorState{Position: move.Position, State: move.State, Unpinned: old.Unpinned}
	}
	return ok
}

// countObject moves past an object that has taken effect, and seals the memtables that pin too many. The caller holds mu.
func (s *Store) countObject(size int64) {
	b, run := s.remote, &s.remote.stretch
	s.wals.current++
	s.wals.end, b.logged = s.wals.current, b.logged+size
	b.dirty.Store(true)
	if run.objects, run.bytes = run.objects+1, run.bytes+size; run.objects < stretchObjects && run.bytes < s.walFileBytes() {
		return
	}
	if run.starts, run.objects, run.bytes = append(run.starts, s.wals.current), 0, 0; len(run.starts) < maxWALFiles {
		return
	}
	for _, t := range s.tables {
		if m := t.active(); m != nil && m.wal < run.starts[0] {
			s.freeze(m)
		}
	}
	run.starts = run.starts[1:]
}

// drain waits until every flight has taken effect, if there is a bucket. The caller holds commitMu.
func (s *Store) drain() error {
	for b := s.remote; b != nil; {
		s.mu.Lock()
		err, done, moved := cmp.Or(s.failure, b.outage), len(b.flights) == 0, b.moved.next()
		s.mu.Unlock()
		if err != nil || done {
			return err
		}
		select {
		case <-moved:
		case <-b.ctx.Done():
			return cmp.Or(s.Err(), ErrClosed)
		}
	}
	return nil
}
