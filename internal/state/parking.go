package state

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// maxErrorBytes and maxShownBytes bound what a parking says, since it is rewritten as its queue grows.
const maxErrorBytes, maxShownBytes = 2000, 4000

// explain records the failure of a job's timer or next input.
func (r *round) explain(p *queue, j *job) {
	var shown []byte
	if j.firing != nil {
		shown, p.Timer = encode(map[string]string{"timer": j.firing.name}), j.firing.name
	} else if input := j.inputs[j.done]; input.Batch == nil {
		shown = j.envelopes[j.done].Body
	} else {
		row := input.Batch.Row(input.Row)
		for name, value := range row {
			if _, err := json.Marshal(value); err != nil { // such as NaN
				row[name] = string(input.Batch.Column(name).AppendText(nil, input.Row))
			}
		}
		shown = encode(row)
	}
	p.Error, p.Input = cmp.Or(shorten([]byte(j.failure.Error()), maxErrorBytes), "it failed"), shorten(shown, maxShownBytes)
	p.Since = r.engine.opts.Events.Clock().Now()
}

func shorten(text []byte, most int) string {
	if len(text) > most {
		return string(bytes.ToValidUTF8(text[:most], nil)) + "…"
	}
	return string(column.AppendUTF8(nil, text))
}

// Retry has a parked key's queue tried again, in the background. With skip, the input that failed is given up first.
func (t *Table) Retry(ctx context.Context, key string, skip bool) error {
	n, _, err := t.retry(ctx, 1<<t.partOf(key), Range{From: key, To: key + "\x00"}, skip)
	if n == 0 && err == nil {
		err = errorf(ErrNotFound, "the key %.100q of %s is not parked, or is already being retried", key, t.name)
	}
	return err
}

// RetryAll is Retry for every parked key, and returns how many there were.
func (t *Table) RetryAll(ctx context.Context, skip bool) (total int, err error) {
	for rest := new(Range); rest != nil && err == nil; {
		var n int
		n, rest, err = t.retry(ctx, t.all(), *rest, skip)
		total += n
	}
	return total, err
}

// retry releases a page of parked keys. One that is already released is left alone: its first envelope has not failed.
func (t *Table) retry(ctx context.Context, parts partSet, keys Range, skip bool) (n int, rest *Range, err error) {
	err = t.update(ctx, parts, func(r *round) error {
		found, more, err := scan(r.ctx, r.tx, prefix(parkings, t.name), keys)
		if err != nil {
			return err
		}
		if more {
			next, _ := keys.After(found[len(found)-1].Key)
			rest = &next
		}
		jobs := make([]job, len(found))
		for i := range found {
			jobs[i].key = found[i].Key
		}
		released, err := r.load(releases, jobs)
		if err != nil {
			return err
		}
		idle := jobs[:0]
		for i := range jobs {
			if released[i] == nil {
				idle = append(idle, jobs[i])
			}
		}
		n = len(idle)
		return r.reschedule(idle, func(j *job) error {
			switch q := j.queue; {
			case skip && q.Timer != "":
				j.schedule.timers, q.Timer = without(j.schedule.timers, q.Timer), ""
			case skip:
				first, err := r.front(j.key, q, 1)
				if err != nil {
					return err
				}
				for _, p := range first {
					r.dequeue(j.key, q, p.Key)
				}
			}
			r.release(j.key)
			r.putQueue(j.key, j.queue)
			return nil
		})
	})
	if err != nil {
		return 0, nil, err
	}
	return n, rest, nil
}

// RemoveParked shows remove each event of an event table, as a batch of one row, that waits in the state store: in a key's queue,
// or for other logs. It takes out those for which that returns true. A parked key that loses its failed input is retried.
func (e *Engine) RemoveParked(ctx context.Context, eventTable string, remove func(event *column.Batch, arrived int64) bool) (removed int, err error) {
	for _, t := range e.Tables() {
		for _, kind := range []byte{holds, queues} { // in the order in which an event passes through them
			rest := kv.Prefix(prefix(kind, t.name), MaxPage)
			for more := t.config.From == eventTable; more; {
				var n int
				err := t.update(ctx, t.all(), func(r *round) (err error) {
					var page []kv.Pair
					if page, more, err = r.tx.Scan(r.ctx, rest); len(page) == 0 {
						return err
					}
					if rest.From = append(slices.Clip(page[len(page)-1].Key), 0); kind == holds {
						n, err = r.removeHeld(page, remove)
					} else {
						n, err = r.removeQueued(page, remove)
					}
					return err
				})
				if err != nil {
					return removed, err
				}
				removed += n
			}
		}
	}
	return removed, nil
}

func (r *round) removeHeld(page []kv.Pair, remove func(*column.Batch, int64) bool) (removed int, err error) {
	for _, p := range page {
		h, err := r.decodeHold(p)
		if err != nil {
			return 0, err
		}
		kept := slices.DeleteFunc(column.Sequence(nil, len(h.times)), func(row int32) bool { return remove(h.events.Slice(int(row), int(row)+1), h.times[row]) })
		if removed += len(h.times) - len(kept); len(kept) < len(h.times) {
			if err := r.keep(int(p.Key[len(prefix(holds, r.name))]), h, kept); err != nil {
				return 0, err
			}
		}
	}
	return removed, nil
}

func (r *round) removeQueued(page []kv.Pair, remove func(*column.Batch, int64) bool) (removed int, err error) {
	byKey := map[string]*job{}
	for _, p := range page {
		l := envelope{place: p.Key}
		if err := decode(p, &l); err != nil {
			return 0, err
		}
		if input, err := l.input(); err != nil {
			return 0, err
		} else if input.Batch != nil && remove(input.Batch, l.At) {
			byKey[l.Key] = cmp.Or(byKey[l.Key], &job{key: l.Key})
			byKey[l.Key].envelopes, removed = append(byKey[l.Key].envelopes, l), removed+1
		}
	}
	return removed, r.reschedule(sortedJobs(byKey), func(j *job) error {
		q := j.queue
		first, err := r.front(j.key, q, 1)
		if err != nil {
			return err
		}
		for _, l := range j.envelopes {
			r.tx.Delete(l.place)
			if q.Head++; q.Timer == "" && bytes.Equal(l.place, first[0].Key) {
				q.Error, q.Input = "", ""
				r.release(j.key)
			}
		}
		r.putQueue(j.key, q)
		return nil
	})
}
