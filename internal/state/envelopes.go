package state

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// Envelopes are stored in bundles, so that a busy inbox or outbox is a few keys rather than a trail of deleted ones.
const bundleEnvelopes, bundleBytes = 4096, 1 << 20

// envelope is something that waits in the store: a message, an event of a parked key, an event to emit, or
// the failed write of a write-only caller.
type envelope struct {
	Key                string  // of the grain that it is for or, with EmitTo, from
	FromTable, FromKey string  `json:",omitempty"`
	EmitTo             string  `json:",omitempty"`
	Body               []byte  `json:",omitempty"` // the JSON of a message or of an event to emit
	Error              string  `json:",omitempty"` // with EmitTo the table rejected: why the write in Body failed
	Event              []byte  `json:",omitempty"` // a batch of one row
	Lineage            lineage `json:",omitempty"`
	Replayed           bool    `json:"Muted,omitempty"` // a rebuild caused it, by replaying an event
	At                 int64   `json:",omitempty"`      // when it arrived or, for a message in an inbox, when its cause did

	place []byte // its key, if it was read from a queue
}

func (l *envelope) input() (Input, error) {
	if l.Event == nil {
		return Input{Message: &Message{FromTable: l.FromTable, FromKey: l.FromKey, Body: l.Body}}, nil
	}
	batch, _, err := column.DecodeBatch(l.Event)
	return Input{Batch: batch}, err
}

// addressed is an envelope that a round has yet to put in an inbox or the outbox.
type addressed struct {
	envelope
	to   string // the state table whose inbox it is for; empty for the outbox
	part int    // of that table
	wake signal
}

func (r *round) emission(l envelope) addressed { return addressed{envelope: l, wake: r.emitted} }

func (t *Table) outbox() []byte { return append(t.key(outboxes, t.engine.opts.Events.ID()), 0) }

// enqueue puts the round's envelopes in their inboxes and the outbox. Since all tables share the store, a message goes
// straight to its table's inbox, and the round that handles it takes it out: it cannot arrive twice.
//
// A round numbers its envelopes after all that its parts have sent, so each key's are in order, and files them under its first
// part. The numbers keep up with the clock, so that an inbox is fair to all senders, and with the relay's mark, which may
// have outlived an earlier store.
func (r *round) enqueue() {
	if len(r.outgoing) == 0 {
		return
	}
	sender := []byte{byte(r.held.first())}
	number, _ := r.engine.opts.Events.Mark(r.markKey(sender))
	for id := range r.held.each {
		number = max(number, r.header.parts[id].Sequence, r.now)
	}
	order := func(a, b addressed) int {
		return cmp.Or(cmp.Compare(a.to, b.to), cmp.Compare(a.part, b.part), cmp.Compare(a.EmitTo, b.EmitTo))
	}
	slices.SortStableFunc(r.outgoing, order)
	for rest := r.outgoing; len(rest) > 0; {
		first, size := rest[0], 0
		var bundle []envelope
		for ; len(rest) > 0 && order(rest[0], first) == 0 && len(bundle) < bundleEnvelopes && size < bundleBytes; rest = rest[1:] {
			bundle, size = append(bundle, rest[0].envelope), size+len(rest[0].Body)
		}
		key := append(numbered(r.outbox(), number), sender...)
		if first.to != "" {
			key = append(append(numbered(prefix(inboxes, first.to), number), r.name...), 0, sender[0], byte(first.part))
		}
		r.tx.Put(key, encode(bundle))
		number += int64(len(bundle))
	}
	for id := range r.held.each {
		r.header.parts[id].Sequence = number
	}
}

// route returns the table that sent a bundle in the inbox, and the parts that it may be for.
func (t *Table) route(key []byte) (sender string, parts partSet) {
	name, both, split := bytes.Cut(key[len(numbered(prefix(inboxes, t.name), 0)):], []byte{0})
	if !split {
		return string(name), t.all()
	}
	return string(name), 1 << both[1]
}

// receive handles messages until the inbox is empty, and reports whether it ran out of time first.
func (f *follower) receive(ctx context.Context) (more bool, err error) {
	for started := time.Now(); time.Since(started) < roundTime; {
		page, err := f.waiting(ctx, inboxes)
		if len(page) == 0 || err != nil {
			return false, err
		}
		var parts partSet
		size, unsplit := 0, false
		for _, bundle := range page {
			_, to := f.route(bundle.Key)
			parts, size, unsplit = parts|to, size+len(bundle.Value), unsplit || to.len() > 1
		}
		if unsplit {
			size = 0 // so that one round has every part
		}
		const envelopeBytes = 128
		if err := f.shared(ctx, parts, size/envelopeBytes, func(r *round, limit int) (int, error) { return r.receive(page, limit) }); err != nil {
			return true, err
		}
	}
	return true, nil
}

// receive handles up to limit of the messages for its parts in a page of the inbox, and returns how many.
func (r *round) receive(page []kv.Pair, limit int) (taken int, err error) {
	var keys [][]byte
	for _, bundle := range page {
		if _, to := r.route(bundle.Key); to&r.held != 0 {
			keys = append(keys, bundle.Key)
		}
	}
	bundles := make([][]envelope, len(keys)) // read again, since another node may have got there first
	err = r.tx.Get(r.ctx, keys, func(i int, value []byte) error { return decode(kv.Pair{Key: keys[i], Value: value}, &bundles[i]) })
	if err != nil {
		return 0, err
	}
	byKey := map[string]*job{}
	for i := 0; i < len(bundles) && taken < limit; i++ {
		envelopes := bundles[i]
		if n := limit - taken; n < len(envelopes) {
			r.tx.Put(keys[i], encode(envelopes[n:]))
			envelopes = envelopes[:n]
		} else {
			r.tx.Delete(keys[i])
		}
		for _, l := range envelopes {
			if byKey[l.Key] == nil {
				byKey[l.Key] = &job{key: l.Key}
			}
			l.At = max(cmp.Or(l.At, r.now), r.horizons[r.partOf(l.Key)])
			if err := byKey[l.Key].add(l); err != nil {
				return 0, err
			}
			if l.FromTable != r.name {
				r.part(l.Key).External = true
			}
		}
		taken += len(envelopes)
	}
	jobs := sortedJobs(byKey)
	return taken, r.deliver(len(jobs), prebuilt(jobs))
}

func (j *job) add(l envelope) error {
	input, err := l.input()
	j.inputs, j.envelopes, j.times = append(j.inputs, input), append(j.envelopes, l), append(j.times, l.At)
	return err
}

func sortedJobs(byKey map[string]*job) []job {
	jobs := make([]job, 0, len(byKey))
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		jobs = append(jobs, *byKey[key])
	}
	return jobs
}
