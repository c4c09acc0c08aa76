package storage

import (
	"errors"
	"math"
	"slices"
	"time"
)

// QueryGrace is how long an expired row stays readable, for the queries that began while it was visible.
const QueryGrace = 10 * time.Minute

// Expire hides the rows before a position, for a table whose owner, and not a TTL, knows when they are done with.
// It deletes the segments that hold only such rows and that every cursor has passed, so a query of them in progress fails.
func (t *Table) Expire(position int64) error {
	return t.advance(false, func() (expired, oldest int64) {
		expired, oldest = max(t.state.Expired, min(position, t.next)), t.state.Oldest
		if done := firstEndingAfter(t.segments, min(expired, t.firstNeeded())); done > 0 {
			oldest = t.segments[done-1].To
		}
		return expired, oldest
	})
}

// expireByTTL hides the rows whose TTL has passed, and deletes the segments that neither a cursor nor a query can still need.
func (t *Table) expireByTTL(now time.Time) error {
	ttl := t.Config().TTL
	if ttl <= 0 {
		return nil
	}
	hideBefore := now.Add(-ttl)
	deleteBefore := hideBefore.Add(-QueryGrace - time.Second)
	return t.advance(true, func() (expired, oldest int64) {
		expired, oldest = t.state.Expired, t.state.Oldest
		needed, awaited := t.firstNeeded(), t.firstAwaited(now)
		for p := range t.spans {
			if p.Last > now.UnixMicro() { // the clock was wrong then; these rows go with the next, which came later
				continue
			}
			if m := t.active(); p.Last > hideBefore.UnixMicro() || m != nil && p == &m.span {
				break
			}
			expired = max(expired, p.To)
			if p.Last > deleteBefore.UnixMicro() {
				needed = min(needed, p.From)
			} else if p.To <= min(needed, awaited) {
				oldest = p.To
			}
		}
		if behind := t.firstNeeded(); behind < min(expired, t.state.Sealed) {
			t.lags = append(slices.DeleteFunc(t.lags, func(l lag) bool { return l.position >= behind }), lag{behind, now})
		}
		return expired, oldest
	})
}

// lag is where the slowest cursor was, and when it was last seen there, while it had expired rows ahead of it.
type lag struct {
	position int64
	seen     time.Time
}

// firstAwaited returns the first expired row that a cursor had yet to pass within the last QueryGrace. A query of
// the table's history that began then reads it here, and not from the lake. The caller holds mu.
func (t *Table) firstAwaited(now time.Time) int64 {
	t.lags = slices.DeleteFunc(t.lags, func(l lag) bool { return now.Sub(l.seen).Abs() > QueryGrace+time.Second })
	if len(t.lags) == 0 {
		return math.MaxInt64
	}
	return t.lags[0].position
}

// firstNeeded returns the first row that is not yet sealed, or that a cursor of the config has not passed. The caller holds mu.
func (t *Table) firstNeeded() int64 {
	needed := t.state.Sealed
	for _, c := range t.state.Cursors {
		if !c.Unpinned {
			needed = min(needed, c.Position)
		}
	}
	return needed
}

// advance saves the positions that find returns, if they have moved. find runs with mu held.
func (t *Table) advance(lazy bool, find func() (expired, oldest int64)) error {
	t.store.mu.Lock()
	expired, oldest := find()
	moved := expired != t.state.Expired || oldest != t.state.Oldest
	t.store.mu.Unlock()
	if !moved {
		return nil
	}
	return t.discard(func(e *tableEdit) error {
		e.Expired, e.Oldest = find() // again, since a cursor may have gone back meanwhile
		e.lazy = lazy
		return nil
	})
}

// discard saves a change and then deletes the files of the segments that it removes.
func (t *Table) discard(change func(*tableEdit) error) error {
	var doomed []*Segment
	err := t.update(func(e *tableEdit) error {
		err := change(e)
		doomed = slices.DeleteFunc(slices.Concat(t.segments, t.replaced), func(g *Segment) bool { return !e.removes(g) })
		return err
	})
	if err != nil {
		return err
	}
	for _, seg := range doomed {
		err = errors.Join(err, t.store.remove(seg.path))
	}
	return err
}
