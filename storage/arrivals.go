package storage

import (
	"encoding/binary"
	"errors"
	"slices"
	"sort"
	"time"
)

// logTime is the time by which commits arrive, in Unix microseconds. It is the clock's, but never goes back: while the clock
// is behind, it runs at nine tenths of the clock's rate, so that it neither stands still nor stays ahead. A table's TTL
// counts by the clock itself, so that a reading far in the future does not keep every later row until then.
type logTime struct {
	now     int64
	clock   int64 // at the last tick
	writing int64 // the arrival of the group that is being written, or zero
}

func (l *logTime) tick(now time.Time) int64 {
	clock := now.UnixMicro()
	step := max(clock-l.clock, 0)
	l.now, l.clock = max(clock, l.now+step-step/10), clock
	return l.now
}

// arrive gives the next group its arrival. Horizon stays there until arrived is called.
func (s *Store) arrive() (clock time.Time, arrival int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	clock = s.opts.Clock.Now()
	s.time.writing = s.time.tick(clock)
	return clock, s.time.writing
}

func (s *Store) arrived() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.time.writing = 0
}

// Horizon returns a time, in Unix microseconds, before which no commit will arrive that is not yet visible. So take it before a Snapshot.
//
// It writes nothing, so a restart with the clock set back can break the promise, though never so far that arrivals
// decrease. A reader that has acted on a horizon keeps it, and takes any earlier arrival that follows as that horizon.
func (s *Store) Horizon() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.time.writing != 0 {
		return s.time.writing
	}
	return s.time.tick(s.opts.Clock.Now())
}

// Run says that the rows from a position up to that of the next run arrived at a time, in Unix microseconds.
type Run struct {
	Position int64 `json:"p"`
	Time     int64 `json:"t"`
}

const runBytes = 16

// Arrivals returns when the rows from one position up to another arrived, in order. The first run starts no later than the first of
// them that the table holds. Times never decrease, except among the rows of formats 1 and 2, which kept only samples of the clock.
func (t *Table) Arrivals(from, to int64) (runs []Run, err error) {
	s := t.store
	for from < to {
		var seg *Segment
		var some []Run
		var end int64
		s.mu.Lock()
		if i := firstEndingAfter(t.segments, from); i < len(t.segments) {
			seg, end = t.segments[i], t.segments[i].To
		} else if i := slices.IndexFunc(t.memtables, func(m *memtable) bool { return m.To > from }); i >= 0 {
			some, end = t.memtables[i].runs, t.memtables[i].To
		}
		s.mu.Unlock()
		if end == 0 {
			break
		}
		if seg != nil {
			if some, err = s.cache.runs(seg); err != nil {
				if errors.Is(t.unlessOvertaken([]*Segment{seg}, err), errOvertaken) {
					continue
				}
				return nil, err
			}
		}
		first := max(sort.Search(len(some), func(i int) bool { return some[i].Position > from })-1, 0)
		last := sort.Search(len(some), func(i int) bool { return some[i].Position >= to })
		for _, run := range some[first:max(first, last)] {
			runs = extendRuns(runs, Run{Position: max(run.Position, from), Time: run.Time})
		}
		from = end
	}
	return runs, nil
}

func extendRuns(runs []Run, next Run) []Run {
	if n := len(runs); n > 0 && runs[n-1].Time == next.Time {
		return runs
	}
	return append(runs, next)
}

// writeRuns writes each run as its difference from the one before.
func (w *segmentWriter) writeRuns(runs []Run) error {
	var encoded []byte
	var before Run
	for _, run := range runs {
		encoded = binary.AppendVarint(binary.AppendVarint(encoded, run.Position-before.Position), run.Time-before.Time)
		before = run
	}
	w.seg.Runs = extent{Offset: w.seg.Bytes, Size: int64(len(encoded))}
	_, err := w.Write(encoded)
	return err
}

// runs returns the arrivals of a segment's rows. The caller must not change them.
func (c *Cache) runs(seg *Segment) ([]Run, error) {
	if seg.Runs.Size == 0 {
		return seg.Arrivals, nil
	}
	key := cacheKey{seg.id, runsChunk}
	c.mu.Lock()
	runs, ok := c.get(key).([]Run)
	c.mu.Unlock()
	if ok {
		return runs, nil
	}
	r := &segmentReader{fs: c.fs, seg: seg}
	defer r.close()
	encoded := make([]byte, seg.Runs.Size)
	if _, err := r.ReadAt(encoded, seg.Runs.Offset); err != nil {
		return nil, r.explain(err)
	}
	for run := (Run{}); len(encoded) > 0; runs = append(runs, run) {
		for _, field := range []*int64{&run.Position, &run.Time} {
			step, n := binary.Varint(encoded)
			if n <= 0 {
				return nil, &CorruptError{File: seg.path, Offset: seg.Runs.Offset, Reason: "the arrivals are malformed"}
			}
			*field, encoded = *field+step, encoded[n:]
		}
	}
	c.put(key, runs, int64(runBytes*cap(runs)), ^uint64(0))
	return runs, nil
}
