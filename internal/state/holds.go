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

// hold is some of one log's events for one part, in order. It is stored as a byte for replayed, the batch, and the steps between the times.
type hold struct {
	origin   []byte // the log and a position, which order the events that arrived together
	events   *column.Batch
	times    []int64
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
	for _, at := range h.times {
		value, before = binary.AppendVarint(value, at-before), at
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
		if n <= 0 {
			return h, damaged(p.Key, errors.New("it lacks times"))
		}
		at, steps = at+step, steps[n:]
	}
	return h, nil
}

// keep replaces a stored hold with some of its rows.
func (r *round) keep(id int, h hold, rows []int32) error {
	r.tx.Delete(r.holdKey(id, &h))
	if r.header.parts[id].Waiting -= int64(len(h.times)); len(rows) == 0 {
		return nil
	}
	return r.putHold(id, h.take(rows))
}

func (h hold) take(rows []int32) hold {
	times := make([]int64, len(rows))
	for i, row := range rows {
		times[i] = h.times[row]
	}
	h.events, h.times = h.events.Take(rows), times
	return h
}

// post puts the events of the round's parts in holds. None counts as earlier than its part's floor.
func (r *round) post(s *stretch, floors *[partCount]int64) error {
	var rows [partCount][]int32
	for _, g := range s.groups {
		if r.held.has(int(g.part)) {
			rows[g.part] = append(rows[g.part], s.rows[g.start:][:g.rows]...)
		}
	}
	each := min(holdRows, holdBytes/(s.events.Size()/max(s.events.Rows, 1)+1)+1)
	for id := range r.held.each {
		slices.Sort(rows[id])
		for some := range slices.Chunk(rows[id], each) {
			origin := numbered([]byte(r.engine.opts.Events.ID()), s.from+int64(some[0]))
			h := hold{origin: origin, events: s.events, times: s.times, replayed: s.replayed}.take(some)
			for i := range h.times {
				h.times[i] = max(h.times[i], floors[id])
			}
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
		jobs := make([][]*job, len(held))
		for i, h := range held {
			jobs[i], replayed[h.events] = make([]*job, h.events.Rows), h.replayed
			groups, rows := groupRows(r.config.Key.Values(h.events))
			for _, g := range groups {
				if byKey[g.key] == nil {
					byKey[g.key] = &job{key: g.key}
				}
				for _, row := range rows[g.start:][:g.rows] {
					jobs[i][row] = byKey[g.key]
				}
			}
		}
		for _, e := range order {
			// If the config has changed, the event may have no key, or one of another part.
			if j := jobs[e.hold][e.row]; j != nil && r.partOf(j.key) == id {
				j.inputs, j.times = append(j.inputs, Input{Batch: held[e.hold].events, Row: e.row}), append(j.times, e.time)
			}
		}
		taken += len(order)
	}
	r.passTime()
	r.replayed = func(b *column.Batch) bool { return replayed[b] }
	jobs := slices.DeleteFunc(sortedJobs(byKey), func(j job) bool { return len(j.inputs) == 0 })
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
