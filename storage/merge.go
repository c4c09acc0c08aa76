package storage

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/column"
)

// A quiet table beside a busy one has its memtables sealed small, since they pin the log. So do restarts,
// and many tables that share little memory. Merging joins such segments into one of at most a memtable's size.
const (
	// mergeEvery is also the least age of a segment that is merged, so that a burst of rows does not compete with merging them.
	mergeEvery = time.Minute
	// minMergeInputs keeps a row from being rewritten for little gain.
	minMergeInputs = 4
)

// merge is the edit that puts a segment in the place of those that it covers. They stay on disk for QueryGrace.
type merge struct {
	Segment *Segment `json:"segment"`
	At      int64    `json:"at"` // Unix microseconds
}

var errOvertaken = errors.New("the segments changed during the merge")

// Merge joins each table's runs of small segments. The store calls it every minute; a test calls it after moving the clock.
func (s *Store) Merge() (err error) {
	s.mergeMu.Lock()
	defer s.mergeMu.Unlock()
	defer s.sealMemory.Store(nil)
	for _, t := range s.Tables() {
		if failed := s.check(t.mergeRuns()); failed != nil {
			err = errors.Join(err, fmt.Errorf("merging segments of table %s: %w", t.name, failed))
		}
	}
	return err
}

func (t *Table) mergeRuns() (err error) {
	s := t.store
	s.mu.Lock()
	segments, state := t.segments, t.state
	s.mu.Unlock()
	settled := s.opts.Clock.Now().Add(-mergeEvery).UnixMicro()
	for len(segments) >= minMergeInputs && !s.stopping() {
		run := mergeable(segments, &state, s.opts.SegmentBytes, settled)
		if worthMerging(run) {
			run = t.alike(run)
		}
		if !worthMerging(run) || s.Room() < 2*totalBytes(run) {
			segments = segments[1:]
			continue
		}
		// A damaged segment must not keep the later ones from being merged.
		if failed := t.merge(run); !errors.Is(failed, errOvertaken) {
			err = errors.Join(err, s.check(failed))
		}
		segments = segments[len(run):]
	}
	return err
}

func (s *Store) stopping() bool {
	select {
	case <-s.closing:
		return true
	default:
		return s.Err() != nil
	}
}

// mergeable returns the longest run of the first segments that one memtable could have held: in
// size, and in spanning no more than a tenth of the TTL, since its rows will expire together.
func mergeable(segments []*Segment, state *tableState, most, settled int64) []*Segment {
	first, size := segments[0], int64(0)
	for i, g := range segments {
		size += g.Memory // which format 1 did not record
		follows := i == 0 || g.From == segments[i-1].To && g.Arrivals[0].Time >= segments[i-1].Last
		span := time.Duration(g.Last-first.Arrivals[0].Time) * time.Microsecond
		if !follows || g.Memory == 0 || size > most || g.From < state.Expired || g.Last > settled || state.TTL > 0 && span > state.TTL/10 {
			return segments[:i]
		}
	}
	return segments
}

// worthMerging reports whether every row of a run would at least double the size of its segment, so that none is rewritten often.
func worthMerging(run []*Segment) bool {
	var total, largest int64
	for _, g := range run {
		total, largest = total+g.Memory, max(largest, g.Memory)
	}
	return len(run) >= minMergeInputs && 2*largest <= total
}

// alike cuts a run short where a column changes its type, so that a merge converts no value, or where a footer cannot be read.
func (t *Table) alike(run []*Segment) []*Segment {
	seen := map[string]column.Field{}
	for i, g := range run {
		f, err := t.store.cache.summary(g)
		if err != nil {
			return run[:i]
		}
		for folded, col := range f.index {
			field := f.fields[col]
			if other, ok := seen[folded]; ok && other != field {
				return run[:i]
			}
			seen[folded] = field
		}
	}
	return run
}

// merge writes one segment with the rows of a run, and puts it in the run's place.
// If it is interrupted before the manifest has it, the next start deletes the file.
func (t *Table) merge(run []*Segment) error {
	s := t.store
	merged := &Segment{span: joinSpans(run)}
	rows, positions := &frame{}, &column.Vector{Type: column.Int64}
	var buffers segmentBuffers
	var arrivals []Run
	for _, g := range run {
		some, err := s.cache.runs(g)
		if err != nil {
			return t.unlessOvertaken(run, err)
		}
		arrivals = append(arrivals, some...)
		p, err := s.cache.newSegmentPart(g, &Scan{}, &buffers)
		if err == nil {
			err = p.appendTo(rows, positions, slices.Sorted(maps.Values(p.index)), nil)
			p.close()
		}
		if err != nil {
			return t.unlessOvertaken(run, err)
		}
		merged.Level, merged.Deleted = max(merged.Level, g.Level+1), merged.Deleted+g.Deleted
	}
	if err := t.writeSegment(merged, rows, positions, arrivals); errors.Is(err, ErrFailed) {
		return err
	} else if err != nil {
		return t.unlessOvertaken(run, err)
	}
	err := t.update(func(e *tableEdit) error {
		if !t.holds(run) {
			return errOvertaken
		}
		e.Merge, e.lazy = &merge{Segment: merged, At: s.opts.Clock.Now().UnixMicro()}, true
		return nil
	})
	if err != nil && !errors.Is(err, ErrFailed) { // after a failed sync, the manifest may have the edit
		return errors.Join(err, s.remove(merged.path))
	}
	return err
}

// holds reports whether a run is still in the table, with no row deleted and no column dropped or folded. The caller holds mu.
func (t *Table) holds(run []*Segment) bool {
	rest := t.segments[firstEndingAfter(t.segments, run[0].From):]
	return slices.Equal(rest[:min(len(rest), len(run))], run)
}

// unlessOvertaken returns the error of a merge, unless the likely cause is that its files were deleted meanwhile.
func (t *Table) unlessOvertaken(run []*Segment, err error) error {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	if !t.holds(run) {
		return errOvertaken
	}
	return err
}

// joinSpans joins consecutive spans, and keeps as many of their arrivals as one memtable would have.
func joinSpans(run []*Segment) span {
	first, last := run[0], run[len(run)-1]
	joined := span{From: first.From, To: last.To, Last: last.Last, Arrivals: first.Arrivals[:1:1]}
	gap := max(1e6, (joined.Last-first.Arrivals[0].Time)/500)
	for _, g := range run {
		for _, a := range g.Arrivals {
			if a.Time-joined.Arrivals[len(joined.Arrivals)-1].Time >= gap {
				joined.Arrivals = append(joined.Arrivals, a)
			}
		}
	}
	return joined
}

// applyMerge is part of apply.
func (t *Table) applyMerge(m *merge) {
	t.adopt(m.Segment)
	from, to := firstEndingAfter(t.segments, m.Segment.From), firstEndingAfter(t.segments, m.Segment.To)
	for _, g := range t.segments[from:to] {
		t.release(g)
		old := *g
		old.Replaced, old.Arrivals = m.At, nil
		t.replaced = append(t.replaced, &old)
	}
	t.segments = slices.Concat(t.segments[:from], []*Segment{m.Segment}, t.segments[to:])
	t.segmentBytes = totalBytes(t.segments)
}

// purge deletes the segments that were merged into others so long ago that no query can still be reading them.
func (t *Table) purge(now time.Time) error {
	before := now.Add(-QueryGrace).UnixMicro()
	t.store.mu.Lock()
	due := slices.ContainsFunc(t.replaced, func(g *Segment) bool { return g.Replaced <= before })
	t.store.mu.Unlock()
	if !due {
		return nil
	}
	return t.discard(func(e *tableEdit) error {
		e.Purge, e.lazy = before, true
		return nil
	})
}
