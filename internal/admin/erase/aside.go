package erase

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/storage"
)

// A sieve tests what it has gathered at either of these sizes. Each test starts an engine.
const sieveBytes, sieveCells = 32 << 20, column.MaxCells / 2

// sieve finds the matching rows among inputs that are set aside, and so are in no table.
type sieve struct {
	eraser *Eraser
	of     *Count
	shape  *column.Shape

	inputs       []input // that are yet to be tested
	bytes, cells int

	matched  map[string][]int // the rows of each input, by its key
	untested int              // inputs
}

type input struct {
	key  string
	rows *column.Batch
}

func (e *Eraser) newSieve(c *Count, t *storage.Table) (*sieve, error) {
	own := t.Shape().Rules()
	rules := column.Rules{Declared: c.Columns, MaxColumns: table.MaxColumns, Zone: own.Zone, SortBy: own.SortBy, SortUnit: own.SortUnit}
	shape, err := rules.Shape(nil)
	return &sieve{eraser: e, of: c, shape: shape, matched: map[string][]int{}}, err
}

func (s *sieve) count() (rows int64) {
	for _, matched := range s.matched {
		rows += int64(len(matched))
	}
	return rows
}

// add takes a copy of the columns that the condition could name. The others may be why the input was refused.
func (s *sieve) add(ctx context.Context, key string, b *column.Batch) error {
	known := &column.Batch{Rows: b.Rows, Columns: slices.DeleteFunc(slices.Clone(b.Columns), func(c column.Column) bool {
		return s.of.Columns.Index(c.Name) < 0 && s.of.Columns.Index(column.BaseName(c.Name)) < 0
	})}
	var own column.Merger
	own.Add(known)
	s.inputs, s.bytes, s.cells = append(s.inputs, input{key, own.Batch()}), s.bytes+own.Size(), s.cells+b.Rows*max(len(s.of.Columns), 1)
	if s.bytes < sieveBytes && s.cells < sieveCells {
		return nil
	}
	return s.flush(ctx)
}

func (s *sieve) flush(ctx context.Context) error {
	inputs := s.inputs
	s.inputs, s.bytes, s.cells = nil, 0, 0
	return s.test(ctx, inputs)
}

// test gives some inputs their columns by the data rules, and runs the condition on them.
func (s *sieve) test(ctx context.Context, inputs []input) error {
	var all column.Merger
	for _, in := range inputs {
		all.Add(in.rows)
	}
	if all.Rows() == 0 {
		return nil
	}
	fitted, ok := s.fit(all.Batch())
	switch half := len(inputs) / 2; {
	case !ok && half > 0:
		return errors.Join(s.test(ctx, inputs[:half]), s.test(ctx, inputs[half:]))
	case !ok:
		s.untested++
		return nil
	}
	places := column.Column{Name: positionField.Name, Vector: column.Vector{Type: column.Int64}}
	for row := range fitted.Batch.Rows {
		places.AppendInt(int64(row))
	}
	rows := &column.Batch{Rows: all.Rows(), Columns: append(slices.Clip(fitted.Batch.Dense().Columns), places)}
	withSiblings := Count{Table: s.of.Table, Columns: fitted.Shape.Schema()}
	found, err := s.eraser.match(ctx, s.of.Where, withSiblings.view(table.Fixed(table.Info{}, rows), positionField))
	if err != nil {
		return err
	}
	first := 0
	for _, row := range found.of("").ToArray() {
		for int(row) >= first+inputs[0].rows.Rows {
			first, inputs = first+inputs[0].rows.Rows, inputs[1:]
		}
		s.matched[inputs[0].key] = append(s.matched[inputs[0].key], int(row)-first)
	}
	return nil
}

func (s *sieve) fit(b *column.Batch) (_ column.Fitted, ok bool) {
	fitted, err := s.shape.Fit(b)
	return fitted, err == nil
}

// matchRejected tests the entries that were refused by some time, and whatever the table's sinks have rejected.
func (e *Eraser) matchRejected(ctx context.Context, c *Count, by time.Time) (*sieve, error) {
	t, aside := e.Store.Stored(c.Table), e.Store.Table(rejected.Table)
	s, err := e.newSieve(c, t)
	if err != nil || aside == nil {
		return s, err
	}
	now := aside.Snapshot()
	for held, err := range rejected.Read(aside, now.From, now.To) {
		if err != nil {
			return nil, err
		}
		if held.Format == rejected.Mutation || held.Table != c.Table && held.Table != "" || held.Sink == "" && held.Time.After(by) {
			continue
		}
		if b := e.asStored(ctx, t, &held.Entry); b == nil {
			s.untested++
		} else if err := s.add(ctx, held.ID, b); err != nil {
			return nil, err
		}
	}
	return s, s.flush(ctx)
}

// asStored returns an entry's rows as a replay would give them to a table, or nil if they may not all be that table's.
func (e *Eraser) asStored(ctx context.Context, t *storage.Table, entry *rejected.Entry) *column.Batch {
	b, err := queue.Decode(entry)
	if err != nil {
		return nil
	}
	if entry.ForTable() && b.Rows > 0 {
		// A script may be why it was refused. Its other columns can still be tested.
		if rows, err := e.Pipeline.Prepare(ctx, ingress.Request{Tables: []string{t.Name()}, Batch: b, Source: "replay", Whole: true}); err == nil {
			b = rows[0].Batch
		}
	}
	if entry.Table == "" && len(e.Config().Tables) > 1 { // rows go to the tables whose hash key they have
		keys := b.Values(t.Config().HashBy)
		for row := range b.Rows {
			if v, _ := keys.At(row); v == nil {
				return nil
			}
		}
	}
	return b
}

// clearRejected removes the matching rows. The others of their message stay, as an entry each.
func (e *Eraser) clearRejected(ctx context.Context, c *Count) error {
	rejects, err := e.Rejects()
	if err != nil || rejects == nil {
		return err
	}
	s, err := e.matchRejected(ctx, c, c.Logs[e.Store.ID()].Time)
	if err == nil && len(s.matched) > 0 {
		err = rejects.RemoveRows(ctx, s.matched)
	}
	if err != nil {
		return err
	}
	// Entries that have been removed, now or by an earlier replay or dismissal, are only hidden.
	aside, hidden := e.Store.Table(rejected.Table), roaring64.New()
	now := aside.Snapshot()
	if hidden.AddRange(uint64(now.Oldest), uint64(now.From)); hidden.IsEmpty() {
		return nil
	}
	_, err = aside.Delete(ctx, hidden)
	return err
}

// eventKey tells a parked event by its content, since it has no position.
func eventKey(event *column.Batch) string {
	sum := sha256.Sum256(json.AppendRow(nil, event, 0))
	return string(sum[:16])
}

// matchParked tests the events that arrived by some time.
func (e *Eraser) matchParked(ctx context.Context, c *Count, by time.Time) (*sieve, error) {
	s, failed := e.newSieve(c, e.Store.Stored(c.Table))
	_, err := e.State.RemoveParked(ctx, c.Table, func(event *column.Batch, arrived int64) bool {
		if failed == nil && arrived <= by.UnixMicro() {
			failed = s.add(ctx, eventKey(event), event)
		}
		return false
	})
	if err = errors.Join(failed, err); err != nil {
		return nil, err
	}
	return s, s.flush(ctx)
}

func (e *Eraser) clearParked(ctx context.Context, c *Count) error {
	var by time.Time // a shared store has every log's events
	for _, bound := range c.Logs {
		if bound.Time.After(by) {
			by = bound.Time
		}
	}
	s, err := e.matchParked(ctx, c, by)
	if err == nil && len(s.matched) > 0 {
		_, err = e.State.RemoveParked(ctx, c.Table, func(event *column.Batch, arrived int64) bool {
			return arrived <= by.UnixMicro() && s.matched[eventKey(event)] != nil
		})
	}
	return err
}
