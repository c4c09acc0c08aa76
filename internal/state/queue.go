package state

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// queue describes the inputs that a key has yet to take, behind which all its later ones go. If one has failed, the key is
// parked. Otherwise it has a backlog: it is slow, and so worked on by turns, or it has a timer due that waits for some log.
type queue struct {
	Error      string    `json:",omitempty"`
	Input      string    `json:",omitempty"` // the one that failed, for people
	Timer      string    `json:",omitempty"` // its name, if that was a timer, which stays in the schedule
	Since      time.Time // when it failed
	Head, Tail int64     // how many envelopes have left, and how many have joined
	From       []byte    `json:",omitempty"` // no envelope's key, after its sized key, is less
	Last       int64     `json:",omitempty"` // the latest time of any
	Raised     int64     `json:",omitempty"` // the latest time that an event has been given in place of its own, which no later event goes before
	Take       int       `json:",omitempty"` // how many the handler was last given at once

	kind    byte  // under which it is stored, if it is
	waiting int64 // what it adds to its part's Waiting
}

// size counts the inputs that are left.
func (q *queue) size() int64 {
	if q.Timer != "" {
		return q.Tail - q.Head + 1
	}
	return q.Tail - q.Head
}

// dawn is the time of an envelope that has none. It is before any arrival, and after the numbers in the queues of formats 1 and 2.
const dawn = 1 << 40

// errNarrow makes a round start again with every column and the times. An event that has to wait is stored
// whole, since the handler that gets it may read columns that this one does not.
var errNarrow = errors.New("the events lack columns")

// deliver runs jobs of new events or messages, or of timers. The inputs of a key that has a queue join it.
func (r *round) deliver(n int, build builder) error { return r.run(n, build, r.park) }

// findQueues gives jobs the queues that their keys have.
func (r *round) findQueues(jobs []job) error {
	for _, kind := range r.queueKinds {
		records, err := r.load(kind, jobs)
		for i := 0; i < len(jobs) && err == nil; i++ {
			if j := &jobs[i]; records[i] != nil {
				j.queue = &queue{kind: kind}
				if err = decode(kv.Pair{Key: r.key(kind, j.key), Value: records[i]}, j.queue); kind == backlogs {
					j.queue.waiting = j.queue.size()
				}
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// putQueue stores a key's queue or, if that is empty, ends it.
func (r *round) putQueue(key string, q *queue) {
	p, kind, waiting := r.part(key), byte(parkings), int64(0)
	if q.size() == 0 {
		kind = 0
		r.put(releases, key, nil)
	} else if q.Error == "" {
		kind, waiting = backlogs, q.size()
	}
	counts := map[byte]*int64{parkings: &p.Parked, backlogs: &p.Backlogs}
	if q.kind != 0 {
		*counts[q.kind]--
		r.put(q.kind, key, nil)
	}
	if kind != 0 {
		*counts[kind]++
		r.put(kind, key, encode(q))
	}
	p.Waiting, q.kind, q.waiting = p.Waiting+waiting-q.waiting, kind, waiting
}

func (r *round) release(key string) {
	r.put(releases, key, []byte{1})
	r.wake = true
}

// stir has a key's backlog looked at again, since the timer that it may be waiting for is due or gone.
func (r *round) stir(j *job) {
	if j.queue != nil && j.queue.kind == backlogs && !r.resuming {
		r.release(j.key)
	}
}

// park queues the inputs that a job did not get through.
func (r *round) park(j *job) error {
	if j.failure == nil {
		return nil
	}
	if (r.narrow || j.times == nil) && j.envelopes == nil && j.done < len(j.inputs) {
		return errNarrow
	}
	q := cmp.Or(j.queue, &queue{})
	overtakes := false
	switch {
	case errors.Is(j.failure, errQueued):
		if j.woken {
			r.stir(j)
		}
	case errors.Is(j.failure, errLater):
		q.Take = j.take
		r.release(j.key)
	case !errors.Is(j.failure, errWaiting):
		r.explain(q, j)
		r.put(releases, j.key, nil)
		overtakes = j.queue != nil // only an emitted event that is refused can fail while its key has a backlog
	}
	j.firing = nil
	for i := j.done; i < len(j.inputs); i++ {
		l := r.envelopeOf(j, i)
		switch l.At = r.timeOf(j, i); {
		case overtakes:
			l.At = dawn
		case l.EmitTo != "":
			l.At = max(q.Last, dawn)
		case l.Event == nil:
			l.At = max(l.At, q.Last)
		case q.Error == "" && r.timed: // it may be from a log that is back, and go before others
			l.At = max(l.At, q.Raised)
		case l.At < q.Last:
			l.At, q.Raised = q.Last, q.Last
		}
		place, value := numbered(numbered(nil, l.At), q.Tail), encode(l)
		if err := r.grow(len(value)); err != nil {
			return err
		}
		if r.tx.Put(append(r.sizedKey(queues, j.key), place...), value); bytes.Compare(place, q.From) < 0 {
			q.From = place
		}
		q.Tail, q.Last = q.Tail+1, max(q.Last, l.At)
	}
	r.putQueue(j.key, q)
	return nil
}

func (r *round) envelopeOf(j *job, i int) envelope {
	if j.envelopes != nil {
		return j.envelopes[i]
	}
	input := j.inputs[i]
	l := envelope{Key: j.key, Event: column.AppendBatch(nil, input.Batch.Slice(input.Row, input.Row+1).Clone())}
	l.Lineage, l.Replayed = r.origin(j, i)
	return l
}

// front returns up to limit of the first envelopes in a key's queue.
func (r *round) front(key string, q *queue, limit int) ([]kv.Pair, error) {
	start := r.sizedKey(queues, key)
	pairs, _, err := r.tx.Scan(r.ctx, kv.Range{From: append(slices.Clip(start), q.From...), To: kv.End(start), Limit: limit})
	return pairs, err
}

// dequeue removes the first envelope of a key's queue, which is at a place.
func (r *round) dequeue(key string, q *queue, place []byte) {
	r.tx.Delete(place)
	q.Head, q.From = q.Head+1, place[len(r.sizedKey(queues, key)):]
}

// resume gives the queues that can be worked on a turn, and reports whether there were any.
func (f *follower) resume(ctx context.Context) (bool, error) {
	page, err := f.waiting(ctx, releases)
	var parts partSet
	keys := make([]string, len(page))
	for i, release := range page {
		keys[i] = string(release.Key[len(prefix(releases, f.name)):])
		parts |= 1 << f.partOf(keys[i])
	}
	return parts != 0, cmp.Or(err, f.shared(ctx, parts, len(keys)*laneInputs, func(r *round, limit int) (int, error) { return r.resume(keys, limit) }))
}

// resume handles about limit envelopes from the queues of those keys that are in its parts and still released, and returns how many.
func (r *round) resume(keys []string, limit int) (taken int, err error) {
	var found, jobs []job
	for _, key := range keys {
		if r.held.has(r.partOf(key)) {
			found = append(found, job{key: key})
		}
	}
	released, err := r.load(releases, found)
	if err = errors.Join(err, r.findQueues(found)); err != nil {
		return 0, err
	}
	for i := 0; i < len(found) && taken < limit; i++ {
		if j := &found[i]; j.queue == nil {
			r.put(releases, j.key, nil)
		} else if released[i] != nil {
			if err := r.fill(j, min(limit/len(found)+1, max(4*j.queue.Take, MaxPage))); err != nil {
				return 0, err
			}
			jobs, taken = append(jobs, *j), taken+len(j.inputs)
		}
	}
	r.resuming = true
	return taken, r.run(len(jobs), prebuilt(jobs), func(j *job) error {
		q := j.queue
		for _, l := range j.envelopes[:j.done] {
			r.dequeue(j.key, q, l.place)
		}
		q.Timer, q.Take = "", j.take
		switch {
		case errors.Is(j.failure, errWaiting):
			q.Error, q.Input = "", ""
			r.put(releases, j.key, nil)
		case j.failure != nil && !errors.Is(j.failure, errLater):
			r.explain(q, j)
			r.put(releases, j.key, nil)
		}
		r.putQueue(j.key, q)
		return nil
	})
}

// fill gives a job the first envelopes in its key's queue. A refused event among them goes back to
// the outbox, as a job of its own. A retry is a fresh start, so an envelope's lineage is then forgotten.
func (r *round) fill(j *job, limit int) error {
	pairs, err := r.front(j.key, j.queue, limit)
	for i := 0; i < len(pairs) && err == nil; i++ {
		l := envelope{place: pairs[i].Key}
		if err = errors.Join(decode(pairs[i], &l), r.grow(len(pairs[i].Value))); err != nil || i > 0 && (l.EmitTo != "") != (j.done > 0) {
			break
		}
		if l.At = cmp.Or(l.At, j.queue.Since.UnixMicro()); j.queue.Error != "" {
			l.Lineage = 0
		}
		if l.EmitTo != "" {
			j.outgoing, j.done = append(j.outgoing, r.emission(l)), j.done+1
		}
		err = j.add(l)
	}
	if j.take = j.queue.Take; int64(len(j.inputs)) < j.queue.Tail-j.queue.Head && len(j.times) > 0 {
		j.horizon = j.times[len(j.times)-1] // later timers may belong after the rest
	}
	return err
}
