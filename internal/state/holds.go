package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// A table with timers takes the events of several logs in order of arrival. Each log puts its events in the store, in
// holds, and says what time it has passed. Any node then merges the holds up to the time that all the logs have passed.
// So no log waits for another to read, and a rebuild gives each key its events and timers in the order that it first had them.

const (
	holdRows, holdBytes = 4096, 1 << 20
	// maxWaiting is how many inputs may be waiting before the logs that are ahead of others pause.
	maxWaiting = 1 << 20
)

// hold is some of one log's events for one part, in order. It is stored as a byte for replayed, the batch, and for each event
// the step from the time before, the length of its key and that key.
type hold struct {
	origin   []byte // the log and a position, which order the events that arrived together
	events   *column.Batch
	times    []int64
	keys     []string // by the config under which they were taken, which chose their part
	replayed bool
}

func (t *Table) holdKey(id int, h *hold) []byte {
	return append(numbered(t.partKey(holds, id), h.times[0]), h.origin...)
}

func (r *round) putHold(id int, h hold) error {
	value, before := []byte{0}, int64(0)
	if h.replayed {
		value[0] = 1
	}
	value = column.AppendBatch(value, h.events.Clone())
	for i, at := range h.times {
		value, before = binary.AppendVarint(value, at-before), at
		value = append(binary.AppendUvarint(value, uint64(len(h.keys[i]))), h.keys[i]...)
	}
	r.tx.Put(r.holdKey(id, &h), value)
	p := &r.header.parts[id]
	p.Held, p.Waiting = min(cmp.Or(p.Held, never), h.times[0]), p.Waiting+int64(len(h.times))
	return r.grow(len(value))
}

func (t *Table) decodeHold(p kv.Pair) (h hold, err error) {
	h.origin, h.replayed = p.Key[len(numbered(t.partKey(holds, 0), 0)):], p.Value[0] == 1
	var steps []byte
	if h.events, steps, err = column.DecodeBatch(p.Value[1:]); err != nil {
		return h, damaged(p.Key, err)
	}
	for at := int64(0); len(h.times) < h.events.Rows; h.times = append(h.times, at) {
		step, n := binary.Varint(steps)
		size, m := binary.Uvarint(steps[max(n, 0):])
		if n <= 0 || m <= 0 || size > uint64(len(steps)-n-m) {
			return h, damaged(p.Key, errors.New("it lacks times or keys"))
		}
		at, h.keys, steps = at+step, append(h.keys, string(steps[n+m:][:size])), steps[n+m:][size:]
	}
	return h, nil
}

// keep replaces a stored hold with some of its rows.
func (r *round) keep(id int, h hold, rows []int32) error {
	r.tx.Delete(r.holdKey(id, &h))
	if r.header.parts[id].Waiting -= int64(len(h.times)); len(rows) == 0 {
		return nil
	}
	kept := hold{origin: h.origin, events: h.events.Take(rows), replayed: h.replayed}
	for _, row := range rows {
		kept.times, kept.keys = append(kept.times, h.times[row]), append(kept.keys, h.keys[row])
	}
	return r.putHold(id, kept)
}

// post puts the events of the round's parts in holds. None counts as earlier than its part's floor.
func (r *round) post(s *stretch, floors *[partCount]int64) error {
	type event struct{ row, group int32 }
	var events [partCount][]event
	for i, g := range s.groups {
		for k := g.start; k < g.start+g.rows && r.held.has(int(g.part)); k++ {
			events[g.part] = append(events[g.part], event{s.rows[k], int32(i)})
		}
	}
	each := min(holdRows, holdBytes/(s.events.Size()/max(s.events.Rows, 1)+1)+1)
	for id := range r.held.each {
		slices.SortFunc(events[id], func(a, b event) int { return cmp.Compare(a.row, b.row) })
		for some := range slices.Chunk(events[id], each) {
			origin, rows := numbered([]byte(r.engine.opts.Events.ID()), s.from+int64(some[0].row)), make([]int32, len(some))
			h := hold{origin: origin, times: make([]int64, len(some)), keys: make([]string, len(some)), replayed: s.replayed}
			for i, e := range some {
				rows[i], h.times[i], h.keys[i] = e.row, max(s.times[e.row], floors[id]), s.groups[e.group].key
			}
			h.events = s.events.Take(rows)
			if err := r.putHold(id, h); err != nil {
				return err
			}
		}
	}
	return nil
}

// merge runs about limit of the held events that the logs have passed, and returns how many.
func (r *round) merge(limit int) (taken int, err error) {
	byKey, replayed := map[string]*job{}, map[*column.Batch]bool{}
	for id := range r.held.each {
		held, order, err := r.takeHeld(id, limit/r.held.len()+1)
		if err != nil {
			return 0, err
		}
		for _, h := range held {
			replayed[h.events] = h.replayed
		}
		for _, e := range order {
			key := held[e.hold].keys[e.row]
			j := byKey[key]
			if j == nil {
				j = &job{key: key}
				byKey[key] = j
			}
			j.inputs, j.times = append(j.inputs, Input{Batch: held[e.hold].events, Row: e.row}), append(j.times, e.time)
		}
		taken += len(order)
	}
	r.passTime()
	r.replayed = func(b *column.Batch) bool { return replayed[b] }
	jobs := sortedJobs(byKey)
	return taken, r.deliver(len(jobs), prebuilt(jobs))
}

type heldEvent struct {
	time      int64
	hold, row int
}

// takeHeld takes up to limit of a part's first events out of their holds, and returns them in order.
func (r *round) takeHeld(id, limit int) (held []hold, order []heldEvent, err error) {
	p, start := &r.header.parts[id], r.partKey(holds, id)
	horizon, _ := r.horizon(&r.header, p, r.now, r.logs)
	if p.Held == 0 || p.Held > horizon {
		return nil, nil, nil
	}
	rest := kv.Range{From: numbered(slices.Clip(start), p.Held), To: kv.End(start), Limit: MaxPage}
	var next []byte // the key of the first hold that is left unread
	for rows, more := 0, true; more && next == nil; {
		var page []kv.Pair
		if page, more, err = r.tx.Scan(r.ctx, rest); err != nil {
			return nil, nil, err
		}
		for _, pair := range page {
			if rows >= limit || numberAt(pair.Key, start) > horizon || r.size.Load() > maxRoundBytes/4 && rows > 0 {
				next = pair.Key
				break
			}
			h, err := r.decodeHold(pair)
			if err = errors.Join(err, r.grow(len(pair.Value))); err != nil {
				return nil, nil, err
			}
			held, rows, rest.From = append(held, h), rows+len(h.times), append(slices.Clip(pair.Key), 0)
		}
	}
	slices.SortStableFunc(held, func(a, b hold) int { return bytes.Compare(a.origin, b.origin) })
	if p.Held = 0; next != nil {
		p.Held = numberAt(next, start)
	}
	for i, h := range held {
		last := horizon
		if next != nil && bytes.Compare(h.origin, next[len(numbered(start, 0)):]) < 0 {
			last = min(last, p.Held)
		} else if next != nil {
			last = min(last, p.Held-1)
		}
		for row := 0; row < len(h.times) && h.times[row] <= last; row++ {
			order = append(order, heldEvent{h.times[row], i, row})
		}
	}
	slices.SortStableFunc(order, func(a, b heldEvent) int { return cmp.Compare(a.time, b.time) })
	order = order[:min(len(order), limit)]
	used := make([]int, len(held))
	for _, e := range order {
		used[e.hold]++
	}
	for i := 0; i < len(held) && err == nil; i++ {
		err = r.keep(id, held[i], column.Sequence(nil, len(held[i].times))[used[i]:])
	}
	return held, order, err
}
