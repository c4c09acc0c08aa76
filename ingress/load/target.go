package load

import (
	"errors"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/storage"
)

const (
	// keepMarks is how long a load is remembered: as long as SQS can hold the notice of a file.
	keepMarks = 14 * 24 * time.Hour
	// markSpan is the range of mark offsets that one load of a file takes, and is more rows than any file has. A load's
	// offset is the end of its range less the rows that remain. A complete load therefore has a multiple of markSpan,
	// whatever the file's length, and a resumed one stays right even if it is given another line for the header.
	markSpan = 1 << 40
)

// target is a table that a file may go to, with the load's progress there. Each table has
// a mark of its own, so that truncating or adding one does not make the others load again.
type target struct {
	table *storage.Table
	key   string
	at    int64 // the mark's offset
	end   int64 // its offset once the load is complete

	before  *column.Shape // the table's when the check began
	after   *column.Shape // what the file makes of it
	leftOut int           // values that a static schema does not declare
}

// pending reads the load's marks, and returns the tables in which it is not complete.
// A complete load begins a new range only if Again is set and none is unfinished.
func (j *job) pending() (targets []*target) {
	again := j.Again
	for _, table := range j.tables {
		t := &target{table: table, key: j.key(table).In(j.store)}
		t.at, _ = j.store.Mark(t.key)
		t.end = max((t.at+markSpan-1)/markSpan, 1) * markSpan
		again = again && t.at%markSpan == 0
		targets = append(targets, t)
	}
	if again {
		for _, t := range targets {
			t.end = t.at + markSpan
		}
	}
	return slices.DeleteFunc(targets, func(t *target) bool { return t.at == t.end })
}

// stored returns how many of the file's rows have been dealt with.
func (t *target) stored(rows int64) int64 { return max(rows-(t.end-t.at), 0) }

// try fits b to the table as the batches before it leave that. With quarantine, it passes over the rows that do not fit.
func (t *target) try(b *column.Batch, quarantine bool) error {
	for {
		fitted, err := t.after.Fit(b)
		if err == nil {
			t.after, t.leftOut = fitted.Shape, t.leftOut+fitted.LeftOut
			return nil
		}
		reject, ok := errors.AsType[*column.RejectError](err)
		if !ok || !quarantine {
			return err
		}
		b, _ = ingress.Without(b, ingress.Culprits(reject, t.before.Schema()))
	}
}

// newColumns returns a batch of no rows that adds the file's new columns to the table, in their final types.
func (t *target) newColumns() *column.Batch {
	return column.NewBatch(t.after.Schema()[len(t.before.Schema()):])
}

// stale reports whether another writer has changed the table in a way that the check did not foresee.
func (t *target) stale() bool {
	now, before, after := t.table.Schema(), t.before.Schema(), t.after.Schema()
	if len(now) < len(before) {
		return true
	}
	for i, f := range now {
		if i < len(before) && f == before[i] {
			continue
		}
		if at := after.Index(f.Name); at >= 0 && after[at].Type != f.Type {
			return true
		}
	}
	return false
}
