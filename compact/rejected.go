package compact

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/storage"
)

const (
	// maxRejectedBytes is how much one sink may hold in the table rejected. Past it, the sink waits.
	maxRejectedBytes = 1 << 30
	// maxRoundRejectedBytes bounds what a round rejects, which is held in memory and is one commit.
	maxRoundRejectedBytes = 8 << 20
	// replayBatchRows keeps a batch of rows with different columns small.
	replayBatchRows = 1000
)

// rejections are rows on their way to the table rejected.
type rejections struct {
	entries   []rejected.Entry
	bytes     int64
	positions []int64 // of the entries, if they came with them
}

func entryBytes(e *rejected.Entry) int64 { return int64(len(e.Data) + len(e.Reason)) }

// reject adds a row of b to r.
func (d *Delivery) reject(r *rejections, b *column.Batch, bad column.BadRow) {
	if positions := b.Column(column.PositionName); positions != nil {
		r.positions, b = append(r.positions, positions.Ints[bad.Row]), b.Without(column.PositionName)
	}
	e := rejected.Entry{
		Time: d.clock.Now(), Source: "sink", Table: d.table.Name(), Sink: d.sink.Name,
		Reason: bad.Reason, Format: rejected.Row, Data: rejected.RowData(b, bad.Row),
	}
	r.entries, r.bytes = append(r.entries, e), r.bytes+entryBytes(&e)
}

// tally is the bytes of one sink's entries between two positions of the table rejected.
type tally struct{ from, to, bytes int64 }

// roomFor fails if the table rejected may not take r from this sink.
func (d *Delivery) roomFor(r *rejections) error {
	table := d.store.Table(rejected.Table)
	if table == nil {
		return errors.New(r.entries[0].Reason)
	}
	now := table.Snapshot()
	if now.From != d.tally.from { // a replay or a dismissal has been through it
		d.tally = tally{from: now.From, to: now.From}
	}
	for held, err := range rejected.Read(table, d.tally.to, now.To) {
		if err != nil {
			return err
		}
		if d.tally.to = held.End; held.Table == d.table.Name() && held.Sink == d.sink.Name {
			d.tally.bytes += entryBytes(&held.Entry)
		}
	}
	if d.tally.bytes > 0 && d.tally.bytes+r.bytes > d.rejectedBytes {
		return fmt.Errorf("the sink has filled its %s of the table rejected, and waits until the cause is mended or those rows are dismissed: %s",
			humanize.IBytes(uint64(d.rejectedBytes)), r.entries[0].Reason)
	}
	return nil
}

func rejectedWrite(entries []rejected.Entry, marks []storage.Mark) storage.Write {
	b := rejected.NewBatch()
	for _, e := range entries {
		rejected.Add(b, e)
	}
	return storage.Write{Rows: []storage.Rows{{Table: rejected.Table, Batch: b}}, Marks: marks}
}

// saveRejecting saves a plan that leaves some rows out, in one step with putting those in the table rejected.
func (d *Delivery) saveRejecting(ctx context.Context, p plan, r *rejections) error {
	err := d.commitWith(ctx, p, rejectedWrite(r.entries, nil))
	if err == nil {
		d.countRejected(r.entries)
	}
	return errors.Join(err, d.settle())
}

// Replay gives the sink the rows of its own entries in the table rejected, if its filter now lets them through.
// It returns the entries on which the filter still fails, and has appended those to the table again.
//
// All that is one step with committing marks. After an error, none of it has happened.
func (d *Delivery) Replay(ctx context.Context, entries []rejected.Entry, marks []storage.Mark) (stay []rejected.Entry, err error) {
	err = d.interrupt(ctx, func() error {
		if err := d.deliver(ctx, 0); err != nil {
			return fmt.Errorf("the sink has other rows to deliver first: %w", err)
		}
		batches, err := decodeEntries(entries)
		if err != nil {
			return err
		}
		var schemas []column.Schema
		for _, b := range batches {
			schemas = append(schemas, exactSchema(b))
		}
		p, err := d.stageWith(ctx, schemas, func(s stager, _ column.Schema) (int64, error) {
			for _, b := range batches {
				undecided, err := d.feed(ctx, s, b)
				if err != nil {
					return 0, err
				}
				for _, bad := range undecided {
					stay = append(stay, entries[bad.Row])
					stay[len(stay)-1].Reason = bad.Reason
				}
				entries = entries[b.Rows:]
			}
			return d.position, nil
		})
		if err == nil {
			err = d.commitWith(ctx, p, rejectedWrite(stay, marks))
		}
		if err == nil {
			_ = d.deliver(ctx, 0) // the rows are in the plan, so Run retries and reports
		}
		return err
	})
	return stay, err
}

// decodeEntries returns the entries' rows in order, in batches within which a name has one type.
func decodeEntries(entries []rejected.Entry) (batches []*column.Batch, _ error) {
	merged, fields := new(column.Merger), map[string]column.Field{}
	for _, e := range entries {
		row, _, err := column.DecodeBatch(e.Data)
		if err != nil || row.Rows != 1 {
			return nil, fmt.Errorf("entry %s holds no row", e.ID)
		}
		fits := merged.Rows() < replayBatchRows
		for _, f := range row.Schema() {
			known, ok := fields[column.Fold(f.Name)]
			fits = fits && (!ok || known.Name == f.Name && known.Type == f.Type)
		}
		if !fits {
			batches, merged = append(batches, merged.Batch().Dense()), new(column.Merger)
			clear(fields)
		}
		for _, f := range row.Schema() {
			fields[column.Fold(f.Name)] = f
		}
		merged.Add(row)
	}
	return append(batches, merged.Batch().Dense()), nil
}

// exactSchema is b's schema, with Inexact set as a table would have it.
func exactSchema(b *column.Batch) column.Schema {
	schema := b.Schema()
	for i := range schema {
		if schema[i].Type == column.Int64 {
			_, bad := column.Convert(&b.Columns[i].Vector, column.Float64)
			schema[i].Inexact = len(bad) > 0
		}
	}
	return schema
}
