package rollup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

const (
	// maxGroupKey is the longest group that is spelt out in its key. PostgreSQL's index takes no long keys.
	maxGroupKey = 256
	// hashed starts the key of a longer group, and is no type's number.
	hashed = 0xff
	// groupsPerRead is how many groups are read from the store together.
	groupsPerRead = 1024
)

// group is one of a Delta's, as it is written.
type group struct {
	number int32
	events int64
	key    []byte
	long   []byte // its values of By, if the key has only their hash
	sketch []byte // of the value that is being merged; merge leaves nil if it is unchanged
}

// writer is one attempt to write a Delta.
type writer struct {
	*Delta
	ctx    context.Context
	tx     kv.Tx
	header *header
	values []slotted // in order of slot
	bytes  int
	alone  bool // the Delta is of one event, and so cannot be made smaller
}

// slotted is a total with its place in a stored group.
type slotted struct {
	total
	slot int
}

// Write adds d to the store. The transaction must hold the rollup's lock.
func (d *Delta) Write(ctx context.Context, tx kv.Tx, now time.Time) error {
	h, err := d.readHeader(ctx, tx)
	if err != nil {
		return err
	}
	w := &writer{Delta: d, ctx: ctx, tx: tx, header: h, alone: d.clock.to-d.clock.from <= 1}
	for i, a := range d.config.Values {
		if h.slot(a) < 0 {
			h.Slots = append(h.Slots, output{Of: spell(a)})
		}
		w.values = append(w.values, slotted{d.totals[i], h.slot(a)})
	}
	slices.SortFunc(w.values, func(a, b slotted) int { return a.slot - b.slot })
	w.values = slices.CompactFunc(w.values, func(a, b slotted) bool { return a.slot == b.slot })
	for i := range d.fields {
		if f, known := d.typeFrom(d.schema, i); known {
			d.output(h, i).note(f)
		}
	}
	live, err := w.liveGroups(max(h.Floor, d.firstLive(now)))
	for some := range slices.Chunk(live, groupsPerRead) {
		if err == nil {
			err = w.merge(some)
		}
	}
	if d.sieve != nil {
		h.Failed += d.sieve.failed
	}
	d.putHeader(tx, h)
	return err
}

// output returns what a header has for a column after the time, which is empty for a value that it has yet to hear of.
func (r *Rollup) output(h *header, i int) *output {
	if by := len(r.config.By); i < len(h.By) {
		return &h.By[i]
	} else if i >= by && h.slot(r.config.Values[i-by]) >= 0 {
		return &h.Slots[h.slot(r.config.Values[i-by])]
	}
	return &output{}
}

// typeFrom returns the type of a column after the time, as far as the events' columns tell, or else a likely one.
func (r *Rollup) typeFrom(events column.Schema, i int) (f column.Field, known bool) {
	at, fn := events.Index(r.fields[i].String()), ""
	if at >= 0 {
		f = column.Field{Type: widest(events[at].Type), Inexact: events[at].Inexact}
	}
	if by := len(r.config.By); i >= by {
		fn = r.config.Values[i-by].Func
	}
	switch {
	case fn == "count" || fn == "approx_distinct":
		return column.Field{Type: column.Int64}, true
	case fn == "avg" || fn == "sum" && f.Type == column.Float64:
		return column.Field{Type: column.Float64}, true
	case fn == "sum":
		return column.Field{Type: column.Int64}, true
	case at >= 0:
		return f, true
	case fn == "":
		return column.Field{Type: column.String}, false
	}
	return column.Field{Type: column.Int64}, false
}

func (w *writer) grow(bytes int) error {
	if w.bytes += bytes; w.bytes > maxBytes && !w.alone {
		return ErrTooLarge
	}
	return nil
}

// liveGroups returns the groups of the buckets from some time on, in order of key, and counts the events of the others.
func (w *writer) liveGroups(from int64) ([]group, error) {
	live, start := make([]group, 0, len(w.events)), w.key(groups)
	values := make([]string, len(w.levels))
	var spelt []byte
	for number, events := range w.events {
		for i, at := len(w.levels)-1, int32(number); i >= 0; i-- {
			m := w.levels[i].members[at]
			values[i], at = w.levels[i].values[m.value], m.parent
		}
		spelt = spelt[:0]
		for _, value := range values {
			spelt = append(spelt, value...)
		}
		d := decoder{rest: spelt}
		bucket := d.scalar().Int
		if bucket < from {
			w.header.Expired, w.header.Floor = w.header.Expired+events, max(w.header.Floor, bucket+w.every)
			continue
		}
		g, name := group{number: int32(number), events: events}, d.rest
		if len(name) > maxGroupKey {
			hash := sha256.Sum256(name)
			g.long, name = bytes.Clone(name), append([]byte{hashed}, hash[:]...)
		}
		g.key = append(appendBucket(append(make([]byte, 0, len(start)+8+len(name)), start...), bucket), name...)
		for i := range w.header.By {
			if s := d.scalar(); s.t != 0 {
				w.header.By[i].note(s.field())
			}
		}
		if err := w.grow(len(g.key) + len(g.long)); err != nil {
			return nil, err
		}
		live = append(live, g)
	}
	slices.SortFunc(live, func(a, b group) int { return bytes.Compare(a.key, b.key) })
	return live, nil
}

// load returns a copy of each key's value, or nil.
func (w *writer) load(some []group, key func(*group) []byte) ([][]byte, error) {
	keys, values := make([][]byte, len(some)), make([][]byte, len(some))
	for i := range some {
		keys[i] = key(&some[i])
	}
	return values, w.tx.Get(w.ctx, keys, func(i int, value []byte) error {
		values[i] = bytes.Clone(value)
		return w.grow(len(value))
	})
}

func (w *writer) sketchKey(g *group, slot int) []byte {
	return binary.AppendUvarint(append(w.key(sketches), g.key[len(w.config.Name)+3:]...), uint64(slot))
}

// merge adds some groups to the stored ones. A value is of all a group's events or is not there: a group that
// is older than a value never gets it, and one that has an event after the value has left the config loses it.
func (w *writer) merge(some []group) error {
	stored, err := w.load(some, func(g *group) []byte { return g.key })
	if err != nil {
		return err
	}
	sketches := make([][][]byte, len(w.values))
	for i, v := range w.values {
		if _, ok := v.total.(*distinct); ok {
			if sketches[i], err = w.load(some, func(g *group) []byte { return w.sketchKey(g, v.slot) }); err != nil {
				return err
			}
		}
	}
	var row, value []byte
	var old decoder
	slots := make([][]byte, len(w.header.Slots))
	for n := range some {
		g := &some[n]
		if stored[n] == nil {
			clear(slots)
			w.header.Groups++
		} else if _, ok := cutValues(stored[n], slots); !ok {
			return fmt.Errorf("%w: %q", errDamaged, g.key)
		}
		row = appendSized(row[:0], g.long)
		for i, v := range w.values {
			if stored[n] != nil && slots[v.slot] == nil {
				continue
			}
			old, g.sketch = decoder{rest: slots[v.slot]}, at(sketches[i], int32(n))
			if value, err = v.merge(value[:0], g, &old); err == nil && old.damaged {
				err = errDamaged
			}
			if err != nil {
				return fmt.Errorf("%q: %w", g.key, err)
			}
			if g.sketch != nil {
				w.tx.Put(w.sketchKey(g, v.slot), g.sketch)
			}
			old = decoder{rest: value}
			for s := old.scalar(); s.t != 0; s = old.scalar() {
				w.header.Slots[v.slot].note(s.field())
			}
			row = appendSized(binary.AppendUvarint(row, uint64(v.slot)), value)
		}
		w.tx.Put(g.key, row)
		if err := w.grow(len(row)); err != nil {
			return err
		}
	}
	return nil
}

// cutValues puts each value of a stored group in its slot, which is otherwise nil. It returns the group's values of By if its key lacks them.
func cutValues(row []byte, slots [][]byte) (long []byte, ok bool) {
	clear(slots)
	d := decoder{rest: row}
	for long = d.sized(); len(d.rest) > 0; {
		slot := d.uvarint()
		if slot >= uint64(len(slots)) {
			return nil, false
		}
		slots[slot] = d.sized()
	}
	return long, !d.damaged
}
