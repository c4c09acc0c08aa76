package state

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state/document"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

const (
	// MaxChanges bounds a batch, which holds up the other writers of its parts.
	MaxChanges = 1000
	// maxEchoBytes keeps an answer within gRPC's usual limit of 4 MiB.
	maxEchoBytes = 3 << 20
)

// Change is a mutation of one key's document or, with Delete, the removal of its document, maps and timers.
type Change struct {
	Key       string
	Mutation  []byte
	Delete    bool
	Condition []byte // if not empty, the change is made only to a document that exists and meets it
}

// Result says what a change did.
type Result struct {
	Applied  bool   // false if a condition failed, or there was nothing to delete
	Document []byte `json:",omitempty"` // as the change left it, if that was asked for and there is one
}

// WriteOptions changes a write.
type WriteOptions struct {
	// IdempotencyKey makes a repeat, on any node, return what the first did and change nothing.
	IdempotencyKey string
	Documents      bool // return each Result's Document
	// WriteOnly is for a caller that may not read, and so must learn nothing of a document. It may give no condition
	// and ask for no document. It gets no results, and if a document does not allow the write, Options.Reject is told instead.
	WriteOnly bool
}

type change struct {
	key       string
	mutation  *document.Mutation // nil deletes
	condition *document.Condition
}

func (c Change) parse() (parsed change, err error) {
	if parsed.key, err = c.Key, checkKey(c.Key); err == nil && len(c.Condition) > 0 {
		parsed.condition, err = document.ParseCondition(c.Condition)
	}
	switch {
	case err != nil:
	case !c.Delete:
		parsed.mutation, err = document.ParseMutation(c.Mutation)
	case len(c.Mutation) > 0:
		err = errors.New("a change is a mutation or a delete, not both")
	}
	return parsed, err
}

// Mutate makes changes in order, all or none, and returns once they are durable.
// A condition that fails is no error: it leaves out only its own change.
func (t *Table) Mutate(ctx context.Context, changes []Change, o WriteOptions) ([]Result, error) {
	if len(changes) > MaxChanges {
		return nil, errorf(ErrInvalid, "the number of changes is %w of %d", column.ErrLimit, MaxChanges)
	}
	q := &request{ctx: ctx, echo: o.Documents, changes: make([]change, len(changes))}
	for i, c := range changes {
		var err error
		if q.changes[i], err = c.parse(); err != nil {
			return nil, q.fault(ErrInvalid, i, err)
		}
		q.parts |= 1 << t.partOf(c.Key)
	}
	if o.WriteOnly {
		if o.Documents || slices.ContainsFunc(q.changes, change.conditional) {
			return nil, ErrNeedsRead
		}
		q.writeOnly = describe(changes)
	}
	results, err := t.submit(t.mutations, q, o.IdempotencyKey, []any{changes, o.Documents})
	if o.WriteOnly && (err == nil || errors.Is(err, ErrFailed)) {
		return nil, nil
	}
	return results, err
}

// describe returns changes with no conditions as JSON, in the form that the HTTP API takes.
func describe(changes []Change) []byte {
	type described struct {
		Key      string          `json:"key"`
		Mutation json.RawMessage `json:"mutation,omitempty"`
		Delete   bool            `json:"delete,omitempty"`
	}
	list := make([]described, len(changes))
	for i, c := range changes {
		list[i] = described{c.Key, c.Mutation, c.Delete}
	}
	return encode(list)
}

func (c change) conditional() bool {
	return c.condition != nil || c.mutation != nil && c.mutation.Conditional()
}

func (q *request) fault(kind error, i int, err error) error {
	if len(q.changes) > 1 {
		return errorf(kind, "change %d, key %.100q: %w", i, q.changes[i].key, err)
	}
	return kindError{err, kind}
}

// draft is a key's state as changes have left it.
type draft struct {
	doc     []byte
	hasMaps bool // known only of keys that a request deletes

	changed, deleted bool
}

func (r *round) mutate(group []*request) error {
	deleted := map[string]bool{}
	for _, q := range group {
		for _, c := range q.changes {
			deleted[c.key] = deleted[c.key] || c.mutation == nil
		}
	}
	keys := slices.Sorted(maps.Keys(deleted))
	jobs := make([]job, len(keys))
	for i, key := range keys {
		jobs[i].key = key
	}
	docs, err := r.load(documents, jobs)
	stored := make(map[string]draft, len(keys))
	for i := 0; i < len(keys) && err == nil; i++ {
		var some []kv.Pair
		if deleted[keys[i]] {
			some, _, err = r.tx.Scan(r.ctx, kv.Prefix(r.sizedKey(entries, keys[i]), 1))
		}
		stored[keys[i]] = draft{doc: docs[i], hasMaps: len(some) > 0}
	}
	drafts := maps.Clone(stored)
	for i := 0; i < len(group) && err == nil; i++ {
		err = r.tryChanges(group[i], drafts)
		r.conceal(group[i])
	}
	if err != nil {
		return err
	}
	for _, key := range keys {
		if r.putDocument(key, stored[key].doc, drafts[key].doc); stored[key].hasMaps && !drafts[key].hasMaps {
			r.tx.DeleteRange(r.sizedKey(entries, key), kv.End(r.sizedKey(entries, key)))
		}
	}
	if !r.timed {
		return nil
	}
	return r.reschedule(jobs, func(j *job) error {
		d := drafts[j.key]
		if d.deleted {
			j.schedule.changed, j.schedule.timers = 0, nil
		}
		if d.changed {
			j.schedule.touch(r.now, r.config.TTL)
		}
		return nil
	})
}

// conceal makes the outcome of a write-only request look the same from outside, whatever it was. A failure goes to the
// outbox, and the header always changes: a round that wrote nothing would answer sooner, having nothing to sync.
func (r *round) conceal(q *request) {
	if q.writeOnly == nil {
		return
	}
	if r.header.parts[q.parts.first()].Sequence++; q.err != nil {
		r.outgoing = append(r.outgoing, r.emission(envelope{EmitTo: config.RejectedTable, Body: q.writeOnly, Error: q.err.Error()}))
	}
}

// tryChanges adds a request's changes to drafts, or gives the request its error. It returns the round's.
func (r *round) tryChanges(q *request, drafts map[string]draft) error {
	own, echoed := map[string]draft{}, 0
	q.results = make([]Result, len(q.changes))
	for i, c := range q.changes {
		d, ok := own[c.key]
		if !ok {
			d = drafts[c.key]
		}
		d, applied, err := c.apply(d)
		if q.results[i].Applied = applied; q.echo {
			q.results[i].Document = d.doc
			if echoed += len(d.doc); echoed > maxEchoBytes {
				err = fmt.Errorf("the documents to return are %w of %d MiB", column.ErrLimit, maxEchoBytes>>20)
			}
		}
		if err != nil {
			q.err = q.fault(ErrFailed, i, err)
			return nil
		}
		own[c.key] = d
		if err := cmp.Or(r.grow(len(d.doc)), r.ctx.Err()); err != nil {
			return err
		}
	}
	maps.Copy(drafts, own)
	if slices.ContainsFunc(q.results, func(result Result) bool { return result.Applied }) {
		r.header.parts[q.parts.first()].External = true
	}
	return nil
}

func (c change) apply(d draft) (_ draft, applied bool, err error) {
	if c.condition != nil {
		if v, err := document.ParseObject(d.doc); err != nil || d.doc == nil || !c.condition.Holds(&v) {
			return d, false, err
		}
	}
	if c.mutation == nil {
		return draft{deleted: true}, d.doc != nil || d.hasMaps, nil
	}
	d.doc, applied, err = c.mutation.Apply(d.doc)
	d.changed = d.changed || applied
	return d, applied, err
}

// Call runs an action of a grain, even one that is parked, and returns its reply once its effects are durable.
func (t *Table) Call(ctx context.Context, key, action string, arguments []byte, idempotencyKey string) ([]byte, error) {
	if t.config.Handler == nil {
		return nil, t.errNoActions()
	}
	if len(arguments) == 0 {
		arguments = []byte("null")
	}
	_, err := document.Parse(arguments)
	if err = cmp.Or(checkKey(key), checkName("an action", action), err); err != nil {
		return nil, kindError{err, ErrInvalid}
	}
	q := &request{ctx: ctx, parts: 1 << t.partOf(key), key: key, action: &Message{Action: action, Body: arguments}}
	results, err := t.submit(t.actions, q, idempotencyKey, []any{key, q.action})
	if err != nil {
		return nil, err
	}
	return results[0].Document, nil
}

func (r *round) act(group []*request) error {
	byKey := map[string]*job{}
	for _, q := range group {
		if byKey[q.key] == nil {
			byKey[q.key] = &job{key: q.key}
		}
		j := byKey[q.key]
		j.inputs, j.callers = append(j.inputs, Input{Message: q.action}), append(j.callers, q)
		j.times = append(j.times, max(r.now, r.horizons[r.partOf(q.key)]))
		q.results = []Result{{Applied: true, Document: []byte("null")}}
	}
	jobs := sortedJobs(byKey)
	return r.run(len(jobs), prebuilt(jobs), func(j *job) error {
		if string(j.stored) != string(j.doc) || j.maps.changes != nil || len(j.outgoing) > 0 || r.timed && !bytes.Equal(j.schedule.encode(), j.schedule.stored) {
			r.part(j.key).External = true
		}
		return nil
	})
}
