package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/hotfootdb/hotfoot/column"
)

// Delete removes the rows at some positions, and returns how many of them the table held. Other rows keep their
// positions. Once it has succeeded, no file of the store has the rows' bytes. It may be repeated.
//
// Each segment that has such a row is written again without it, and one edit puts all the new ones in place. Only a
// disk that cannot hold both old and new makes that several edits. A scan that began before an edit fails with ErrAltered,
// unless it already has all its rows in hand.
func (t *Table) Delete(ctx context.Context, positions *roaring64.Bitmap) (deleted int64, err error) {
	s := t.store
	// The rows leave the log, and its spare files hold whatever they were last used for.
	if err := s.exclusive(s.removeSpares); err != nil {
		return 0, err
	}
	s.mergeMu.Lock()
	defer s.mergeMu.Unlock()
	d := deletion{table: t, positions: positions}
	for again := true; again && err == nil; again = d.overtaken {
		err = s.check(d.pass(ctx))
	}
	if s.Err() == nil { // after a failed sync, the manifest may name any of the files
		err = errors.Join(err, t.removeUnnamed())
	}
	if err != nil {
		return d.deleted, fmt.Errorf("deleting rows of table %s: %w", t.name, err)
	}
	return d.deleted, s.Scrub()
}

// Scrub leaves on disk only the manifest's present state. Its older records have the key bounds of segments that
// are gone, and whatever cursors once held.
func (s *Store) Scrub() error {
	s.manifestMu.Lock()
	defer s.manifestMu.Unlock()
	if s.manifest.closed {
		return ErrClosed
	}
	// A file that a crash left half written would be written over, and its end kept.
	if err := errors.Join(s.Err(), s.remove(s.path(manifestFile+tempSuffix))); err != nil {
		return err
	}
	return s.replaceManifest()
}

// deletion is the work of one call of Delete.
type deletion struct {
	table     *Table
	positions *roaring64.Bitmap
	buffers   segmentBuffers
	written   []rewrite // and not yet in the manifest
	deleted   int64
	overtaken bool // a segment changed during the last pass
}

// rewrite is a segment and what is left of it, which is nil if no row is.
type rewrite struct{ old, left *Segment }

func (d *deletion) pass(ctx context.Context) error {
	t, s := d.table, d.table.store
	s.mu.Lock()
	segments := t.segments
	s.mu.Unlock()
	d.overtaken = false
	for _, g := range segments {
		doomed := roaring64.New()
		doomed.AddRange(uint64(g.From), uint64(g.To))
		if doomed.And(d.positions); doomed.IsEmpty() {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if int64(doomed.GetCardinality()) == g.To-g.From {
			d.written = append(d.written, rewrite{old: g})
			continue
		}
		if s.Room() < 2*g.Bytes {
			if err := d.commit(); err != nil {
				return err
			}
		}
		if err := d.rewrite(g, doomed); err != nil {
			if errors.Is(err, ErrFailed) || !errors.Is(t.unlessOvertaken([]*Segment{g}, err), errOvertaken) {
				return err
			}
			d.overtaken = true
		}
	}
	return d.commit()
}

// rewrite writes a segment again without some rows, if it has any of them.
func (d *deletion) rewrite(g *Segment, doomed *roaring64.Bitmap) error {
	cache := d.table.store.cache
	runs, err := cache.runs(g)
	if err != nil {
		return err
	}
	p, err := cache.newSegmentPart(g, &Scan{}, &d.buffers)
	if err != nil {
		return err
	}
	defer p.close()
	rows, positions := &frame{}, &column.Vector{Type: column.Int64}
	if err := p.appendTo(rows, positions, slices.Sorted(maps.Values(p.index)), doomed); err != nil || int64(rows.rows) == g.Rows() {
		return err
	}
	var left *Segment
	if rows.rows > 0 {
		left = &Segment{span: g.span, Level: g.Level + 1, Deleted: g.To - g.From - int64(rows.rows)}
		if err := d.table.writeSegment(left, rows, positions, runs); err != nil {
			return err
		}
		if b := d.table.store.remote; b != nil { // now, since seals and cursors wait while the edit is saved
			if _, err := b.files.uploadOne(left.path); err != nil {
				return err
			}
		}
	}
	d.written = append(d.written, rewrite{g, left})
	return nil
}

// commit puts what has been written in the place of the old segments, and deletes those and the inputs of earlier merges.
func (d *deletion) commit() error {
	t, written := d.table, d.written
	d.written = nil
	t.store.mu.Lock()
	merged := len(t.replaced) > 0
	t.store.mu.Unlock()
	if len(written) == 0 && !merged {
		return nil
	}
	var deleted int64
	err := t.discard(func(e *tableEdit) error {
		e.Purge, e.Drops = math.MaxInt64, e.Drops+1
		for _, w := range written {
			if !t.holds([]*Segment{w.old}) {
				d.overtaken = true
				continue
			}
			if e.Forget, deleted = append(e.Forget, w.old.From), deleted+w.old.Rows(); w.left != nil {
				e.Add, deleted = append(e.Add, w.left), deleted-w.left.Rows()
			}
		}
		return nil
	})
	if err == nil {
		d.deleted += deleted
	}
	return err
}

// removeUnnamed durably deletes the table's segment files that the manifest does not name. The caller holds mergeMu.
func (t *Table) removeUnnamed() error {
	s, named := t.store, map[string]bool{}
	s.sealMu.Lock()
	defer s.sealMu.Unlock()
	s.mu.Lock()
	for _, g := range slices.Concat(t.segments, t.replaced) {
		named[g.name()] = true
	}
	s.mu.Unlock()
	dir := s.path(tablesDir, t.name)
	err := errors.Join(s.fs.MkdirAll(dir), s.removeAll(dir, func(name string) bool { return named[name] || !strings.HasSuffix(name, segmentSuffix) }))
	return s.check(errors.Join(err, synced(s.fs.SyncDir(dir)), synced(s.fs.SyncDir(s.path(walDir)))))
}

// without returns a row group and its positions without some rows. No text of theirs stays in a dictionary.
func without(group *column.Batch, positions *column.Vector, doomed *roaring64.Bitmap) (*column.Batch, *column.Vector) {
	places, left := make([]int32, group.Rows), &column.Vector{Type: column.Int64}
	for row, position := range positions.Ints {
		if places[row] = -1; !doomed.Contains(uint64(position)) {
			places[row], left.Ints = int32(len(left.Ints)), append(left.Ints, position)
		}
	}
	if left.Len() == group.Rows {
		return group, positions
	}
	out, slots := &column.Batch{Rows: left.Len()}, []int32{}
	for i := range group.Columns {
		c := &group.Columns[i]
		kept := column.Column{Name: c.Name}
		slots = slots[:0]
		for slot := range c.Len() {
			if place := places[c.Row(slot)]; place >= 0 && !c.IsNull(slot) {
				slots, kept.At = append(slots, int32(slot)), append(kept.At, place)
			}
		}
		if len(slots) == 0 {
			continue
		}
		kept.Vector, kept.Sparse = c.Take(slots), true
		kept.Nulls, kept.Dict = nil, usedText(&c.Dict, kept.Codes)
		out.Columns = append(out.Columns, kept.Finished(out.Rows, new(column.Vector)))
	}
	return out, left
}

// usedText returns the entries of a dictionary that some codes use, and changes the codes to suit.
func usedText(all *column.Dict, codes []uint32) (used column.Dict) {
	moved := make([]uint32, all.Len()) // the new code, plus one
	for i, code := range codes {
		if moved[code] == 0 {
			moved[code] = used.Add(all.At(code)) + 1
		}
		codes[i] = moved[code] - 1
	}
	return used
}
