package state

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage"
)

// Emitter stores emitted events.
type Emitter interface {
	// Emit stores JSON objects as rows of an event table, all or none, under a mark.
	// If the table will never take them, the error wraps ErrInvalid.
	Emit(ctx context.Context, table string, events [][]byte, mark storage.Mark) error
}

// FailedWrite is a write that a document did not allow, and whose caller could not be told.
type FailedWrite struct {
	Changes []byte // as JSON
	Reason  string
}

// markKey names the mark of the bundles that a part has filed, or with none of those from before there were parts.
func (t *Table) markKey(part []byte) string {
	if len(part) == 0 {
		return "state-outbox:" + t.name
	}
	return fmt.Sprintf("state-outbox:%s#%d", t.name, part[0])
}

// sender returns what follows the number in the key of a bundle in the outbox.
func (t *Table) sender(key []byte) []byte { return key[len(numbered(t.outbox(), 0)):] }

// relay moves this node's outbox into the event tables until ctx ends.
func (t *Table) relay(ctx context.Context) {
	t.retryLoop(ctx, &t.relayErr, t.relayAll, func(ctx context.Context) {
		select {
		case <-t.emitted:
		case <-time.After(pollEvery): // a commit may end after its round has given up on it
		case <-ctx.Done():
		}
	})
}

// relayAll empties the outbox, in order. The mark makes a bundle count once if the node stops before it is deleted.
func (t *Table) relayAll(ctx context.Context) error {
	store := t.engine.opts.Store
	for {
		bundles, _, err := store.Scan(ctx, kv.Prefix(t.outbox(), MaxPage))
		if len(bundles) == 0 || err != nil {
			return err
		}
		sent, stop := 0, error(nil)
		for sent < len(bundles) && stop == nil {
			if stop = t.emit(ctx, bundles[sent]); stop == nil {
				sent++
			}
		}
		// Rounds only add bundles, so this need not wait for the table's locks.
		err = store.Update(ctx, []string{t.name + "/" + t.engine.opts.Events.ID()}, func(tx kv.Tx) error {
			for _, bundle := range bundles[:sent] {
				tx.Delete(bundle.Key)
			}
			return nil
		})
		if errors.Is(stop, ErrInvalid) && err == nil {
			stop = t.update(ctx, t.all(), func(r *round) error { return r.isolate(bundles[sent].Key, stop) })
		}
		if err := errors.Join(err, stop); err != nil {
			return err
		}
	}
}

func (t *Table) emit(ctx context.Context, bundle kv.Pair) error {
	var envelopes []envelope
	if err := decode(bundle, &envelopes); err != nil {
		return err
	}
	from := numberAt(bundle.Key, t.outbox())
	mark := storage.Mark{Key: t.markKey(t.sender(bundle.Key)), From: from, To: from + int64(len(envelopes))}
	if stored, _ := t.engine.opts.Events.Mark(mark.Key); stored >= mark.To {
		return nil
	}
	if envelopes[0].EmitTo == config.RejectedTable {
		writes := make([]FailedWrite, len(envelopes))
		for i, e := range envelopes {
			writes[i] = FailedWrite{e.Body, e.Error}
		}
		return t.engine.opts.Reject(ctx, t.name, writes, mark)
	}
	events := make([][]byte, len(envelopes))
	for i := range envelopes {
		events[i] = envelopes[i].Body
	}
	if err := t.engine.opts.Emitter.Emit(ctx, envelopes[0].EmitTo, events, mark); err != nil {
		return fmt.Errorf("emit to %q: %w", envelopes[0].EmitTo, err)
	}
	return nil
}

// isolate halves a bundle that its table has refused. Once a single event is left, that parks the key that emitted it.
func (r *round) isolate(key []byte, refusal error) error {
	var envelopes []envelope
	if found, err := readJSON(r.ctx, r.tx, key, &envelopes); !found || err != nil {
		return err
	}
	if half := len(envelopes) / 2; half > 0 {
		r.tx.Put(key, encode(envelopes[:half]))
		r.tx.Put(append(numbered(r.outbox(), numberAt(key, r.outbox())+int64(half)), r.sender(key)...), encode(envelopes[half:]))
		return nil
	}
	r.tx.Delete(key)
	jobs := []job{{key: envelopes[0].Key, envelopes: envelopes, inputs: make([]Input, 1), failure: refusal}}
	if err := r.findQueues(jobs); err != nil {
		return err
	}
	if q := jobs[0].queue; q != nil && q.Error != "" {
		jobs[0].failure = errQueued
	}
	return r.park(&jobs[0])
}
