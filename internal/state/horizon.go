package state

import (
	"maps"
	"math"
	"slices"
	"time"
)

// never is later than any time.
const never = math.MaxInt64

// logs says, of each of the cluster's logs, whether it is up.
func (e *Engine) logs() map[string]bool {
	logs := map[string]bool{}
	if e.opts.Logs != nil {
		maps.Copy(logs, e.opts.Logs())
	}
	logs[e.opts.Events.ID()] = true
	return logs
}

// isTimed reports whether the order of the table's inputs in time matters. Once it does, it always will.
func (t *Table) isTimed(h *header) bool {
	if !t.usesTime.Load() && (t.config.TTL > 0 || h.where(func(p *part) bool { return p.Timed }) != 0) {
		t.usesTime.Store(true)
	}
	return t.usesTime.Load()
}

// passTime has the round's parts note that this log has reached the present, if they have taken all its events.
func (r *round) passTime() {
	if !r.timed {
		return
	}
	log, end := r.engine.opts.Events.ID(), r.end()
	for id := range r.held.each {
		p := &r.header.parts[id]
		if at := p.Logs[log]; r.source != nil && at == r.resolve(&r.header, p, end) && at.Next == end.to {
			at.Passed = max(at.Passed, r.now)
			p.Logs[log] = at
		}
		p.Timed = true
		_, r.horizons[id] = r.horizon(&r.header, p, r.now, r.logs)
	}
}

// horizon returns the times up to which a part may take its held events and run its timers: those that the logs have passed.
// A log that is down holds up timers, and so each key that has one due, but other keys go on. In a rebuild it holds up everything.
func (t *Table) horizon(h *header, p *part, now int64, logs map[string]bool) (events, timers int64) {
	if t.source == nil {
		return never, now
	}
	events, timers = never, never
	for log, up := range logs {
		at := p.Logs[log]
		if timers = min(timers, at.Passed); up || at.Build != h.Build || at.Next < at.Replay {
			events = min(events, at.Passed)
		}
	}
	if p.Held != 0 {
		timers = min(timers, p.Held)
	}
	return events, timers
}

// due returns the parts in which a round would get on with held events, and with timers: those
// that can run them, and those that wait to hear that this log has passed them.
func (t *Table) due(h *header) (events, timers partSet) {
	if !t.isTimed(h) {
		return 0, 0
	}
	log, logs, now, end := t.engine.opts.Events.ID(), t.engine.logs(), t.engine.opts.Events.Horizon(), t.end()
	for id := range h.parts {
		p := &h.parts[id]
		forEvents, forTimers := t.horizon(h, p, now, logs)
		at := p.Logs[log]
		caughtUp := t.source != nil && at == t.resolve(h, p, end) && at.Next == end.to
		ready := func(when, horizon int64) bool {
			return when != 0 && (when <= horizon && !t.engine.draining() || caughtUp && at.Passed < when && when <= now)
		}
		if ready(p.Held, forEvents) {
			events |= 1 << id
		}
		if ready(p.Wake, forTimers) {
			timers |= 1 << id
		}
	}
	return events, timers
}

// overdue returns the logs that have yet to pass a timer or a held event that was due by some time.
func (t *Table) overdue(h *header, by func(up bool) int64) (late []string) {
	for log, up := range t.engine.logs() {
		limit := by(up)
		if t.source != nil && h.where(func(p *part) bool {
			passed := p.Logs[log].Passed
			return passed < p.Wake && p.Wake <= limit || passed < p.Held && p.Held <= limit
		}) != 0 {
			late = append(late, log)
		}
	}
	slices.Sort(late)
	return late
}

// holdsUp reports whether something is due that must wait for this log.
func (t *Table) holdsUp(h *header) bool {
	now := t.engine.opts.Events.Horizon()
	return slices.Contains(t.overdue(h, func(bool) int64 { return now }), t.engine.opts.Events.ID())
}

// waitingFor returns the other logs that hold up the table's timers: by being down, or more than a few seconds behind.
func (t *Table) waitingFor(h *header) []string {
	now := t.engine.opts.Events.Horizon()
	return slices.DeleteFunc(t.overdue(h, func(up bool) int64 {
		if up {
			return now - (5 * time.Second).Microseconds()
		}
		return now
	}), func(log string) bool { return log == t.engine.opts.Events.ID() })
}
