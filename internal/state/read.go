package state

import (
	"context"
	"strings"
	"time"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// Get returns a key's document, or nil.
func (t *Table) Get(ctx context.Context, key string) ([]byte, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	return kv.One(ctx, t.engine.opts.Store, t.key(documents, key))
}

// Scan returns the first keys of a range, with their documents. If more is set, others may follow.
func (t *Table) Scan(ctx context.Context, r Range) (found []Entry, more bool, err error) {
	return scan(ctx, t.engine.opts.Store, prefix(documents, t.name), r)
}

// ScanMap is Scan for one of a key's maps.
func (t *Table) ScanMap(ctx context.Context, key, name string, r Range) (found []Entry, more bool, err error) {
	if err := checkKey(key); err != nil {
		return nil, false, err
	}
	return (&storedMaps{table: t, reader: t.engine.opts.Store, key: key}).Scan(ctx, name, r)
}

// MapNames returns the first names of a key's maps that have entries, in order.
func (t *Table) MapNames(ctx context.Context, key string, limit int) (names []string, more bool, err error) {
	if err := checkKey(key); err != nil {
		return nil, false, err
	}
	for r := (Range{Limit: 1}); ; {
		first, _, err := scan(ctx, t.engine.opts.Store, t.sizedKey(entries, key), r)
		if len(first) == 0 || len(names) == limit || err != nil {
			return names, len(first) > 0, err
		}
		name, _, _ := strings.Cut(first[0].Key, "\x00")
		names, r.From = append(names, name), name+"\x01"
	}
}

// Status describes a state table. Documents, Parked, Waiting and Timers are of the whole store; the rest is of this node.
type Status struct {
	Name       string     `json:"name"`
	From       string     `json:"from,omitempty"`
	Documents  int64      `json:"documents"`
	Parked     int64      `json:"parked"`
	Waiting    int64      `json:"waiting,omitempty"` // inputs that wait for a slow key's turn, or for other logs
	Timers     int64      `json:"timers,omitempty"`
	WaitingFor []string   `json:"waiting_for,omitempty"` // the logs that hold up timers, by being down or behind
	Keyless    int64      `json:"keyless,omitempty"`     // events passed over for want of a key
	Position   int64      `json:"position"`
	LagRows    int64      `json:"lag_rows"`
	LagSeconds float64    `json:"lag_seconds"`
	Rebuilding bool       `json:"rebuilding,omitempty"`
	LastError  string     `json:"last_error,omitempty"` // of work that is held up; cleared when it goes on
	ErrorSince *time.Time `json:"error_since,omitempty"`

	Rollup *RollupStatus `json:"rollup,omitempty"`
}

// Status does no I/O, so it answers while the store is down. Other nodes' changes show within seconds.
func (t *Table) Status() Status {
	h := t.seen.Load()
	s := Status{Name: t.name, From: t.config.From, WaitingFor: t.waitingFor(h), Rollup: t.rollupStatus()}
	for _, p := range h.parts {
		s.Documents, s.Parked, s.Waiting, s.Timers = s.Documents+p.Documents, s.Parked+p.Parked, s.Waiting+p.Waiting, s.Timers+p.Timers
	}
	if len(s.WaitingFor) > 0 {
		s.LastError = "timers wait for what is down or behind: " + strings.Join(s.WaitingFor, ", ")
	}
	for _, f := range []*failure{t.relayErr.Load(), t.followErr.Load()} {
		if f != nil {
			s.LastError, s.ErrorSince = f.message, &f.since
		}
	}
	if t.source == nil {
		return s
	}
	end := t.end()
	at := t.behind(h, end)
	s.Position, s.LagRows, s.Rebuilding = at.Next, max(end.to-at.Next, 0), at.Next < at.Replay
	s.Keyless = t.resolve(h, &h.parts[0], end).Keyless
	for _, c := range t.source.Cursors() {
		if c.Name == t.cursor.Name() && s.LagRows > 0 && !c.Since.IsZero() {
			s.LagSeconds = max(t.engine.opts.Events.Clock().Now().Sub(c.Since).Seconds(), 0)
		}
	}
	return s
}

// Idle reports whether this node has no event to apply or to emit, and no message, queue or timer to take.
func (e *Engine) Idle(ctx context.Context) (bool, error) {
	draining, tables := e.draining(), e.Tables()
	for i := 0; draining && i < len(tables); i++ { // wait out any round of messages that it began before
		if err := e.opts.Store.Update(ctx, tables[i].locks(tables[i].all()), func(kv.Tx) error { return nil }); err != nil {
			return false, err
		}
	}
	snapshot, err := e.opts.Store.Snapshot(ctx)
	if err != nil {
		return false, err
	}
	defer snapshot.Close()
	for _, t := range tables {
		h, err := t.readHeader(ctx, snapshot, t.all())
		if end := t.end(); err != nil || t.unowned(&h) != 0 || t.source != nil && t.behind(&h, end).Next < end.to {
			return false, err
		}
		if events, timers := t.due(&h); !draining && (events|timers != 0 || t.holdsUp(&h)) {
			t.work.raise()
			return false, nil
		}
		boxes := [][]byte{t.outbox()}
		if !draining {
			boxes = append(boxes, prefix(inboxes, t.name), prefix(releases, t.name))
		}
		for _, box := range boxes {
			if waiting, _, err := snapshot.Scan(ctx, kv.Prefix(box, 1)); len(waiting) > 0 || err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

// ParkedKey describes a key that takes no more events or messages until it is retried.
type ParkedKey struct {
	Key    string    `json:"key"`
	Error  string    `json:"error"`
	Since  time.Time `json:"since"`
	Queued int64     `json:"queued"` // the input that failed, and those behind it
	Input  string    `json:"input"`
}

// Parked returns the first parked keys of a range. If more is set, others may follow.
func (t *Table) Parked(ctx context.Context, r Range) (_ []ParkedKey, more bool, err error) {
	found, more, err := scan(ctx, t.engine.opts.Store, prefix(parkings, t.name), r)
	keys := make([]ParkedKey, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		var p queue
		err = decode(kv.Pair{Key: t.key(parkings, found[i].Key), Value: found[i].Value}, &p)
		keys[i] = ParkedKey{Key: found[i].Key, Error: p.Error, Since: p.Since.UTC(), Queued: p.size(), Input: p.Input}
	}
	return keys, more, err
}
