package rollup

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
)

// Delta is what some events add to a rollup.
type Delta struct {
	*Rollup
	schema  column.Schema // of the events
	levels  []*level      // the bucket, and then each of By
	events  []int64       // in each group of the last level
	totals  []total       // for each value
	sieve   *sieve
	clock   clock
	groups  []int32 // scratch, as are the next two
	buckets []int64
	kept    column.Batch
}

// Fold reads the events from one position up to another. It takes them in any order, which spares sorting a segment.
func (r *Rollup) Fold(ctx context.Context, source *storage.Table, from, to int64) (*Delta, error) {
	layout, shape := source.Layout(), source.Shape()
	d := &Delta{Rollup: r, schema: shape.Schema(), clock: clock{source: source, rules: shape.Rules(), from: from, to: to}}
	for range 1 + len(r.config.By) {
		d.levels = append(d.levels, newLevel())
	}
	for _, a := range r.config.Values {
		d.totals = append(d.totals, newTotal(a))
	}
	if r.filter != nil {
		d.sieve = r.filter.newSieve()
	}
	scanner := source.Scan(storage.Scan{From: from, To: to, Columns: d.columns(), Layout: layout})
	defer scanner.Close()
	for ctx.Err() == nil {
		batch, err := scanner.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped io.EOF is a file cut short
			return d, nil
		}
		if err == nil {
			err = d.add(ctx, batch)
		}
		if err == nil && to-from > 1 && d.size() > maxBytes {
			err = ErrTooLarge
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

// columns returns those that are read, with the positions last.
func (d *Delta) columns() column.Schema {
	names := []string{d.clock.rules.SortBy}
	for _, f := range d.Fields() {
		names = append(names, f.Columns()...)
	}
	if d.filter != nil {
		names = append(names, d.filter.reads...)
	}
	whole := d.filter != nil && d.filter.reads == nil
	read := slices.DeleteFunc(slices.Clone(d.schema), func(f column.Field) bool {
		return !whole && !slices.ContainsFunc(names, func(name string) bool { return column.BelongsTo(f.Name, name) })
	})
	return append(read, column.Field{Name: column.PositionName, Type: column.Int64})
}

// cutPositions divides a batch of the columns above.
func cutPositions(b *column.Batch) (*column.Batch, []int64) {
	last := len(b.Columns) - 1
	return &column.Batch{Rows: b.Rows, Columns: b.Columns[:last]}, b.Columns[last].Ints
}

func (d *Delta) add(ctx context.Context, batch *column.Batch) (err error) {
	events, positions := cutPositions(batch)
	if d.sieve != nil && events.Rows > 0 {
		rows, err := d.sieve.choose(ctx, events)
		if err != nil {
			return err
		}
		batch.TakeInto(&d.kept, rows)
		events, positions = cutPositions(&d.kept)
	}
	if events.Rows == 0 {
		return nil
	}
	if d.buckets, err = d.Rollup.buckets(d.buckets, &d.clock, events, positions); err != nil {
		return err
	}
	read := map[string][]*column.Vector{"": nil}
	values := func(i int) []*column.Vector {
		f := d.fields[i]
		if _, ok := read[f.String()]; !ok {
			read[f.String()] = exclusive(f.Values(events))
		}
		return read[f.String()]
	}
	d.groups = zeroed(d.groups, events.Rows)
	d.levels[0].divide(d.groups, []*column.Vector{{Type: column.Timestamp, Ints: d.buckets}})
	for i, l := range d.levels[1:] {
		l.divide(d.groups, values(i))
	}
	d.events = grown(d.events, len(d.levels[len(d.levels)-1].members))
	for _, group := range d.groups {
		d.events[group]++
	}
	for i, t := range d.totals {
		for _, v := range values(len(d.config.By) + i) {
			t.add(v, d.groups, len(d.events))
		}
	}
	return nil
}

// size estimates the memory that d holds, and will need to be written.
func (d *Delta) size() int {
	size := 96 * len(d.events)
	for _, l := range slices.Concat(d.levels, cmp.Or(d.sieve, &sieve{}).levels) {
		size += l.size()
	}
	for _, t := range d.totals {
		size += t.size()
	}
	return size
}
