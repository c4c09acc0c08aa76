package storage

import (
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/column"
)

// span is the positions that a memtable or segment covers, and what the clock said when they arrived, in Unix microseconds.
type span struct {
	From     int64 `json:"from"`
	To       int64 `json:"to"`
	Last     int64 `json:"last"`     // the latest arrival
	Arrivals []Run `json:"arrivals"` // a sample that starts at From
}

func (p *span) extend(rows int, now int64) {
	const samples = 1000 // of a span's life so far, and at most one a second
	if n := len(p.Arrivals); n == 0 || now-p.Arrivals[n-1].Time >= max(1e6, (now-p.Arrivals[0].Time)/(samples/2)) {
		p.Arrivals = append(p.Arrivals, Run{Position: p.To, Time: now})
	}
	p.To, p.Last = p.To+int64(rows), max(p.Last, now)
}

// memtable holds the newest rows of a table in order of position.
type memtable struct {
	span
	frame  frame
	runs   []Run // of every commit
	size   int64
	wal    uint64 // the log file that holds its first row
	frozen bool   // it takes no more rows, and waits to be sealed
}

// append adds a synced batch that fits the table. The caller holds mu.
func (t *Table) append(b *column.Batch, r *record) {
	if b.Rows == 0 {
		return
	}
	s, m, now := t.store, t.active(), r.clock
	if m != nil && (t.tooOld(m, now) || m.To != t.next) {
		s.freeze(m)
		m = nil
	}
	if m == nil {
		m = &memtable{span: span{From: t.next, To: t.next}, wal: s.wals.current}
		if ahead := s.ahead.Load(); ahead != nil && ahead.table == t && s.ahead.CompareAndSwap(ahead, nil) {
			m.frame.room = ahead.room
		}
		t.memtables = append(t.memtables, m)
	}
	m.frame.append(b)
	m.runs = extendRuns(m.runs, Run{Position: m.To, Time: r.arrival})
	m.extend(b.Rows, now)
	size := m.frame.size() + int64(runBytes*len(m.runs))
	if nearlyFull := s.opts.SegmentBytes / 8 * 7; m.size < nearlyFull && size >= nearlyFull {
		go t.allocateAhead(m.frame.view(), float64(s.opts.SegmentBytes)/float64(size))
	}
	s.memory, m.size, t.next = s.memory+size-m.size, size, m.To
	if m.size >= s.opts.SegmentBytes {
		s.freeze(m)
	}
	t.grew.raise()
}

// roomAhead is the memory for one table's next memtable. A store keeps only the latest.
type roomAhead struct {
	table *Table
	room  room
}

// allocateAhead is for a table that is about to fill a memtable, and so is likely to fill the next. Clearing
// that much memory takes ten milliseconds, for which the committer would hold up every request.
func (t *Table) allocateAhead(like *frame, scale float64) {
	t.store.ahead.Store(&roomAhead{table: t, room: roomFor(like.columns, scale)})
}

// active returns the memtable that takes rows, or nil. The caller holds mu.
func (t *Table) active() *memtable {
	if n := len(t.memtables); n > 0 && !t.memtables[n-1].frozen {
		return t.memtables[n-1]
	}
	return nil
}

// tooOld reports whether m has been open for a tenth of the TTL. Its rows expire together, so that bounds how late any does.
func (t *Table) tooOld(m *memtable, now int64) bool {
	ttl := t.state.TTL
	return ttl > 0 && (time.Duration(now-m.Arrivals[0].Time)*time.Microsecond).Abs() >= ttl/10
}

// freeze hands a memtable to the sealer. The caller holds mu.
func (s *Store) freeze(m *memtable) {
	m.frozen = true
	select {
	case s.sealWanted <- struct{}{}:
	default:
	}
}

func (s *Store) freezeWhere(due func(*Table, *memtable) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tables {
		if m := t.active(); m != nil && due(t, m) {
			s.freeze(m)
		}
	}
}

// relieveMemory freezes the largest memtables until those that still grow hold under half
// of the memory, so that many tables cannot fill it with none due to be sealed. The caller holds mu.
func (s *Store) relieveMemory() {
	if s.memory < s.opts.MemoryBytes/2 {
		return
	}
	var active []*memtable
	var size int64
	for _, t := range s.tables {
		if m := t.active(); m != nil {
			active, size = append(active, m), size+m.size
		}
	}
	slices.SortFunc(active, func(a, b *memtable) int { return int(b.size - a.size) })
	for _, m := range active {
		if size >= s.opts.MemoryBytes/2 {
			s.freeze(m)
			size -= m.size
		}
	}
}
