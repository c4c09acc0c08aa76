package rollup

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage"
)

// pageRows is how many groups are scanned at once.
const pageRows = 8192

// View is a rollup as a table. Unless it is frozen, each batch shows the groups of its own moment.
type View struct {
	rollup *Rollup
	source *storage.Table
	store  kv.Store
	reader kv.Reader
	frozen *header
	events column.Schema // when it was frozen
}

// View returns the rollup of an event table as it is in a store.
func (r *Rollup) View(store kv.Store, source *storage.Table) View {
	return View{rollup: r, source: source, store: store, reader: store}
}

// Freeze returns the view as it is now, until release is called.
func (v View) Freeze(ctx context.Context) (frozen View, release func(), err error) {
	snapshot, err := v.store.Snapshot(ctx)
	if err != nil {
		return v, nil, err
	}
	v.reader, v.events = snapshot, v.source.Schema()
	if v.frozen, err = v.rollup.readHeader(ctx, snapshot); err != nil {
		snapshot.Close()
		return v, nil, err
	}
	return v, snapshot.Close, nil
}

func (v View) header(ctx context.Context) (*header, error) {
	if v.frozen != nil {
		return v.frozen, nil
	}
	return v.rollup.readHeader(ctx, v.reader)
}

// Describe returns the view's columns and about how many rows it has, with no I/O.
func (v View) Describe() (column.Schema, int64) {
	h := v.frozen
	if h == nil {
		h = v.rollup.seen.Load()
	}
	schema, siblings := column.Schema{{Name: config.RollupTime, Type: column.Timestamp}}, column.Schema(nil)
	for _, family := range v.families(h) {
		schema, siblings = append(schema, family[0]), append(siblings, family[1:]...)
	}
	return append(schema, siblings...), h.Groups
}

// families returns, for each column after the time, that column and its siblings.
func (v View) families(h *header) (families []column.Schema) {
	if v.frozen == nil {
		v.events = v.source.Schema()
	}
	for i, name := range v.rollup.config.Columns()[1:] {
		family := slices.Clone(v.rollup.output(h, i).Types)
		if len(family) == 0 {
			likely, _ := v.rollup.typeFrom(v.events, i)
			family = append(family, likely)
		}
		for j := range family {
			family[j].Name = column.SiblingName(name, family[j].Type)
		}
		family[0].Name, families = name, append(families, family)
	}
	return families
}

// part is the buckets of one build that start from First to Last.
type part struct{ ID, First, Last int64 }

// Plan divides the buckets that a filter may admit into parts of equal time.
func (v View) Plan(ctx context.Context, filter column.Filter) (parts [][]byte, err error) {
	const mostParts, partRows = 16, 64 << 10
	r := v.rollup
	h, err := v.header(ctx)
	if err != nil || h.ID == 0 { // the groups of a first commit that follows would pass for those of a rebuild
		return nil, err
	}
	first, last := timesOf(filter)
	var ends [2]int64
	for i := range ends {
		found, _, err := v.reader.Scan(ctx, kv.Range{From: r.bucketKey(groups, first), To: r.bucketKey(groups, last+1), Reverse: i == 1, Limit: 1})
		if len(found) == 0 || err != nil {
			return nil, err
		}
		ends[i], _ = r.cutKey(found[0].Key)
	}
	n := min(h.Groups/partRows+1, mostParts)
	for p, step := (part{ID: h.ID, First: ends[0]}), max(ends[1]/n-ends[0]/n, r.every); p.First <= ends[1]; p.First = p.Last + 1 {
		if p.Last = ends[1]; int64(len(parts)) < n-1 {
			p.Last = min(p.First+step-1, p.Last)
		}
		encoded, _ := binary.Append(nil, binary.BigEndian, p) // its size is fixed
		parts = append(parts, encoded)
	}
	return parts, nil
}

// timesOf returns bounds on the times that a filter admits.
func timesOf(filter column.Filter) (first, last int64) {
	const beyond = farthest + farthest/2 // any bucket
	first, last = -beyond, beyond
	for _, d := range filter {
		if d.Column != config.RollupTime || d.Type != column.Timestamp {
			continue
		} else if len(d.Ranges) == 0 {
			return 1, 0
		}
		if low := d.Ranges[0].Low; low.Bounded {
			first = max(first, low.Value.Int)
		}
		if high := d.Ranges[len(d.Ranges)-1].High; high.Bounded {
			last = min(last, high.Value.Int)
		}
	}
	return first, last
}

// Rows reads a part of a view.
type Rows struct {
	View
	ctx    context.Context
	id     int64
	wanted column.Schema
	rest   kv.Range
	page   []kv.Pair // of the last batch
}

// Read reads a part from its start, or from a result of Rest. Its batches have those of the wanted columns that the rollup has, in their present types.
func (v View) Read(ctx context.Context, wanted column.Schema, encoded, rest []byte) (*Rows, error) {
	var p part
	if n, err := binary.Decode(encoded, binary.BigEndian, &p); err != nil || n != len(encoded) {
		return nil, errors.New("the split is not one of this rollup")
	}
	r := kv.Range{From: v.rollup.bucketKey(groups, p.First), To: v.rollup.bucketKey(groups, p.Last+1), Limit: pageRows}
	if bytes.Compare(rest, r.From) > 0 {
		r.From = rest
	}
	return &Rows{View: v, ctx: ctx, id: p.ID, wanted: wanted, rest: r}, nil
}

// Rest returns the place after the first used rows of the last batch.
func (r *Rows) Rest(used int) []byte {
	if used < len(r.page) {
		return r.page[used].Key
	}
	return r.rest.From
}

// Next returns a batch, which may be empty, or io.EOF.
func (r *Rows) Next() (_ *column.Batch, err error) {
	if r.page = nil; bytes.Compare(r.rest.From, r.rest.To) >= 0 {
		return nil, io.EOF
	}
	var more bool
	if r.page, more, err = r.reader.Scan(r.ctx, r.rest); err != nil {
		return nil, err
	} else if more {
		r.rest.From = append(r.page[len(r.page)-1].Key, 0)
	} else {
		r.rest.From = r.rest.To
	}
	h, err := r.header(r.ctx) // after the groups, so that it has every type that they need
	if err != nil {
		return nil, err
	} else if h.ID != r.id {
		return nil, fmt.Errorf("rollup %s was rebuilt during the query", r.rollup.config.Name)
	}
	return r.decode(h)
}

// target is where a column after the time goes, with its siblings.
type target struct {
	types   column.Schema
	vectors []*column.Vector // for each type; nil if it is not wanted
	slot    int              // of a value
}

func (t *target) put(s scalar, row int) bool {
	i, s := s.place(t.types)
	if i < 0 || t.vectors[i] == nil {
		return i >= 0
	}
	v := t.vectors[i]
	switch v.AppendNulls(row - v.Len()); {
	case s.t.IsText() && row > 0 && !v.IsNull(row-1) && bytes.Equal(v.Bytes(row-1), s.Bytes):
		v.AppendCode(v.Codes[row-1])
	case s.t.IsText():
		v.AppendBytes(s.Bytes)
	case s.t == column.Float64:
		v.AppendFloat(s.Float)
	default:
		v.AppendInt(s.Int)
	}
	return true
}

func (r *Rows) decode(h *header) (*column.Batch, error) {
	c, rows := r.rollup.config, len(r.page)
	batch := &column.Batch{Rows: rows, Columns: make([]column.Column, 0, len(r.wanted))}
	add := func(f column.Field) *column.Vector {
		if r.wanted.Index(f.Name) < 0 {
			return nil
		}
		batch.Columns = append(batch.Columns, column.Column{Name: f.Name, Vector: withRoom(f.Type, rows)})
		return &batch.Columns[len(batch.Columns)-1].Vector
	}
	times := add(column.Field{Name: config.RollupTime, Type: column.Timestamp})
	var by, values []target
	for i, family := range r.families(h) {
		t, before := target{types: family}, len(batch.Columns)
		for _, f := range family {
			t.vectors = append(t.vectors, add(f))
		}
		if i < len(c.By) {
			by = append(by, t)
		} else if t.slot = h.slot(c.Values[i-len(c.By)]); t.slot >= 0 && len(batch.Columns) > before {
			values = append(values, t)
		}
	}
	slots := make([][]byte, len(h.Slots))
	for row, pair := range r.page {
		bucket, name := r.rollup.cutKey(pair.Key)
		if times != nil {
			times.AppendInt(bucket)
		}
		long, ok := cutValues(pair.Value, slots)
		d := decoder{rest: name}
		if len(long) > 0 {
			d.rest = long
		}
		for i := range by {
			if s := d.scalar(); s.t != 0 {
				ok = by[i].put(s, row) && ok
			}
		}
		for i := range values {
			d.rest = slots[values[i].slot]
			for s := d.scalar(); s.t != 0; s = d.scalar() {
				ok = values[i].put(s, row) && ok
			}
		}
		if !ok || d.damaged {
			return nil, fmt.Errorf("%w: %q", errDamaged, pair.Key)
		}
	}
	for i := range batch.Columns {
		batch.Columns[i].AppendNulls(rows - batch.Columns[i].Len())
	}
	return batch, nil
}

func withRoom(t column.Type, rows int) column.Vector {
	switch {
	case t.IsText():
		return column.Vector{Type: t, Codes: make([]uint32, 0, rows)}
	case t == column.Float64:
		return column.Vector{Type: t, Floats: make([]float64, 0, rows)}
	}
	return column.Vector{Type: t, Ints: make([]int64, 0, rows)}
}
