package storage

import (
	"fmt"
	"time"

	"github.com/hotfootdb/hotfoot/column"
)

// One goroutine writes the log. Whatever queues up during an fsync shares the next one, so
// the cost of syncing falls as the load rises, and an idle store adds no delay.
const (
	maxGroupRequests = 1024
	maxGroupBytes    = 8 << 20
)

// enqueue hands r to the committer, unless the store is closing or cannot reach its bucket.
func (s *Store) enqueue(r *request) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.closing:
		return ErrClosed
	default:
	}
	if err := s.refusal(r); err != nil {
		return err
	}
	s.queue = append(s.queue, r)
	s.queued.raise()
	return nil
}

// dequeue waits for the next group, and returns none once the store is closing and all are served.
func (s *Store) dequeue() []*request {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) == 0 {
		queued := s.queued.next()
		select {
		case <-s.closing:
			return nil
		default:
		}
		s.mu.Unlock()
		select {
		case <-queued:
		case <-s.closing:
		}
		s.mu.Lock()
	}
	n := 0
	for size := 0; n < min(len(s.queue), maxGroupRequests) && size < maxGroupBytes; n++ {
		size += len(s.queue[n].encoded)
	}
	group := s.queue[:n:n]
	s.queue = s.queue[n:]
	return group
}

func (s *Store) commitLoop() {
	for group := s.dequeue(); group != nil; group = s.dequeue() {
		s.commitMu.Lock()
		s.commitGroup(group)
		s.commitMu.Unlock()
	}
}

// tablePlace is how the writes admitted so far will leave a table.
type tablePlace struct {
	shape *column.Shape
	next  int64
}

// commitGroup writes, syncs, publishes and acknowledges. Nothing outside it changes
// before the sync, so a write that fails leaves nothing to undo.
func (s *Store) commitGroup(group []*request) {
	places, marks := map[*Table]tablePlace{}, map[markKey]markValue{}
	full, err := s.diskFull(), s.beginWAL()
	now, arrival := s.arrive()
	admitted := group[:0]
	s.group = s.group[:0]
	for _, r := range group {
		refusal := err
		if refusal == nil {
			refusal = s.admit(r, now, full, places, marks)
		}
		if refusal != nil {
			r.done <- refusal
			continue
		}
		if admitted = append(admitted, r); !r.result.Duplicate {
			r.clock, r.arrival = now.UnixMicro(), arrival
			r.encoded = r.stamp(r.encoded)
			s.group = s.wal.frame(s.group, r.encoded)
		}
	}
	if len(s.group) > 0 {
		if err = s.check(s.wal.write(s.group)); err == nil {
			s.publish(admitted, now)
		}
	}
	s.arrived()
	for _, r := range admitted {
		r.done <- err
	}
	if cap(s.group) > 2*maxGroupBytes {
		s.group = nil
	}
	if err == nil {
		s.afterGroup()
	}
}

// admit decides a request against the store as the requests ahead of it will leave it, and gives it its positions.
func (s *Store) admit(r *request, now time.Time, full error, places map[*Table]tablePlace, marks map[markKey]markValue) (err error) {
	if r.stale(places) {
		if err := s.prepare(r, places); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if duplicate, err := s.marks.judge(r.marks, marks); duplicate || err != nil {
		r.result = Result{Duplicate: duplicate}
		return err
	}
	if full != nil {
		return full
	}
	for i, f := range r.fits {
		if limit := f.table.config.MaxBytes; limit > 0 && f.table.bytes() >= limit {
			return &TableError{Table: f.table.name, Index: i, Err: fmt.Errorf("%w of %d bytes", ErrTableFull, limit)}
		}
	}
	for i, f := range r.fits {
		place, ok := places[f.table]
		if !ok {
			place.next = f.table.next
		}
		r.entries[i].position = place.next
		r.fits[i].after = f.after.Dated(now.UnixMicro())
		places[f.table] = tablePlace{shape: r.fits[i].after, next: place.next + int64(r.entries[i].batch.Rows)}
	}
	for _, m := range r.marks {
		marks[m.key] = markValue{to: m.to, digest: m.digest}
	}
	return nil
}

// publish makes synced requests visible.
func (s *Store) publish(admitted []*request, began time.Time) {
	now := s.opts.Clock.Now()
	if s.opts.OnSync != nil {
		s.opts.OnSync(now.Sub(began))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.marks.tick(now)
	for _, r := range admitted {
		if r.result.Duplicate {
			continue
		}
		for i, f := range r.fits {
			f.table.shape.Store(f.after)
			f.table.append(r.entries[i].batch, &r.record)
		}
		for _, m := range r.marks {
			s.marks.apply(m)
		}
	}
	s.relieveMemory()
}

// afterGroup does what no caller need wait for.
func (s *Store) afterGroup() {
	if s.wal.size >= s.walFileBytes() {
		_ = s.endWAL() // its only errors stop the store, which the next commit reports
		return
	}
	s.mu.Lock()
	idle := len(s.queue) == 0
	s.mu.Unlock()
	if idle {
		s.wal.markSynced()
	}
}
