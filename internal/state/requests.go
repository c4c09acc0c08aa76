package state

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

const (
	// maxGroup bounds the requests that share a round, and so a sync.
	maxGroup = 256
	// KeepReceipts is the least time for which an idempotency key is remembered. The most is about three times that.
	KeepReceipts = 10 * time.Minute
)

// request is a write of the API on its way through a round.
type request struct {
	ctx       context.Context
	parts     partSet
	changes   []change
	echo      bool   // return the documents
	writeOnly []byte // the changes as JSON, if the caller may not be told of a failure
	key       string // with action
	action    *Message

	id     string // the hash of its idempotency key, if it has one
	digest []byte // of what it asks

	results []Result
	err     error
	done    chan struct{}
}

// receipt is what a request with an idempotency key returned.
type receipt struct {
	Digest  []byte
	Results []Result
	// Failure is kept only for a write-only caller, who could otherwise tell a failure by its idempotency key being free again.
	Failure string `json:",omitempty"`
}

// submit has a request carried out. asked is whatever makes it the request that it is.
func (t *Table) submit(queues *requestQueues, q *request, idempotencyKey string, asked any) ([]Result, error) {
	q.parts = max(q.parts, 1)
	queue := queues[q.parts.first()%t.writers()]
	if q.done = make(chan struct{}); idempotencyKey != "" {
		id, digest := sha256.Sum256([]byte(idempotencyKey)), sha256.Sum256(encode(asked))
		q.id, q.digest = string(id[:16]), digest[:16]
	}
	for {
		select {
		case queue <- q:
			queue = nil
		case <-q.done:
			if q.err != nil {
				return nil, q.err
			}
			return q.results, nil
		case <-q.ctx.Done():
			return nil, q.ctx.Err()
		case <-t.engine.stopped:
			return nil, errStopped
		case <-t.removed:
			return nil, errStopped
		}
	}
}

// requestQueues has a queue for each writer.
type requestQueues [partCount]chan *request

func newRequestQueues() *requestQueues {
	var queues requestQueues
	for i := range queues {
		queues[i] = make(chan *request, maxGroup)
	}
	return &queues
}

// writers is how many groups of requests are committed at once. A shared store has one for each
// part, so that nodes seldom wait for each other. On the node's own disk, all share a sync.
func (t *Table) writers() int {
	if t.engine.opts.Store.Shared() {
		return t.parts
	}
	return 1
}

// serve commits requests in groups: all that have come since the last.
func (t *Table) serve(ctx context.Context, retired <-chan struct{}, queue chan *request, do func(*round, []*request) error) {
	for {
		select {
		case first := <-queue:
			group := []*request{first}
			for len(queue) > 0 && len(group) < maxGroup {
				group = append(group, <-queue)
			}
			t.commit(ctx, group, do)
		case <-retired:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (t *Table) commit(ctx context.Context, group []*request, do func(*round, []*request) error) {
	var parts partSet
	for _, q := range group {
		parts |= q.parts
	}
	run := func(r *round) error { return r.once(group, do) }
	err := t.update(ctx, parts, run)
	if errors.Is(err, errUntimed) {
		err = t.update(ctx, parts, run)
	}
	if errors.Is(err, ErrTooLarge) && len(group) > 1 {
		t.commit(ctx, group[:len(group)/2], do)
		t.commit(ctx, group[len(group)/2:], do)
		return
	}
	if errors.Is(err, errRoundSize) && group[0].writeOnly != nil { // the size of its documents must not show either
		err = t.update(ctx, parts, func(r *round) error { return r.once(group, (*round).refuseForSize) })
	}
	for _, q := range group {
		if errors.Is(err, errRoundSize) {
			q.err = kindError{err, ErrFailed}
		} else if err != nil {
			q.err = err
		}
		close(q.done)
	}
}

func (r *round) refuseForSize(group []*request) error {
	for _, q := range group {
		q.err = kindError{errRoundSize, ErrFailed}
		r.conceal(q)
	}
	return nil
}

// refuseActions answers the actions that were waiting when a reload took the table's handler away.
func (r *round) refuseActions(group []*request) error {
	for _, q := range group {
		q.err = r.errNoActions()
	}
	return nil
}

func (t *Table) errNoActions() error {
	return errorf(ErrInvalid, "state table %s has no handler, and so no actions", t.name)
}

// once has do carry out the requests that are not repeats, and answers the others as the first was.
func (r *round) once(group []*request, do func(*round, []*request) error) error {
	receiptKey := func(generation int64, q *request) []byte {
		return append(numbered(prefix(receipts, r.name), generation), q.id...)
	}
	var keys [][]byte
	named := slices.DeleteFunc(slices.Clone(group), func(q *request) bool { return q.id == "" })
	for _, q := range named {
		keys = append(keys, receiptKey(r.header.Receipts, q), receiptKey(r.header.Receipts-1, q))
	}
	first := map[string]*request{}
	err := r.tx.Get(r.ctx, keys, func(i int, value []byte) error {
		var stored receipt
		err := decode(kv.Pair{Key: keys[i], Value: value}, &stored)
		q := &request{digest: stored.Digest, results: stored.Results}
		if first[named[i/2].id] = q; stored.Failure != "" {
			q.err = errorf(ErrFailed, "%s", stored.Failure)
		}
		return errors.Join(err, r.grow(len(value)))
	})
	if err != nil {
		return err
	}

	var fresh, repeats []*request
	for _, q := range group {
		switch q.results, q.err = nil, q.ctx.Err(); {
		case q.err != nil: // nobody is waiting
		case q.id != "" && first[q.id] != nil:
			repeats = append(repeats, q)
		default:
			fresh, first[q.id] = append(fresh, q), q
		}
	}
	if err := do(r, fresh); err != nil {
		return err
	}
	for _, q := range fresh {
		switch {
		case q.id == "":
		case q.err == nil:
			r.tx.Put(receiptKey(r.header.Receipts, q), encode(receipt{Digest: q.digest, Results: q.results}))
		case q.writeOnly != nil:
			r.tx.Put(receiptKey(r.header.Receipts, q), encode(receipt{Digest: q.digest, Failure: q.err.Error()}))
		}
	}
	for _, q := range repeats {
		if q.results, q.err = first[q.id].results, first[q.id].err; !slices.Equal(q.digest, first[q.id].digest) {
			q.err = ErrKeyReused
		}
	}
	return nil
}

// ageReceipts forgets idempotency keys a generation at a time. It waits out uptime, so
// that a restart does not use up a retry's time, and another node may have done the work.
func (t *Table) ageReceipts(ctx context.Context) {
	clock := t.engine.opts.Events.Clock()
	for {
		select {
		case <-clock.After(KeepReceipts):
		case <-ctx.Done():
			return
		}
		err := t.update(ctx, t.all(), func(r *round) error {
			h, now := &r.header, clock.Now()
			if now.Sub(time.Unix(h.Aged, 0)).Abs() >= KeepReceipts {
				r.tx.DeleteRange(prefix(receipts, t.name), numbered(prefix(receipts, t.name), h.Receipts))
				h.Receipts, h.Aged = h.Receipts+1, now.Unix()
				r.putHeader()
			}
			return nil
		})
		if err != nil && ctx.Err() == nil {
			t.log.Warn("could not forget old idempotency keys", "error", err)
		}
	}
}
