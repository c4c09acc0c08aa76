package storage

import (
	"cmp"
	"time"
)

// TableStats describes a table for people and metrics.
type TableStats struct {
	Rows        int64 // visible
	Committed   int64 // ever, which is the next position
	Segments    int
	DiskBytes   int64 // in segments
	MemoryBytes int64
	First, Last time.Time // when the oldest and newest visible rows arrived; zero if there are none
}

// Stats describes the table as it is now.
func (t *Table) Stats() TableStats {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	stats := TableStats{Committed: t.next, Segments: len(t.segments), DiskBytes: t.segmentBytes, MemoryBytes: t.bytes() - t.segmentBytes}
	add := func(p *span, rows int64) {
		if p.To > t.state.Expired {
			stats.Rows += min(rows, p.To-t.state.Expired)
			stats.First, stats.Last = cmp.Or(stats.First, time.UnixMicro(p.Arrivals[0].Time)), time.UnixMicro(p.Last)
		}
	}
	for _, g := range t.segments {
		add(&g.span, g.Rows())
	}
	for _, m := range t.memtables {
		add(&m.span, m.To-m.From)
	}
	return stats
}

// Stats describes the store for people and metrics.
type Stats struct {
	MemoryBytes, MemoryLimit int64
	FreeBytes, TotalBytes    int64 // of the volume; zero if it cannot be asked
	WALFiles                 int
	Marks                    int
}

// Stats describes the store as it is now.
func (s *Store) Stats() Stats {
	free, total, _ := s.fs.Space(s.opts.Dir) // Writable reports the error
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stats{
		MemoryBytes: s.memory, MemoryLimit: s.opts.MemoryBytes, FreeBytes: free, TotalBytes: total,
		WALFiles: int(s.wals.end - s.wals.first), Marks: len(s.marks.all),
	}
}

// Writable returns why the store cannot take writes for now, or nil.
func (s *Store) Writable() error {
	full := s.diskFull()
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.failure, s.remote.unreachable(), full, s.sealErr)
}
