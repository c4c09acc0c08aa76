package state

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// loadSchedules gives jobs their schedules, and makes the times of their inputs run forward.
func (r *round) loadSchedules(jobs []job, schedule []schedule) error {
	values, err := r.load(schedules, jobs)
	for i := 0; i < len(jobs) && err == nil; i++ {
		j := &jobs[i]
		if j.schedule = &schedule[i]; j.schedule.decode(values[i]) != nil {
			return damaged(r.key(schedules, j.key), errBadSchedule)
		}
		if j.horizon = min(r.horizons[r.partOf(j.key)], cmp.Or(j.horizon, never)); j.woken {
			j.schedule.wakeup = 0
		}
		for k := 1; k < len(j.times); k++ {
			j.times[k] = max(j.times[k], j.times[k-1])
		}
	}
	return err
}

// inTime returns what a job's handler gets next, given the inputs that it could get: those before the key's next
// timer, or that timer. It expires the key on the way. It returns nothing if the job is done, or has to wait.
func (r *round) inTime(j *job, inputs []Input) []Input {
	for {
		first, times := j.schedule.first(r.config.TTL), j.times[j.done:]
		switch {
		case len(inputs) > 0 && first.due > times[0]:
			// A pause as long as the last timer probably lets the next fall due, and one as long as the ttl expires the key.
			n, gap := 1, min(cmp.Or(j.gap, never), cmp.Or(r.config.TTL.Microseconds(), never))
			for n < len(inputs) && times[n] < first.due && times[n]-times[n-1] < gap {
				n++
			}
			return inputs[:n]
		case first.due > j.horizon && (len(inputs) == 0 || j.callers != nil): // an action waits for nothing
			return inputs
		case first.due > j.horizon:
			j.failure = errWaiting
			return nil
		case first.name == "":
			j.doc, j.maps, j.expired = nil, overlay{base: noMaps{}}, true
			j.schedule.changed, j.schedule.timers = 0, nil
		case r.config.Handler == nil:
			j.schedule.timers = j.schedule.timers[1:]
		default:
			j.firing = &timer{first.due, first.name}
			return []Input{{Message: &Message{Timer: first.name}}}
		}
	}
}

// putSchedule writes a job's schedule, and makes sure that the key is woken for it.
func (r *round) putSchedule(j *job) {
	s, id := j.schedule, r.partOf(j.key)
	p, due := &r.header.parts[id], s.first(r.config.TTL).due
	at := func(time int64) []byte { return append(numbered(r.partKey(wakeups, id), time), j.key...) }
	if s.wakeup != 0 && (due < s.wakeup || due == never) {
		r.tx.Delete(at(s.wakeup))
		s.wakeup = 0
		r.stir(j)
	}
	// If what is due could have run but for the key's queue, it runs with that.
	if s.wakeup == 0 && due != never && (j.failure == nil || due > j.horizon) {
		s.wakeup = due
		if r.tx.Put(at(due), []byte{1}); p.Wake == 0 || due < p.Wake {
			p.Wake, r.wake = due, true
		}
	}
	if value := s.encode(); !bytes.Equal(value, s.stored) {
		r.put(schedules, j.key, value)
	}
	p.Timers, p.Ran = p.Timers+int64(len(s.timers)-s.count), max(p.Ran, j.ran)
}

// fire runs up to limit of the keys whose wakeups the logs have passed, and returns how many.
func (r *round) fire(limit int) (int, error) {
	var jobs []job
	for id := range r.held.each {
		p, start, horizon := &r.header.parts[id], r.partKey(wakeups, id), r.horizons[id]
		if p.Wake == 0 || p.Wake > horizon {
			continue
		}
		after := numbered(slices.Clip(start), horizon+1)
		due, more, err := r.tx.Scan(r.ctx, kv.Range{From: numbered(slices.Clip(start), p.Wake), To: after, Limit: limit/r.held.len() + 1})
		if err != nil {
			return 0, err
		}
		for _, wakeup := range due {
			r.tx.Delete(wakeup.Key)
			jobs, p.Wake = append(jobs, job{key: string(wakeup.Key[len(after):]), woken: true}), numberAt(wakeup.Key, start)
		}
		if !more {
			if p.Wake, err = r.firstTime(start, after); err != nil {
				return 0, err
			}
		}
	}
	slices.SortFunc(jobs, func(a, b job) int { return cmp.Compare(a.key, b.key) })
	return len(jobs), r.deliver(len(jobs), prebuilt(jobs))
}

// firstTime returns the time that follows a prefix in the first key from another, or zero.
func (r *round) firstTime(prefix, from []byte) (int64, error) {
	first, _, err := r.tx.Scan(r.ctx, kv.Range{From: from, To: kv.End(prefix), Limit: 1})
	if len(first) == 0 {
		return 0, err
	}
	return numberAt(first[0].Key, prefix), nil
}

// reschedule changes some keys' queues and schedules without running them.
func (r *round) reschedule(jobs []job, change func(*job) error) error {
	err := r.findQueues(jobs)
	if err == nil && r.timed {
		err = r.loadSchedules(jobs, make([]schedule, len(jobs)))
	}
	for i := 0; i < len(jobs) && err == nil; i++ {
		if err = change(&jobs[i]); r.timed {
			r.putSchedule(&jobs[i])
		}
	}
	return err
}

// retimer schedules the keys that a table had before its ttl was set or changed. It goes through them a page at a time, between other work.
type retimer struct {
	kinds []byte // of the keys that are left
	from  []byte
}

// retime does the next page, if there is need, and reports whether there was.
func (f *follower) retime(ctx context.Context) (bool, error) {
	h, log, ttl := f.seen.Load(), f.engine.opts.Events.ID(), f.config.TTL
	old, known := h.TTL[log]
	if known && old == ttl {
		return false, nil
	}
	if f.retimer == nil {
		if f.retimer = new(retimer); ttl > 0 && (known || !slices.Contains(slices.Collect(maps.Values(h.TTL)), ttl)) {
			f.retimer.kinds = []byte{documents, entries, schedules}
		}
	}
	if len(f.retimer.kinds) == 0 {
		return true, f.update(ctx, f.all(), func(r *round) error {
			if r.header.TTL == nil {
				r.header.TTL = map[string]time.Duration{}
			}
			r.header.TTL[log] = ttl
			r.putHeader()
			return nil
		})
	}
	kind := f.retimer.kinds[0]
	start := prefix(kind, f.name)
	page, more, err := f.engine.opts.Store.Scan(ctx, kv.Range{From: append(slices.Clip(start), f.retimer.from...), To: kv.End(start), Limit: 16 * MaxPage})
	var jobs []job
	for _, p := range page {
		key := p.Key[len(start):]
		if kind == entries {
			key = key[2:][:binary.BigEndian.Uint16(key)]
		}
		if len(jobs) == 0 || jobs[len(jobs)-1].key != string(key) {
			jobs = append(jobs, job{key: string(key)})
		}
	}
	if len(jobs) > 0 {
		err = f.update(ctx, f.all(), func(r *round) error {
			return r.reschedule(jobs, func(j *job) error {
				j.schedule.changed = cmp.Or(j.schedule.changed, r.now)
				return nil
			})
		})
	}
	if err == nil && more {
		f.retimer.from = append(page[len(page)-1].Key[len(start):], 0)
	} else if err == nil {
		f.retimer.kinds, f.retimer.from = f.retimer.kinds[1:], nil
	}
	return true, err
}
