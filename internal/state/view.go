package state

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// KeyColumn is the column by which a state table's rows are ordered and looked up.
const KeyColumn = "key"

// View is state as the rows of a table, for SQL.
type View struct {
	Schema column.Schema
	reader kv.Reader
	table  *Table // nil for the parked keys
	spans  func(column.Filter) []span
	add    func(*column.Batch, kv.Pair) error
}

// span is keys of the store: from alone if to is nil.
type span struct{ from, to []byte }

// View returns the table's keys and documents.
func (t *Table) View() View {
	start := prefix(documents, t.name)
	return View{
		Schema: column.Schema{{Name: KeyColumn, Type: column.String}, {Name: "document", Type: column.JSON}},
		reader: t.engine.opts.Store, table: t,
		spans: func(filter column.Filter) []span { return spansOf(start, filter) },
		add: func(b *column.Batch, p kv.Pair) error {
			b.Columns[0].AppendBytes(p.Key[len(start):])
			b.Columns[1].AppendBytes(p.Value)
			return nil
		},
	}
}

// Parked returns the parked keys of all tables.
func (e *Engine) Parked() View {
	return View{
		Schema: column.Schema{
			{Name: "state", Type: column.String}, {Name: KeyColumn, Type: column.String}, {Name: "error", Type: column.String},
			{Name: "since", Type: column.Timestamp}, {Name: "queued", Type: column.Int64}, {Name: "input", Type: column.String},
		},
		reader: e.opts.Store,
		spans: func(filter column.Filter) (spans []span) {
			for _, t := range e.Tables() {
				spans = append(spans, spansOf(prefix(parkings, t.name), filter)...)
			}
			return spans
		},
		add: func(b *column.Batch, pair kv.Pair) error {
			var p queue
			err := decode(pair, &p)
			table, key, _ := bytes.Cut(pair.Key[1:], []byte{0})
			for i, value := range []any{string(table), string(key), p.Error, p.Since, p.size(), p.Input} {
				b.Columns[i].AppendValue(value)
			}
			return err
		},
	}
}

// spansOf returns the keys after a prefix that the filter's first domain on KeyColumn admits, in order.
func spansOf(prefix []byte, filter column.Filter) (spans []span) {
	i := slices.IndexFunc(filter, func(d column.Domain) bool { return d.Column == KeyColumn && d.Type == column.String })
	if i < 0 {
		return []span{{prefix, kv.End(prefix)}}
	}
	edge := func(b column.Bound, after bool, unbounded []byte) []byte {
		switch {
		case !b.Bounded:
			return unbounded
		case after:
			return slices.Concat(prefix, b.Value.Bytes, []byte{0})
		}
		return slices.Concat(prefix, b.Value.Bytes)
	}
	for _, r := range filter[i].Ranges {
		s := span{edge(r.Low, !r.Low.Inclusive, prefix), edge(r.High, r.High.Inclusive, kv.End(prefix))}
		if bytes.Equal(s.to, append(slices.Clip(s.from), 0)) {
			s.to = nil
		}
		spans = append(spans, s)
	}
	return spans
}

// Freeze returns the view as it is now, until release is called.
func (e *Engine) Freeze(ctx context.Context, v View) (frozen View, release func(), err error) {
	snapshot, err := e.opts.Store.Snapshot(ctx)
	if err != nil {
		return View{}, nil, err
	}
	v.reader = snapshot
	return v, snapshot.Close, nil
}

// Size returns about how many rows the view has.
func (v View) Size() int64 {
	if v.table == nil {
		return 0
	}
	return v.table.seen.Load().sum(func(p *part) int64 { return p.Documents })
}

// Build returns a number that changes when the table is rebuilt.
func (v View) Build(ctx context.Context) (int64, error) {
	if v.table == nil {
		return 0, nil
	}
	h, err := v.table.readHeader(ctx, v.reader, 0)
	return h.Build, err
}

// Rows reads a view in order of key. Unless the view is frozen, each batch shows the state
// of its own moment; a key that exists throughout is returned exactly once.
type Rows struct {
	ctx   context.Context
	view  View
	build int64
	spans []span
	page  []kv.Pair // of the last batch
	next  []byte    // the least key that may follow it
}

// Rows starts to read the rows that a filter may admit, from the start or from a result of Rest.
// It fails rather than return rows of any other build than the one given.
func (v View) Rows(ctx context.Context, build int64, filter column.Filter, rest []byte) *Rows {
	r := &Rows{ctx: ctx, view: v, build: build, spans: v.spans(filter), next: []byte{0}}
	if len(rest) > 0 {
		r.skipTo(rest)
	}
	return r
}

func (r *Rows) skipTo(key []byte) {
	for r.next = key; len(r.spans) > 0 && bytes.Compare(r.spans[0].from, key) < 0; r.spans = r.spans[1:] {
		if bytes.Compare(r.spans[0].to, key) > 0 {
			r.spans[0].from = key
			return
		}
	}
}

// Next returns a batch with the view's schema, which may be empty, or io.EOF.
func (r *Rows) Next() (_ *column.Batch, err error) {
	if r.page = nil; len(r.spans) == 0 {
		return nil, io.EOF
	}
	if r.spans[0].to == nil {
		err = r.lookUp()
	} else {
		err = r.scan()
	}
	if err != nil {
		return nil, err
	}
	if build, err := r.view.Build(r.ctx); err != nil {
		return nil, err
	} else if build != r.build {
		return nil, fmt.Errorf("state table %s was rebuilt during the query", r.view.table.name)
	}
	batch := column.NewBatch(r.view.Schema)
	for ; batch.Rows < len(r.page) && err == nil; batch.Rows++ {
		err = r.view.add(batch, r.page[batch.Rows])
	}
	return batch, err
}

func (r *Rows) scan() (err error) {
	const rows = 4096
	var more bool
	s := r.spans[0]
	if r.page, more, err = r.view.reader.Scan(r.ctx, kv.Range{From: s.from, To: s.to, Limit: rows}); more {
		r.skipTo(append(r.page[len(r.page)-1].Key, 0))
	} else {
		r.spans, r.next = r.spans[1:], s.to
	}
	return err
}

// lookUp reads a run of single keys together.
func (r *Rows) lookUp() error {
	const most = 128 // so that the largest documents still make a batch that fits in memory
	var keys [][]byte
	for i := 0; i < min(len(r.spans), most) && r.spans[i].to == nil; i++ {
		keys = append(keys, r.spans[i].from)
	}
	err := r.view.reader.Get(r.ctx, keys, func(i int, value []byte) error {
		r.page = append(r.page, kv.Pair{Key: keys[i], Value: bytes.Clone(value)})
		return nil
	})
	slices.SortFunc(r.page, func(a, b kv.Pair) int { return bytes.Compare(a.Key, b.Key) })
	r.spans, r.next = r.spans[len(keys):], slices.Concat(keys[len(keys)-1], []byte{0})
	return err
}

// Rest returns the place after the first used rows of the last batch.
func (r *Rows) Rest(used int) []byte {
	if used < len(r.page) {
		return r.page[used].Key
	}
	return r.next
}
