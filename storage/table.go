package storage

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// Table is a log of rows, held in segments and then memtables that cover its positions in order. Delete leaves positions with no row.
type Table struct {
	store      *Store
	name       string
	config     TableConfig // with configured, written under commitMu, manifestMu and mu, and read under any
	configured bool
	shape      atomic.Pointer[column.Shape] // replaced under commitMu

	// Guarded by store.mu.
	state        tableState
	segments     []*Segment            // entries are never overwritten, so a copy of the slice may be read without the lock
	replaced     []*Segment            // by merges, and kept for the scans that were reading them
	probeFiles   map[*Segment]vfs.File // see probeFile
	segmentBytes int64
	memtables    []*memtable // all but the last are frozen
	next         int64       // the position of the next row
	grew         signal
	lags         []lag // in order of position and of time
}

// Name returns the table's name.
func (t *Table) Name() string { return t.name }

// Config returns the table's entry in Options or Reconfigure, or the zero value if it has none.
func (t *Table) Config() TableConfig {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	return t.config
}

// Schema returns the table's columns. The caller must not change it.
func (t *Table) Schema() column.Schema { return t.shape.Load().Schema() }

// Shape returns the table's columns with its rules, against which a batch can be tried before it is committed.
func (t *Table) Shape() *column.Shape { return t.shape.Load() }

// Epoch returns a number that changes when the table is truncated or dropped.
func (t *Table) Epoch() int64 {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	return t.state.Epoch
}

func newEpoch() int64 { return 1 + rand.Int64N(1<<52) }

// Snapshot is a table at one moment: rows never change, so positions and types are all that it takes.
type Snapshot struct {
	Oldest   int64 // the first row still held, which may have expired
	From, To int64 // the visible rows
	Schema   column.Schema
}

// Snapshot returns the table as it is now. It pins nothing: its rows stay readable for ten minutes after they expire.
func (t *Table) Snapshot() Snapshot {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	return Snapshot{Oldest: t.state.Oldest, From: t.state.Expired, To: t.next, Schema: t.Schema()}
}

// Wait returns once the table has a row at position, or with ErrNoTable once it is not listed.
func (t *Table) Wait(ctx context.Context, position int64) error {
	return t.store.await(ctx, &t.grew, func() (bool, error) {
		if !t.configured {
			return false, fmt.Errorf("%w: %s has left the config", ErrNoTable, t.name)
		}
		return t.next > position, nil
	})
}

// PositionAt returns a position from which the table holds every row that arrived at or after when,
// and few that arrived before: up to a second's worth, or a five-hundredth of a memtable's life.
func (t *Table) PositionAt(when time.Time) int64 {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	for p := range t.spans {
		if p.Last >= when.UnixMicro() {
			i := sort.Search(len(p.Arrivals), func(i int) bool { return p.Arrivals[i].Time >= when.UnixMicro() })
			return p.Arrivals[max(i-1, 0)].Position
		}
	}
	return t.next
}

// arrivalOf returns about when a row arrived, or zero if the table does not hold it. The caller holds mu.
func (t *Table) arrivalOf(position int64) time.Time {
	for p := range t.spans {
		if position < p.To {
			i := sort.Search(len(p.Arrivals), func(i int) bool { return p.Arrivals[i].Position > position })
			return time.UnixMicro(p.Arrivals[max(i-1, 0)].Time)
		}
	}
	return time.Time{}
}

// spans yields the table's segments and memtables in order. The caller holds mu.
func (t *Table) spans(yield func(*span) bool) {
	for _, seg := range t.segments {
		if !yield(&seg.span) {
			return
		}
	}
	for _, m := range t.memtables {
		if !yield(&m.span) {
			return
		}
	}
}

// apply is the table's part of Store.apply.
func (t *Table) apply(e tableEdit) {
	t.state, t.next = e.tableState, max(t.next, e.Sealed)
	if e.shape != nil {
		t.shape.Store(e.shape)
	}
	if e.Merge != nil {
		t.applyMerge(e.Merge)
	}
	for len(t.memtables) > 0 && t.memtables[0].To <= e.Sealed {
		t.store.memory -= t.memtables[0].size
		t.store.freed.raise()
		t.memtables = slices.Delete(t.memtables, 0, 1)
	}
	if e.DropColumn != "" {
		e.Fold = &Fold{From: []string{e.DropColumn}}
	}
	if len(t.segments) > 0 && t.segments[0].To <= e.Oldest || len(e.Forget) > 0 || e.Fold != nil || e.Purge != 0 {
		t.segments, t.replaced = t.edited(t.segments, &e), t.edited(t.replaced, &e)
		t.segmentBytes = totalBytes(t.segments)
	}
	for _, seg := range e.Add {
		t.add(seg)
	}
	if len(e.Forget) > 0 { // the new segments take those places, in the slice that edited has made
		slices.SortFunc(t.segments, func(a, b *Segment) int { return cmp.Compare(a.From, b.From) })
	}
}

func (t *Table) add(seg *Segment) {
	t.adopt(seg)
	if t.state.Drops == 0 {
		seg.Only = nil // it lists all the file's columns
	}
	if seg.Replaced != 0 {
		t.replaced = append(t.replaced, seg)
	} else {
		t.segments, t.segmentBytes = append(t.segments, seg), t.segmentBytes+seg.Bytes
	}
}

// edited returns what an edit leaves of some segments, in a new slice.
func (t *Table) edited(segments []*Segment, e *tableEdit) (kept []*Segment) {
	for _, seg := range segments {
		switch {
		case e.removes(seg):
			t.release(seg)
		case e.Fold != nil:
			t.release(seg)
			kept = append(kept, seg.with(e.Fold))
		default:
			kept = append(kept, seg)
		}
	}
	return kept
}

// release lets go of the footer and the open file that the store may hold for a segment. The caller holds mu.
func (t *Table) release(seg *Segment) {
	t.store.cache.forget(seg)
	if file := t.probeFiles[seg]; file != nil {
		_ = file.Close() // it was only read
		delete(t.probeFiles, seg)
		t.store.probeFiles--
	}
}

func totalBytes(segments []*Segment) (size int64) {
	for _, seg := range segments {
		size += seg.Bytes
	}
	return size
}

// bytes returns the size of the table's segments and memtables. The caller holds mu.
func (t *Table) bytes() int64 {
	size := t.segmentBytes
	for _, m := range t.memtables {
		size += m.size
	}
	return size
}

func withoutColumn(s column.Schema, name string) column.Schema {
	return slices.DeleteFunc(slices.Clone(s), func(f column.Field) bool { return strings.EqualFold(f.Name, name) })
}
