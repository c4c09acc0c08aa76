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
	order := column.Order(rows.rows, keys...)

	file, err := t.createSegment(seg)
	if err != nil {
		return err
	}
	// Parquet's footer says where each column chunk is, so other readers pass over what lies between the last and it.
	w := parquet.NewWriter(file, append(rows.schema(), column.Field{Name: column.PositionName, Type: column.Int64}))
	ends, err := t.store.writeGroups(w, seg, rows, order, hash, positions)
	if err == nil {
		err = errors.Join(file.writeBlooms(rows, order, ends, w.Totals()), file.writeCounts(state.HashBy, hash, order), file.writeRuns(runs), w.Close())
	}
	return file.finish(err)
}

// sealMemory is kept from one segment to the next, and dropped by Merge, so that an idle store holds none.
type sealMemory struct {
	sorter column.Reorderer
	writer parquet.Memory
}

// writeGroups writes rows in an order, with their positions as the last column, and returns where each row group ends.
// hash and positions may be nil.
func (s *Store) writeGroups(w *parquet.Writer, seg *Segment, rows *frame, order []int32, hash, positions *column.Vector) (ends []int, err error) {
	most := int(max(min(s.groupRows, groupBytes*int64(rows.rows)/rows.size()), 1))
	for to := 0; to < rows.rows; ends = append(ends, to) {
		to = groupEnd(order, to, most, hash)
	}
	memory := s.sealMemory.Swap(nil)
	if memory == nil {
		memory = new(sealMemory)
	}
	defer s.sealMemory.Store(memory)
	defer memory.sorter.Start(nil) // so that it holds none of the rows
	memory.sorter.Start(order)
	w.Use(&memory.writer)
	if positions == nil {
		positions = &column.Vector{Type: column.Int64, Ints: make([]int64, rows.rows)}
		for row := range positions.Ints {
			positions.Ints[row] = seg.From + int64(row)
		}
	}
	columns := append(slices.Clip(rows.columns), column.Column{Vector: *positions})
	return ends, w.WriteColumns(ends, func(i int) *column.Column {
		runtime.Gosched() // let acknowledgements go first
		return memory.sorter.Column(&columns[i])
	})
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
