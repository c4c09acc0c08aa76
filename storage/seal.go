package storage

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sort"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/parquet"
)

const (
	// maxGroupRows is small enough to decode for the sake of a few rows, and large enough that the work per row group does not show.
	maxGroupRows = 32 << 10
	// groupBytes is about the most memory that the values of a row group take.
	groupBytes = 8 << 20
)

func (s *Store) sealLoop() {
	for {
		select {
		case <-s.sealWanted:
			s.report(errors.Join(s.sealFrozen(), s.checkpoint()))
		case <-s.closing:
			return
		}
	}
}

// sealFrozen seals the memtables that are frozen when it starts, each table's in order.
func (s *Store) sealFrozen() error {
	s.sealMu.Lock()
	defer s.sealMu.Unlock()
	var failed error
	for _, t := range s.AllStored() {
		s.mu.Lock()
		frozen := slices.DeleteFunc(slices.Clone(t.memtables), func(m *memtable) bool { return !m.frozen })
		s.mu.Unlock()
		for i, m := range frozen {
			if err := s.check(t.seal(m)); err != nil {
				failed = fmt.Errorf("sealing table %s: %w", t.name, err)
				break
			}
			frozen[i] = nil // its memory can go while the next is sealed
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sealErr = failed
	s.freed.raise()
	return failed
}

func (t *Table) seal(m *memtable) error {
	s := t.store
	if err := s.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	rows := m.frame.view()
	s.mu.Unlock()
	seg := &Segment{span: m.span}
	if err := t.writeSegment(seg, rows, nil, m.runs); err != nil {
		return err
	}
	return t.update(func(e *tableEdit) error {
		e.Add, e.Sealed, e.lazy = []*Segment{seg}, seg.To, true
		return nil
	})
}

// writeSegment sorts a view of seg's rows into a durable file, and fills in the rest of seg.
// If positions is nil, the rows are in order of position.
func (t *Table) writeSegment(seg *Segment, rows *frame, positions *column.Vector, runs []Run) error {
	t.store.mu.Lock()
	state := t.state
	t.store.mu.Unlock()
	seg.Memory, seg.Keys = rows.size(), map[string]column.Stats{}
	for i := range rows.columns {
		rows.columns[i].Vector = parquet.Distinct(rows.columns[i].Vector)
	}
	var keys []*column.Vector
	var hash *column.Vector
	for i, name := range []string{state.HashBy, state.SortBy} {
		if key := rows.whole(name); key != nil {
			keys, seg.Keys[column.Fold(name)] = append(keys, key), key.Stats()
			if i == 0 {
				hash = key
			}
		}
	}
	if positions != nil {
		keys = append(keys, positions)
	}
	rows.reorder(column.Order(rows.rows, keys...))

	file, err := t.createSegment(seg)
	if err != nil {
		return err
	}
	// Parquet's footer says where each column chunk is, so other readers pass over what lies between the last and it.
	w := parquet.NewWriter(file, append(rows.schema(), column.Field{Name: column.PositionName, Type: column.Int64}))
	ends, err := t.store.writeGroups(w, seg, rows, hash, positions)
	if err == nil {
		err = errors.Join(file.writeBlooms(rows, ends, w.Totals()), file.writeCounts(state.HashBy, hash, rows.order), file.writeRuns(runs), w.Close())
	}
	return file.finish(err)
}

// writeGroups writes sorted rows, with their positions as the last column, and returns where each row group ends.
// hash and positions are as they were before sorting, or nil.
func (s *Store) writeGroups(w *parquet.Writer, seg *Segment, rows *frame, hash, positions *column.Vector) (ends []int, err error) {
	n := len(rows.columns)
	group, scratch := &column.Batch{Columns: make([]column.Column, n+1)}, make([]column.Column, n)
	last := &group.Columns[n]
	most := int(max(min(s.groupRows, groupBytes*int64(rows.rows)/rows.size()), 1))
	for from := 0; from < rows.rows; from += group.Rows {
		to := groupEnd(rows.order, from, most, hash)
		group.Rows, ends = to-from, append(ends, to)
		for i := range n {
			group.Columns[i] = rows.cut(i, from, to, &scratch[i])
		}
		if last.Reset(column.Int64); positions != nil {
			positions.TakeInto(&last.Vector, rows.order[from:to])
		} else {
			for _, row := range rows.order[from:to] {
				last.Ints = append(last.Ints, seg.From+int64(row))
			}
		}
		if err := w.WriteGroup(group); err != nil {
			return nil, err
		}
		runtime.Gosched() // let acknowledgements go first
	}
	return ends, nil
}

// groupEnd ends a row group where the hash key changes, if that leaves it at least half full,
// so that a query for one key decodes few rows of another.
func groupEnd(order []int32, from, most int, hash *column.Vector) int {
	to := min(from+most, len(order))
	if hash == nil || to == len(order) {
		return to
	}
	next, half := hash.AppendText(nil, int(order[to])), from+(most-1)/2
	others := sort.Search(to-half, func(i int) bool { return bytes.Equal(hash.AppendText(nil, int(order[half+i])), next) })
	if others == 0 {
		return to
	}
	return half + others
}
